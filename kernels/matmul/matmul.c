// Keeps a tile of the result in registers. With a tile of 1 by 1, this is the textbook loop.
// n must be a multiple of `rows` and `columns`.
void matmul(float* restrict c, const float* a, const float* b, int n) {
    for (int left = 0; left < n; left += columns)
        for (int top = 0; top < n; top += rows) {
            float sums[rows][columns] = {{0}};
            for (int k = 0; k < n; k++)
                for (int i = 0; i < rows; i++)
                    for (int j = 0; j < columns; j++) sums[i][j] += a[(top + i) * n + k] * b[k * n + left + j];
            for (int i = 0; i < rows; i++)
                for (int j = 0; j < columns; j++) c[(top + i) * n + left + j] = sums[i][j];
        }
}
