//! Vulkan compute shaders: how parameters and arguments reach them, and what is refused.

use std::process::Command;

use serde_json::{Value as Json, json};

use crate::support::*;

/// The uniform block's vector lies at byte 16, where C would not put it. The buffers are in two sets.
const SHADER: &str = "#version 450
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int tile = 1;
layout(constant_id = 2) const float factor = 0;
layout(constant_id = 3) const bool negates = false;
layout(set = 0, binding = 2) writeonly buffer Out { float result[]; };
layout(set = 0, binding = 5) uniform Weights { vec4 weights; };
layout(set = 1, binding = 0) uniform Settings { float base; vec3 shift; };
layout(push_constant) uniform Numbers { uint n; double extra; };
shared float staged[gl_WorkGroupSize.x * tile];
void main() {
    for (uint k = 0; k < tile; k++) {
        const uint i = gl_GlobalInvocationID.x * tile + k, own = gl_LocalInvocationID.x * tile + k;
        staged[own] = factor * weights[i % 4] + base + shift.z + float(extra);
        if (i < n && result.length() == n) result[i] = negates ? -staged[own] : staged[own];
    }
}
";
const PROBLEM: &str = "size = { n = 1000 }
[parameters]
block_size_x = [32, 64]
tile = [1, 4, 4096]
[arguments]
result = { type = 'float', length = 'n', expect = '-(2.5 * (i % 4) + 10 + 300 + 4000)' }
n = { type = 'unsigned', value = 'n' }
weights = { type = 'float', length = 4, fill = 'i' }
extra = { type = 'double', value = 4000 }
settings = { fields = { base = { type = 'float', value = 10 }, shift = { type = 'float3', value = [1, 2, 300] } } }
[kernel]
source = 'k.comp'
grid_divisors = ['block_size_x * tile']
specialization = { factor = 2.5, 3 = true }
";

fn scratch_with(problem: &str, shader: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("p.toml", problem);
    scratch.write("k.comp", shader);
    scratch
}

/// Tunes with Khronos's validation layer on, which ends the executor at the first wrong use of Vulkan.
fn tune(scratch: &Scratch, input: &str) -> Json {
    let settings = "khronos_validation.debug_action = VK_DBG_LAYER_ACTION_BREAK\nkhronos_validation.report_flags = error\n";
    scratch.write("vk_layer_settings.txt", settings);
    let mut command = scratch.command(&format!("tune {input} -i 2 --json --results trials.csv"));
    command
        .env("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
        .env("VK_LAYER_SETTINGS_PATH", scratch.path("vk_layer_settings.txt"));
    let study = Ran::from(command.output().unwrap()).exits(0).json()[0].clone();
    assert_eq!(study["winner"]["verified"], true, "{study:#}");
    study
}

#[test]
#[ignore = "needs Vulkan, its validation layer and glslang"]
fn constants_buffers_and_numbers_reach_a_shader_and_too_much_shared_memory_is_refused() {
    let scratch = scratch_with(PROBLEM, SHADER);
    assert_eq!(tune(&scratch, "p.toml")["statuses"], json!({"ok": 4, "launch_error": 2}));
    assert!(scratch.read("trials.csv").contains("it needs 524288 bytes of shared memory"));
}

#[test]
#[ignore = "needs Vulkan, its validation layer and glslang"]
fn spirv_tunes_through_its_specialization_constants() {
    let scratch =
        scratch_with(&PROBLEM.replace("k.comp", "k.spv").replace("factor = ", "1 = 'tile', 2 = "), SHADER);
    let mut compiler = Command::new("glslangValidator");
    compiler.args(["-V", "-g0", "k.comp", "-o", "k.spv"]).current_dir(scratch.path(""));
    Ran::from(compiler.output().unwrap()).exits(0);
    assert_eq!(tune(&scratch, "p.toml")["statuses"]["ok"], 4);

    scratch.write("k.spv", &std::fs::read(scratch.path("k.spv")).unwrap()[..90]);
    scratch.run("check p.toml").exits(1).says("it is not valid SPIR-V");
    scratch.write("p.toml", scratch.read("p.toml").replace("[parameters]", "[parameters]\nunroll = [1, 2]"));
    scratch.run("check p.toml").exits(2).says("SPIR-V has no macros, so `unroll` would change nothing");
}

#[test]
#[ignore = "needs Vulkan, its validation layer and glslang"]
fn a_t1_file_gives_a_shader_the_macros_that_ktt_does() {
    let shader = "#version 450\nlayout(local_size_x = LOCAL_SIZE_X, local_size_y = LOCAL_SIZE_Y) in;
        layout(binding = 0) buffer Out { float result[]; };
        void main() { result[gl_GlobalInvocationID.x] = 7; }";
    let scratch = scratch_with("", shader);
    let kernel = json!({
        "Language": "Vulkan", "KernelName": "main", "KernelFile": "k.comp", "GlobalSizeType": "Vulkan",
        "LocalSize": {"X": "GROUP"}, "GlobalSize": {"X": "256 // GROUP"},
        "Arguments": [{"Name": "result", "Type": "float", "Size": 256, "MemoryType": "Vector", "FillType": "Constant", "FillValue": 0}],
        "ReferenceArguments": [{"Name": "r", "TargetName": "result", "FillType": "Constant", "FillValue": 7}],
    });
    let space = json!({"TuningParameters": [{"Name": "GROUP", "Type": "int", "Values": "[32, 64]"}]});
    scratch.write("t1.json", json!({"ConfigurationSpace": space, "KernelSpecification": kernel}).to_string());
    assert_eq!(tune(&scratch, "t1.json")["statuses"], json!({"ok": 2}));
}

#[test]
#[ignore = "needs glslang"]
fn check_names_what_does_not_fit_a_shader() {
    for (written, changed, message) in [
        ("type = 'double'", "type = 'float'", "is of type f32, but the kernel takes f64"),
        (
            "result = { type = 'float'",
            "result = { type = 'double'",
            "is an array of f64, but the kernel takes one of f32",
        ),
        (
            "extra = { type = 'double', value = 4000 }",
            "",
            "the shader has 2 push constants, and gets 1 numbers",
        ),
        ("factor = 2.5", "facter = 2.5", "no specialization constant `facter`"),
        ("[kernel]", "[kernel]\nflags = '-o /tmp/x'", "cannot have the flag `-o`"),
        ("base + shift.z", "base + missing", "k.comp:14: 'missing' : undeclared identifier"),
    ] {
        let scratch = scratch_with(&PROBLEM.replace(written, changed), &SHADER.replace(written, changed));
        scratch.run("check p.toml").exits(1).says(message);
    }
}

#[test]
#[ignore = "needs Vulkan and glslang"]
fn a_work_group_that_is_not_the_block_is_no_result() {
    let scratch = scratch_with(
        &PROBLEM.replace(", 4, 4096", ""),
        &SHADER.replace("local_size_x_id = 0", "local_size_x = 32"),
    );
    scratch.run("tune p.toml -i 1 --results trials.csv").exits(0);
    assert!(
        scratch
            .read("trials.csv")
            .contains("the shader's work group is [32, 1, 1], and its `block` is [64, 1, 1]")
    );
}

#[test]
#[ignore = "needs glslang"]
fn a_parameter_is_a_constant_where_a_shader_declares_one_and_a_macro_elsewhere() {
    let pipeline = "size = 1\n[parameters]\ntile = [1, 2]\n[[kernel]]\nsource = 'k.comp'\nblock = 1\n\
        [[kernel]]\nsource = 'other.comp'\nblock = 1\n";
    let shader = |start: &str| {
        format!("#version 450\nlayout(local_size_x = 1) in; {start}\nshared int a[tile];\nvoid main() {{}}")
    };
    let declaration = "layout (constant_id=4) const highp int tile=1;";
    let scratch = scratch_with(pipeline, &shader(declaration));
    scratch.write("other.comp", shader(&format!("/*\n{declaration}\n*/ // {declaration}")));
    let checked = scratch.run("check p.toml --compile-all").exits(0);
    checked.says("3 compiled");
}
