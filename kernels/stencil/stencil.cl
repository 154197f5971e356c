__kernel void stencil(__global float* next, __global const float* now, int width, int height) {
    const int x = get_global_id(0), y = get_global_id(1);
    if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1) return;
    const int at = y * width + x;
    next[at] = 0.2f * (now[at] + now[at - 1] + now[at + 1] + now[at - width] + now[at + width]);
}
