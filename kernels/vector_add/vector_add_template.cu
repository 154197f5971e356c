template <typename T, int Tile>
__global__ void vector_add(T* c, const T* a, const T* b, int n) {
    for (int k = 0; k < Tile; k++) {
        const int i = (blockIdx.x * Tile + k) * blockDim.x + threadIdx.x;
        if (i < n) c[i] = a[i] + b[i];
    }
}
