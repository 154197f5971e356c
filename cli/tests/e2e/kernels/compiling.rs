//! Headers, standards, architectures and compilers.

use super::{edit, problem, tune_verified};

const ONE_OUTPUT: &str =
    "parameters.block_size_x = [32]\narguments.y = { type = 'float', length = 'n', expect = 1 }\n[kernel]";

#[test]
fn a_header_beside_the_source_shadows_none_of_the_systems_and_errors_name_real_files() {
    let source = "#include \"math.h\"\n#include <math.h>\n#include <beside.h>\n#include \"lib/deep/part.h\"
void k(float* y) { for (int i = 0; i < 256; i++) y[i] = OWN * BESIDE * floor(M_SQRT2); }";
    let scratch = problem(ONE_OUTPUT, "k.c", source);
    scratch.write("math.h", "#define OWN 1\n");
    scratch.write("beside.h", "#define BESIDE 1\n");
    scratch.write("lib/deep/part.h", "#include \"../math.h\"\n");
    scratch.write("lib/math.h", "\n");
    tune_verified(&scratch, "p.toml");
    scratch.write("lib/math.h", "\nint broken = ;\n");
    let ran = scratch.run("check p.toml").exits(1).says("compile: lib/math.h:2:");
    assert!(!ran.stderr.contains("tunefleet_headers"), "{}", ran.stderr);
}

#[test]
#[ignore = "needs NVRTC"]
fn modern_headers_compile_without_a_flag() {
    let source = "#include <complex>\n#include <cooperative_groups.h>\n#include <cooperative_groups/reduce.h>\n#include <cuda/std/complex>
#include <cuda/std/tuple>\n#include <cub/cub.cuh>\n#include <cuda/barrier>\n#include <cuda_fp8.h>\n#include <limits>\n#include <beside.h>
__global__ void k(float* y) {
    const auto [low, z] = cuda::std::make_tuple(-INFINITY, std::complex<float>(NAN, BESIDE));
    if constexpr (std::numeric_limits<float>::has_infinity) *y = fmaxf(low, std::abs(z / z));
}";
    let scratch = problem(ONE_OUTPUT, "k.cu", source);
    scratch.write("beside.h", "#define BESIDE 1\n");
    scratch.run("check p.toml").exits(0);
}

#[test]
#[ignore = "needs NVRTC"]
fn the_users_architecture_stands_and_a_devices_own_can_be_asked_for() {
    let source = "#if __CUDA_ARCH__ != WANTED || defined(__CUDA_ARCH_FEAT_SM90_ALL) != (WANTED == 900)\n#error wrong\n#endif\n__global__ void k(float*) {}";
    for setting in [
        "flags = '-arch=sm_80 -DWANTED=800'",
        "flags = '--gpu-architecture compute_86 -DWANTED=860'",
        "flags = '-DWANTED=900'\narchitecture = 'specific'",
    ] {
        problem(&format!("{ONE_OUTPUT}\n{setting}"), "k.cu", source).run("check p.toml").exits(0);
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn a_tensor_map_that_the_hardware_would_refuse_is_explained() {
    let settings = "parameters.block_size_x = [32]\n[arguments]\nx = { type = 'half', length = ['n', 'n'] }
tiles = { tensor_map = 'x', box = [8, 128], swizzle = 128 }";
    let scratch = problem(
        settings,
        "k.cu",
        "#include <cuda.h>\n__global__ void k(const __grid_constant__ CUtensorMap x) {}",
    );
    scratch
        .run("check p.toml")
        .exits(0)
        .says("the tensor map of `x`: its box's row has 256 bytes, which is more than its swizzle");
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_builds_a_kernel_that_nvrtc_refuses_and_its_arguments_are_compared() {
    let source = "#include <vector>\nstd::vector<float> on_host(3);\ntemplate <int N> __global__ void k(float* y) { *y = N; }";
    let scratch = problem(&format!("{ONE_OUTPUT}\ntemplate_args = [1]"), "k.cu", source);
    scratch.run("check p.toml").exits(1);
    edit(&scratch, "template_args", "compiler = 'nvcc'\ntemplate_args");
    scratch.run("check p.toml").exits(0);
    edit(&scratch, "'float'", "'double'");
    scratch.run("check p.toml").exits(1).says("is an array of f64, but the kernel takes one of f32");
}
