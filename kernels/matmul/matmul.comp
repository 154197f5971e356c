#version 450

// n must be a multiple of 64.
#define ROWS (block_size_y * tile_y)
#define COLUMNS (block_size_x * tile_x)
#define THREADS (block_size_x * block_size_y)

layout(local_size_x = block_size_x, local_size_y = block_size_y) in;

layout(binding = 0) writeonly buffer Product { float c[]; };
layout(binding = 1) readonly buffer Left { float a[]; };
layout(binding = 2) readonly buffer Right { float b[]; };
layout(push_constant) uniform Sizes { int n; };

shared float from_a[ROWS][depth];
shared float from_b[depth][COLUMNS];

void main() {
    const uint x = gl_LocalInvocationID.x, y = gl_LocalInvocationID.y;
    const uint top = gl_WorkGroupID.y * ROWS, left = gl_WorkGroupID.x * COLUMNS;
    float sums[tile_y][tile_x];
    for (int i = 0; i < tile_y; i++)
        for (int j = 0; j < tile_x; j++) sums[i][j] = 0;

    for (int start = 0; start < n; start += depth) {
        for (uint i = gl_LocalInvocationIndex; i < ROWS * depth; i += THREADS)
            from_a[i / depth][i % depth] = a[(top + i / depth) * n + start + i % depth];
        for (uint i = gl_LocalInvocationIndex; i < depth * COLUMNS; i += THREADS)
            from_b[i / COLUMNS][i % COLUMNS] = b[(start + i / COLUMNS) * n + left + i % COLUMNS];
        barrier();
        for (int k = 0; k < depth; k++)
            for (int i = 0; i < tile_y; i++)
                for (int j = 0; j < tile_x; j++)
                    sums[i][j] += from_a[y + i * block_size_y][k] * from_b[k][x + j * block_size_x];
        barrier();
    }
    for (int i = 0; i < tile_y; i++)
        for (int j = 0; j < tile_x; j++)
            c[(top + y + i * block_size_y) * n + left + x + j * block_size_x] = sums[i][j];
}
