void vector_add(float* restrict c, const float* a, const float* b, int n) {
    int i = 0;
    for (; i + unroll <= n; i += unroll)
        for (int k = 0; k < unroll; k++) c[i + k] = a[i + k] + b[i + k];
    for (; i < n; i++) c[i] = a[i] + b[i];
}
