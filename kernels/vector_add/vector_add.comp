#version 450

// The work group is the problem's block, and `tile` is the parameter of that name. Both are specialization
// constants, so all configurations share one SPIR-V binary.
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int tile = 1;

layout(binding = 0) writeonly buffer Sums { float c[]; };
layout(binding = 1) readonly buffer Left { float a[]; };
layout(binding = 2) readonly buffer Right { float b[]; };
layout(push_constant) uniform Sizes { int n; };

void main() {
    for (int k = 0; k < tile; k++) {
        const uint i = (gl_WorkGroupID.x * tile + k) * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
        if (i < n) c[i] = a[i] + b[i];
    }
}
