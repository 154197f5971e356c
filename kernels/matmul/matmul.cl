// n must be a multiple of 64.
#define ROWS (block_size_y * tile_y)
#define COLUMNS (block_size_x * tile_x)

__kernel void matmul(__global float* c, __global const float* a, __global const float* b, int n) {
    __local float from_a[ROWS][depth], from_b[depth][COLUMNS];
    const int x = get_local_id(0), y = get_local_id(1), thread = y * block_size_x + x;
    const int top = get_group_id(1) * ROWS, left = get_group_id(0) * COLUMNS;
    float sums[tile_y][tile_x] = {{0}};

    for (int start = 0; start < n; start += depth) {
        for (int i = thread; i < ROWS * depth; i += block_size_x * block_size_y)
            from_a[i / depth][i % depth] = a[(top + i / depth) * n + start + i % depth];
        for (int i = thread; i < depth * COLUMNS; i += block_size_x * block_size_y)
            from_b[i / COLUMNS][i % COLUMNS] = b[(start + i / COLUMNS) * n + left + i % COLUMNS];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < depth; k++)
            for (int i = 0; i < tile_y; i++)
                for (int j = 0; j < tile_x; j++)
                    sums[i][j] += from_a[y + i * block_size_y][k] * from_b[k][x + j * block_size_x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int i = 0; i < tile_y; i++)
        for (int j = 0; j < tile_x; j++)
            c[(top + y + i * block_size_y) * n + left + x + j * block_size_x] = sums[i][j];
}
