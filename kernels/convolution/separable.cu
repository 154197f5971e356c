__constant__ float taps[SIDE];

__global__ void along_rows(float* between, const float* image, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height + SIDE - 1) return;
    float sum = 0;
    for (int j = 0; j < SIDE; j++) sum += image[y * (width + SIDE - 1) + x + j] * taps[j];
    between[y * width + x] = sum;
}

__global__ void along_columns(float* out, const float* between, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float sum = 0;
    for (int i = 0; i < SIDE; i++) sum += between[(y + i) * width + x] * taps[i];
    out[y * width + x] = sum;
}
