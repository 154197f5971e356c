//! Structs, views, null pointers, images and extreme values, on the processor.

use super::{edit, problem, tune_verified};

const STRUCT: &str = "parameters.step = [1, 2]
[arguments]
y = { type = 'double', length = 'n', expect = '2 * (i + 3) + 60' }
x = { type = 'float', length = 'n + 3', fill = 'i' }
[arguments.s.fields]
tag = { type = 'char', value = 7 }
inner = { fields = { gain = { type = 'double', value = 2 }, on = { type = 'bool', value = true } } }
from = { view = 'x', offset = 3 }
sides = { type = 'short', value = [10, 20, 30] }
bias = { null = true }
step = { type = 'int', value = 'step' }";

const TAKES_STRUCT: &str = "typedef struct { double gain; unsigned char on; } Inner;
typedef struct { char tag; Inner inner; const float* from; short sides[3]; const float* bias; int stride; } S;
void k(double* y, S s) {
    if (s.tag != 7 || !s.inner.on || s.bias || s.stride != step) return;
    for (int i = 0; i < 256; i++) y[i] = s.inner.gain * s.from[i] + s.sides[0] + s.sides[1] + s.sides[2];
}";

#[test]
fn a_struct_has_the_layout_of_c_with_its_pointers_and_its_tuned_fields() {
    let scratch = problem(STRUCT, "k.c", TAKES_STRUCT);
    tune_verified(&scratch, "p.toml");
    edit(&scratch, "tag = { type = 'char', value = 7 }", "");
    scratch
        .run("check p.toml")
        .exits(1)
        .says("the fields of argument 1 take 48 bytes, and its type does not");
    edit(&scratch, "offset = 3", "offset = 260");
    scratch.run("check p.toml").exits(2).says("line 9: its offset is outside `x`");
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_struct_is_also_passed_by_reference() {
    tune_verified(&problem(STRUCT, "k.cpp", &TAKES_STRUCT.replace("S s)", "const S& s)")), "p.toml");
}

#[test]
fn an_argument_can_have_every_value_of_its_type() {
    let settings = "[arguments]
y = { type = 'float', length = 'n', fill = '-inf', expect = 'inf if i % 2 else nan' }
low = { type = 'double', value = -inf }
most = { type = 'uint64', value = 18446744073709551615 }
high_bit = { type = 'uint64', value = '2**63 + 1' }
least = { type = 'int64', value = '-2**63' }
zero = { type = 'float', value = '-0.0' }
z = { type = 'complex128', value = [1, 'math.inf'] }";
    let source = "#include <complex.h>\n#include <math.h>\n#include <stdint.h>
void k(float* y, double low, uint64_t most, uint64_t high_bit, int64_t least, float zero, double complex z) {
    if (low != y[0] || most != UINT64_MAX || high_bit != (1ull << 63) + 1 || least != INT64_MIN || !signbit(zero)) return;
    for (int i = 0; i < 256; i++) y[i] = i % 2 ? cimag(z) : NAN;
}";
    let scratch = problem(settings, "k.c", source);
    tune_verified(&scratch, "p.toml");
    edit(&scratch, "'2**63 + 1'", "'2**64'");
    scratch.run("check p.toml").exits(2).says("18446744073709551616 does not fit in u64");
}

#[test]
#[ignore = "needs gfortran"]
fn fortran_takes_a_view_a_complex_number_and_an_absent_array() {
    let settings = "[arguments]
y = { type = 'float', length = 'n', expect = '3 * (i + 1)' }
x = { type = 'float', length = 'n + 1', fill = 'i' }
rest = { view = 'x', offset = 1 }
z = { type = 'complex64', value = [0, 3] }
bias = { null = true }";
    let source =
        "subroutine k(y, rest, z, bias)\nreal :: y(256), rest(256)\ncomplex :: z\nreal, optional :: bias(256)
if (.not. present(bias)) y = aimag(z) * rest\nend subroutine\n";
    tune_verified(&problem(settings, "k.f90", source), "p.toml");
}

#[test]
#[ignore = "needs OpenCL"]
fn opencl_takes_a_view_a_struct_and_a_null_pointer_and_writes_an_image() {
    let settings = "parameters.block_size_x = [16]
[arguments]
y = { type = 'float4', length = [1, 'n'], memory = 'image', expect = '2 * (256 + i // 4)' }
x = { type = 'float', length = '2 * n', fill = 'i' }
half_way = { view = 'x', offset = 'n' }
s = { type = ['char', 'float3'], value = [1, [0, 0, 2]] }
bias = { null = true }";
    let source = "typedef struct { char on; float3 gain; } S;
kernel void k(write_only image2d_t y, global const float* x, S s, global const float* bias) {
    const int i = get_global_id(0);
    if (s.on && !bias) write_imagef(y, (int2)(i, 0), (float4)(s.gain.z * x[i]));
}";
    tune_verified(&problem(settings, "k.cl", source), "p.toml");
}

#[test]
fn a_setting_that_cannot_work_is_refused_with_its_reason() {
    for (argument, message) in [
        ("{ type = 'CUtensorMap', length = 'n' }", "a tensor map names its array"),
        ("{ tensor_map = 'y', box = [8, 8] }", "its box has 2 sides, and its shape 1"),
        ("{ view = 'z' }", "unknown array `z`"),
        ("{ view = 'y', length = 4 }", "unknown setting `length`"),
        ("{ null = false }", "`null` can only be true"),
        ("{ fields = {} }", "a struct has 1 to"),
        ("{ type = ['int', 'float'], value = [1] }", "it has 2 types and 1 values"),
        ("{ type = 'double', length = 'n', memory = 'texture' }", "a texel is 1, 2 or 4 floats"),
        (
            "{ type = 'float', length = [4, 4], memory = 'texture', output = true }",
            "cannot write to a texture",
        ),
        (
            "{ type = 'float', length = 4, memory = 'texture', address_mode = 'wrap' }",
            "need `normalized_coordinates",
        ),
        ("{ type = 'float', length = 4, filter = 'linear' }", "unknown setting `filter`"),
        ("{ type = '{T}', length = 4 }", "all floats or all integers"),
        ("{ type = 'float', length = 4, expect = 1, atol = inf }", "a finite number is needed"),
    ] {
        let settings = format!(
            "parameters = {{ block_size_x = [32], T = ['int', 'float'] }}\n[arguments]\ny = {{ type = 'float', length = 'n' }}\nx = {argument}"
        );
        problem(&settings, "k.cu", "")
            .run("check --no-compile p.toml")
            .exits(2)
            .says("line 5: ")
            .says(message);
    }
}
