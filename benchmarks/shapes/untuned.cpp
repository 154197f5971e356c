// Runs the matrix product at shapes that were never tuned, in C++ Kernel Launcher: with plain wisdom, and with the
// header that `tunefleet wisdom export -o wisdom.h` writes. Link it with Kernel Launcher, and run it in this folder
// with KERNEL_LAUNCHER_WISDOM naming the wisdom's folder.
#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <vector>

#include "kernel_launcher.h"
#include "wisdom.h"

namespace kl = kernel_launcher;

constexpr size_t MAX_ELEMENTS = 1 << 24;
constexpr int ROUNDS = 21;
constexpr int TRAIN = 50;
constexpr int CHOICES = 1000000;

static kl::KernelBuilder gemm() {
    kl::KernelBuilder builder("gemm", "gemm.cu");
    auto block_m = builder.tune_define("BLOCK_M", std::vector<int> {64, 8, 16, 32, 128});
    auto block_n = builder.tune_define("BLOCK_N", std::vector<int> {64, 8, 16, 32, 128});
    builder.tune_define("BLOCK_K", std::vector<int> {16, 32});
    auto thread_m = builder.tune_define("THREAD_M", std::vector<int> {4, 1, 2, 8});
    auto thread_n = builder.tune_define("THREAD_N", std::vector<int> {4, 1, 2, 8});
    builder.tuning_key("gemm").problem_size(kl::arg3, kl::arg4, kl::arg5);
    builder.block_size(block_n / thread_n, block_m / thread_m);
    builder.grid_size(kl::div_ceil(kl::problem_size_y, block_n), kl::div_ceil(kl::problem_size_x, block_m), 1);
    return builder;
}

static float* matrix() {
    std::vector<float> values(MAX_ELEMENTS);
    for (size_t at = 0; at < MAX_ELEMENTS; at++) values[at] = at % 1021 / 1021.0f;
    float* copy = nullptr;
    cudaMalloc(&copy, MAX_ELEMENTS * sizeof(float));
    cudaMemcpy(copy, values.data(), MAX_ELEMENTS * sizeof(float), cudaMemcpyHostToDevice);
    return copy;
}

// The median time of a launch, in milliseconds. A WisdomKernel keeps its first configuration, so each shape gets its own.
static float time_ms(const kl::WisdomSettings& settings, const std::array<float*, 3>& matrices, int m, int n, int k) {
    kl::WisdomKernel kernel(gemm(), kl::default_compiler(), settings);
    cudaEvent_t start, stop;
    cudaEventCreate(&start);
    cudaEventCreate(&stop);
    const float* left = matrices[1];
    const float* right = matrices[2];
    std::vector<float> times(ROUNDS);
    for (float& time : times) {
        cudaEventRecord(start);
        for (int launch = 0; launch < TRAIN; launch++) kernel.launch(cudaStream_t {}, matrices[0], left, right, m, n, k);
        cudaEventRecord(stop);
        cudaEventSynchronize(stop);
        cudaEventElapsedTime(&time, start, stop);
    }
    std::sort(times.begin(), times.end());
    return times[ROUNDS / 2] / TRAIN;
}

static double nanoseconds_to_choose(const char* device) {
    volatile long long sink = 0;
    const auto began = std::chrono::steady_clock::now();
    for (long long turn = 0; turn < CHOICES; turn++)
        sink = sink + tunefleet_choose(tunefleet_find("gemm"), device, 1 + turn * 37 % 5000, 1 + turn * 101 % 4999, 1 + turn % 3001)->integer;
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - began).count() / CHOICES;
}

int main() {
    const std::array<float*, 3> matrices = {matrix(), matrix(), matrix()};
    std::ifstream shapes("untuned.txt");
    double total = 0;
    int count = 0;
    for (int m, n, k; shapes >> m >> n >> k; count++) {
        const float plain = time_ms(kl::default_wisdom_settings(), matrices, m, n, k);
        const float selected = time_ms(tunefleet::settings(), matrices, m, n, k);
        std::printf("%dx%dx%d: %.4f ms with plain wisdom, %.4f ms with the header\n", m, n, k, plain, selected);
        total += plain / selected;
    }
    std::printf("%.2f times as fast in the mean; choosing takes %.0f ns\n", total / count,
                nanoseconds_to_choose(kl::CudaDevice::current().name().c_str()));
}
