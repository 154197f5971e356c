// Gives each stream a band of rows, so that one band is copied while another is computed.
// The height must be a multiple of `streams`.
void convolve_in_bands(float* out, const float* image, const float* weights, int width, int height,
                       float* device_out, float* device_image) {
    static cudaStream_t queues[streams];
    if (!queues[0])
        for (cudaStream_t& queue : queues) cudaStreamCreate(&queue);
    cudaMemcpyToSymbol(filter, weights, sizeof filter);

    const size_t rows = height / streams, pitch = width + SIDE - 1, band = (rows + SIDE - 1) * pitch;
    const dim3 block(block_size_x, block_size_y);
    const dim3 grid((width + block.x - 1) / block.x, (rows + block.y * tile_y - 1) / (block.y * tile_y));
    for (int k = 0; k < streams; k++) {
        float *input = device_image + k * band, *result = device_out + k * rows * width;
        cudaMemcpyAsync(input, image + k * rows * pitch, band * sizeof(float), cudaMemcpyDefault, queues[k]);
        convolve<<<grid, block, 0, queues[k]>>>(result, input, width, rows);
        cudaMemcpyAsync(out + k * rows * width, result, rows * width * sizeof(float), cudaMemcpyDefault, queues[k]);
    }
}
