__kernel void along_rows(__global float* between, __global const float* image, __constant float* taps,
                         int width, int height) {
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height + SIDE - 1) return;
    float sum = 0;
    for (int j = 0; j < SIDE; j++) sum += image[y * (width + SIDE - 1) + x + j] * taps[j];
    between[y * width + x] = sum;
}

__kernel void along_columns(__global float* out, __global const float* between, __constant float* taps,
                            int width, int height) {
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    float sum = 0;
    for (int i = 0; i < SIDE; i++) sum += between[(y + i) * width + x] * taps[i];
    out[y * width + x] = sum;
}
