__kernel void vector_add(__global float* c, __global const float* a, __global const float* b, int n) {
    for (int k = 0; k < tile; k++) {
        const int i = (get_group_id(0) * tile + k) * get_local_size(0) + get_local_id(0);
        if (i < n) c[i] = a[i] + b[i];
    }
}
