#version 450

layout(local_size_x = block_size_x) in;

layout(binding = 0) writeonly buffer Sums { float sums[]; };
layout(binding = 1) readonly buffer Values { float values[]; };
layout(push_constant) uniform Sizes { int n; };

shared float partial[block_size_x];

// Writes one sum for each work group. n must be a multiple of `lanes`.
void main() {
    const uint thread = gl_LocalInvocationID.x;
    float own = 0;
    for (uint i = gl_GlobalInvocationID.x * lanes; i < n; i += gl_NumWorkGroups.x * block_size_x * lanes)
        for (int lane = 0; lane < lanes; lane++) own += values[i + lane];

    partial[thread] = own;
    for (uint stride = block_size_x / 2; stride > 0; stride /= 2) {
        barrier();
        if (thread < stride) partial[thread] += partial[thread + stride];
    }
    if (thread == 0) sums[gl_WorkGroupID.x] = partial[0];
}
