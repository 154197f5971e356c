#include <cooperative_groups.h>

// Scales positive numbers so that the greatest is 1. Every block must have seen its share before any can divide.
__global__ void normalize(float* data, int* greatest, int n) {
    const auto grid = cooperative_groups::this_grid();
    float own = 0;
    for (int i = grid.thread_rank(); i < n; i += grid.size()) own = fmaxf(own, data[i]);
    // Positive floats have the order of their bits.
    atomicMax(greatest, __float_as_int(own));
    grid.sync();
    const float divisor = __int_as_float(*greatest);
    for (int i = grid.thread_rank(); i < n; i += grid.size()) data[i] /= divisor;
}
