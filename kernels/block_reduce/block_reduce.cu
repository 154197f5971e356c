#include <cub/block/block_reduce.cuh>

__device__ void write_block_sum(double* to, double own) {
    using Reduce = cub::BlockReduce<double, block_size_x, cub::method, block_size_y>;
    __shared__ Reduce::TempStorage storage;
    const double sum = Reduce(storage).Sum(own);
    if (threadIdx.x == 0 && threadIdx.y == 0) *to = sum;
}

// One thread for each pair of points. The block's sides must divide their numbers.
__global__ void overlap(double* partial, const float2* a, const float2* b) {
    const float2 p = a[blockIdx.x * block_size_x + threadIdx.x], q = b[blockIdx.y * block_size_y + threadIdx.y];
    const double dx = p.x - q.x, dy = p.y - q.y;
    write_block_sum(partial + blockIdx.y * gridDim.x + blockIdx.x, exp(-dx * dx - dy * dy));
}

__global__ void add_up(double* total, const double* partial, int count) {
    double own = 0;
    for (int i = threadIdx.y * block_size_x + threadIdx.x; i < count; i += block_size_x * block_size_y) own += partial[i];
    write_block_sum(total, own);
}
