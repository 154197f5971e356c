__global__ void stencil(float* next, const float* now, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1) return;
    const int at = y * width + x;
    next[at] = 0.2f * (now[at] + now[at - 1] + now[at + 1] + now[at - width] + now[at + width]);
}
