__global__ void overlap_in_one_thread(double* total, const float2* a, const float2* b, int m, int n) {
    double sum = 0;
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            const double dx = a[i].x - b[j].x, dy = a[i].y - b[j].y;
            sum += exp(-(dx * dx + dy * dy));
        }
    *total = sum;
}
