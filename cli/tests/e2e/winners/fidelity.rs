//! What is compiled and launched is what the problem asks for.

use super::timed_problem;
use crate::support::*;

const ARGUMENTS: &str = "size = { n = 64 }\nparameters.block_size_x = [32]\n[arguments]\n\
    y = { type = 'float', length = 'n', output = true }\n";

/// Checks a kernel `k` whose arguments are `y` and these.
fn check(file: &str, source: &str, more_arguments: &str) -> Ran {
    let scratch = Scratch::new();
    scratch.write(file, source);
    scratch
        .write("p.toml", format!("{ARGUMENTS}{more_arguments}\n[kernel]\nname = 'k'\nsource = '{file}'\n"));
    scratch.run("check p.toml")
}

const FLOATS: &str = "x = { type = 'float', length = 'n' }";
const DOUBLES: &str = "x = { type = 'double', length = 'n' }";

#[test]
fn the_arguments_of_a_c_function_are_compared_with_its_signature() {
    let source = "typedef float real;\nvoid k(real* restrict y, const real* x) { y[0] = x[0]; }";
    check("k.c", source, FLOATS).exits(0);
    check("k.c", source, DOUBLES).exits(1).says("argument 1 (`x`) of `k` is an array of");
    check("k.c", "void k(float* y, int n) { y[0] = n; }", "n = { type = 'float', value = 2.5 }")
        .exits(0)
        .says("cuts off");
}

#[test]
fn tune_refuses_a_certain_mismatch_before_it_measures() {
    let scratch = Scratch::new();
    scratch.write("p.toml", timed_problem("[0]"));
    scratch.write("k.c", "float k(float* out) { out[0] = A; return 1; }");
    scratch.run("tune p.toml").exits(2).says("argument 0 (`out`)");
}

#[test]
#[ignore = "needs gfortran"]
fn the_arguments_of_a_fortran_procedure_are_compared_with_its_signature() {
    let source = |shape| format!("subroutine k(y, x)\nreal :: y(64), x({shape})\ny = x\nend subroutine\n");
    check("k.f90", &source("64"), FLOATS).exits(0);
    check("k.f90", &source("64"), DOUBLES).exits(1).says("argument 1 (`x`)");
    check("k.f90", &source("64"), "").exits(1).says("takes 2 arguments, and gets 1");
    check("k.f90", &source(":"), FLOATS).exits(1).says("assumed shape");
}

#[test]
#[ignore = "needs NVRTC"]
fn the_arguments_and_variables_of_a_cuda_kernel_are_compared_with_its_code() {
    for linkage in ["", "extern \"C\" "] {
        let source = format!(
            "{linkage}__global__ void k(float* y, const float* x) {{ y[grid_size_x * block_size_y] = x[0]; }}"
        );
        check("k.cu", &source, FLOATS).exits(0);
        check("k.cu", &source, DOUBLES).exits(1).says("argument 1 (`x`)");
        check("k.cu", &source, "").exits(1).says("takes 2 arguments, and gets 1");
    }
    let constant = "w = { type = 'float', length = 4, memory = 'constant' }";
    let kernel = "__global__ void k(float* y) { y[0] = a::w[0]; }";
    check("k.cu", &format!("namespace a {{ __constant__ float w[4]; }}\n{kernel}"), constant).exits(0);
    let twice = format!(
        "namespace a {{ __constant__ float w[4]; }}\nnamespace b {{ __constant__ float w[4]; }}\n{kernel}"
    );
    check("k.cu", &twice, constant).exits(1).says("could be `a::w` or `b::w`");
    check("k.cu", "__global__ void k(float* y) { float w = 1; y[0] = w; }", constant)
        .exits(1)
        .says("variable `w`");
}

#[test]
#[ignore = "needs OpenCL on the processor"]
fn an_opencl_kernel_gets_kernel_tuners_macros_and_its_arguments_are_compared() {
    let source = "#ifndef kernel_tuner\n#error\n#endif\n\
        __kernel void k(__global float* y, __global const float* x) { y[grid_size_x * block_size_y] = x[0]; }";
    check("k.cl", source, FLOATS).exits(0);
    check("k.cl", source, DOUBLES).exits(1).says("argument 1 (`x`)");
}

#[test]
fn host_code_gets_kernel_tuners_macro_and_cannot_win_by_redefining_a_parameter() {
    let scratch = Scratch::new();
    scratch.write("p.toml", timed_problem("[1, 2]"));
    scratch.write(
        "k.c",
        "#ifndef kernel_tuner\n#error\n#endif\n#define A 1\nfloat k(int* out) { out[0] = 1; return A; }",
    );
    let ran = scratch.run("tune p.toml --json").exits(0).says("redefines the parameter `A`");
    assert_eq!(ran.json()[0]["statuses"], serde_json::json!({"ok": 1, "compile_error": 1}));
}
