#version 450

// Lavapipe ends every loop after 65,535 rounds, so each round of this one takes long.
#define SINES_6(x) sin(sin(sin(sin(sin(sin(x))))))
#define SINES_36(x) SINES_6(SINES_6(SINES_6(SINES_6(SINES_6(SINES_6(x))))))
#define HANG while (added * one < 10) added = SINES_36(SINES_36(SINES_36(SINES_36(added))))

layout(local_size_x = 64) in;
layout(binding = 0) buffer Total { float total[]; };
layout(binding = 1) buffer Step { float step[]; };
layout(push_constant) uniform Numbers { int n; float one; };

void main() {
    const uint i = gl_GlobalInvocationID.x;
#include "element.h"
}
