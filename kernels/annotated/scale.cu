#pragma kernel tune(threads = 64, 128, 256, 512, 1024) default(256)
#pragma kernel tune(items = 1, 2, 4, 8)
#pragma kernel restriction(threads * items <= 4096)
#pragma kernel problem_size(n) block_size(threads) grid_divisor(threads * items)
#pragma kernel buffers(data[n]) tuning_key("scale_" + T)
template <typename T, int items>
__global__ void scale(int n, T* data, T factor) {
#pragma unroll
    for (int item = 0; item < items; item++) {
        const int i = (blockIdx.x * items + item) * blockDim.x + threadIdx.x;
        if (i < n) data[i] *= factor;
    }
}
