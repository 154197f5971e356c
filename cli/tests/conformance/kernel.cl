#define HANG while (*(volatile __global float*)step > 0)

__kernel void accumulate(__global float* total, __global float* step, int n, float one) {
    const int i = get_global_id(0);
#include "element.h"
}
