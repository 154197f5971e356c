// Reads halfway between each texel and its right neighbour, where the texture unit gives their mean.
__global__ void resample(float* shifted, cudaTextureObject_t image, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) shifted[y * width + x] = tex2D<float>(image, x + 1.0f, y + 0.5f);
}
