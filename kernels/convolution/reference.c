void convolve(float* out, const float* image, const float* filter, int width, int height) {
    for (int pixel = 0; pixel < width * height; pixel++) {
        const float* corner = image + pixel / width * (width + SIDE - 1) + pixel % width;
        double sum = 0;
        for (int k = 0; k < SIDE * SIDE; k++) sum += (double)corner[k / SIDE * (width + SIDE - 1) + k % SIDE] * filter[k];
        out[pixel] = sum;
    }
}

void convolve_with_outer_product(float* out, const float* image, const float* taps, int width, int height) {
    float filter[SIDE * SIDE];
    for (int k = 0; k < SIDE * SIDE; k++) filter[k] = taps[k / SIDE] * taps[k % SIDE];
    convolve(out, image, filter, width, height);
}
