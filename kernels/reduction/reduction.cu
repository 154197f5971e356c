__device__ float sum_of(float v) { return v; }
__device__ float sum_of(float2 v) { return v.x + v.y; }
__device__ float sum_of(float4 v) { return v.x + v.y + v.z + v.w; }

#if lanes == 1
typedef float Vector;
#elif lanes == 2
typedef float2 Vector;
#else
typedef float4 Vector;
#endif

// Writes one sum for each block. n must be a multiple of `lanes`.
__global__ void sum(float* sums, const Vector* values, int n) {
    __shared__ float shared[block_size_x];
    constexpr int unrolled = unroll_by, last_step = use_shuffle ? 32 : 1;
    float own = 0;
#pragma unroll unrolled
    for (int i = blockIdx.x * block_size_x + threadIdx.x; i < n / lanes; i += gridDim.x * block_size_x)
        own += sum_of(values[i]);

    shared[threadIdx.x] = own;
    for (int step = block_size_x / 2; step >= last_step; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step) shared[threadIdx.x] = own += shared[threadIdx.x + step];
    }
    for (int step = last_step / 2; step > 0; step /= 2) own += __shfl_down_sync(~0u, own, step);
    if (threadIdx.x == 0) sums[blockIdx.x] = own;
}
