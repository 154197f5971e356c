#define HANG while (*(volatile float*)step > 0)

__global__ void accumulate(float* total, float* step, int n, float one) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
#include "element.h"
}
