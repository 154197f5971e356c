#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <class Real> __global__ void blend(Real* mixed, const Real* a, const Real* b, Real weight, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) mixed[i] = a[i] + weight * (b[i] - a[i]);
}
