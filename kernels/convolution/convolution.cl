__kernel void convolve(__global float* out, __global const float* image, __constant float* filter,
                       int width, int height) {
    const int x = get_global_id(0);
    for (int k = 0; k < tile_y; k++) {
        const int y = (get_group_id(1) * tile_y + k) * get_local_size(1) + get_local_id(1);
        if (x >= width || y >= height) return;
        float sum = 0;
        for (int i = 0; i < SIDE; i++)
            for (int j = 0; j < SIDE; j++) sum += image[(y + i) * (width + SIDE - 1) + x + j] * filter[i * SIDE + j];
        out[y * width + x] = sum;
    }
}
