#include <cuda_fp16.h>

__global__ void dot_products(half* c, const half* a, const half* b, int m, int n, int k) {
    const size_t row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= m || column >= n) return;
    float sum = 0;
    for (int i = 0; i < k; i++) sum += __half2float(a[row * k + i]) * __half2float(b[column * k + i]);
    c[row * n + column] = __float2half(sum);
}
