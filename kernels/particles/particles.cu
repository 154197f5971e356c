struct Step {
    int count;
    float seconds;
    float3 gravity;
    const float4* velocities;
    // Without it, nothing slows a particle down.
    const float* drag;
    int per_thread;
};

// Moves each particle. The fourth component of a position is its age.
__global__ void advance(float4* positions, Step step) {
    const int first = blockIdx.x * blockDim.x * step.per_thread + threadIdx.x;
    for (int i = first; i < first + blockDim.x * step.per_thread && i < step.count; i += blockDim.x) {
        const float time = step.seconds * (step.drag ? 1 - step.drag[i] : 1), fall = time * time / 2;
        const float4 p = positions[i], v = step.velocities[i];
        positions[i] = {p.x + time * v.x + fall * step.gravity.x, p.y + time * v.y + fall * step.gravity.y,
                        p.z + time * v.z + fall * step.gravity.z, p.w + step.seconds};
    }
}
