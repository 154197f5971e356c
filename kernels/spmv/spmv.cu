__global__ void spmv(double* y, const int* starts, const int* columns, const double* values, const double* x, int rows) {
    const int thread = blockIdx.x * blockDim.x + threadIdx.x;
    const int row = thread / threads_per_row, lane = thread % threads_per_row;
    double sum = 0;
    if (row < rows)
        for (int k = starts[row] + lane; k < starts[row + 1]; k += threads_per_row) sum += values[k] * x[columns[k]];
    for (int step = threads_per_row / 2; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step, threads_per_row);
    if (row < rows && lane == 0) y[row] = sum;
}
