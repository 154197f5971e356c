__constant__ float filter[SIDE * SIDE];

__global__ void convolve(float* out, const float* image, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    for (int k = 0; k < tile_y; k++) {
        const int y = (blockIdx.y * tile_y + k) * blockDim.y + threadIdx.y;
        if (x >= width || y >= height) return;
        float sum = 0;
        for (int i = 0; i < SIDE; i++)
            for (int j = 0; j < SIDE; j++) sum += image[(y + i) * (width + SIDE - 1) + x + j] * filter[i * SIDE + j];
        out[y * width + x] = sum;
    }
}
