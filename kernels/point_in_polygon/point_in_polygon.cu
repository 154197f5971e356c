__constant__ int2 polygon[CORNERS];

// Whether p is left of an edge that rises from a to b.
__device__ bool by_slope(int2 p, int2 a, int2 b) {
    return p.x - a.x < double((b.x - a.x) * (p.y - a.y)) / (b.y - a.y);
}

__device__ bool by_cross_product(int2 p, int2 a, int2 b) {
    return (p.x - a.x) * (b.y - a.y) < (b.x - a.x) * (p.y - a.y);
}

__global__ void point_in_polygon(int* inside, const int2* points, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const int2 p = points[i];
    int odd = 0;
    for (int k = 0, last = CORNERS - 1; k < CORNERS; last = k++) {
        const int2 a = polygon[last], b = polygon[k];
        if ((a.y > p.y) != (b.y > p.y)) odd ^= a.y < b.y ? crossing(p, a, b) : crossing(p, b, a);
    }
    inside[i] = odd;
}
