#if lanes == 1
#define SUM_AT(i) values[i]
#elif lanes == 2
#define SUM_AT(i) dot(vload2(i, values), (float2)1)
#else
#define SUM_AT(i) dot(vload4(i, values), (float4)1)
#endif

// Writes one sum for each work-group. n must be a multiple of `lanes`.
__kernel void sum(__global float* sums, __global const float* values, int n, __local float* shared) {
    const int thread = get_local_id(0);
    float own = 0;
#pragma unroll unroll_by
    for (int i = get_global_id(0); i < n / lanes; i += get_global_size(0)) own += SUM_AT(i);

    shared[thread] = own;
    for (int stride = get_local_size(0) / 2; stride > 0; stride /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (thread < stride) shared[thread] = own += shared[thread + stride];
    }
    if (thread == 0) sums[get_group_id(0)] = own;
}
