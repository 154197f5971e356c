//! What only a GPU can show.

use super::{edit, problem, tune_verified};
use crate::support::*;

#[test]
#[ignore = "needs an H100"]
fn clusters_and_the_carveout_are_tuned_from_the_problem_file() {
    let settings = "parameters = { block_size_x = [8], blocks = [1, 2, 16], percent = [0, 100] }
arguments.y = { type = 'int', length = 'n', expect = 1 }\n[kernel]\ncluster = 'blocks'\ncarveout = 'percent'";
    let source = "#include <cooperative_groups.h>
__global__ void k(int* y) { y[blockIdx.x * 8 + threadIdx.x] = cooperative_groups::this_cluster().num_blocks() == blocks; }";
    assert_eq!(tune_verified(&problem(settings, "k.cu", source), "p.toml")["trials"], 6);
}

#[test]
#[ignore = "needs a GPU"]
fn a_texture_reference_is_bound_by_its_name_and_a_volume_has_a_border() {
    let settings = "parameters.block_size_x = [64]\n[arguments]
y = { type = 'float', length = 'n', expect = 'i + (2 * i + 1 if i < 128 else 0)' }
flat = { type = 'float', length = [16, 16], fill = 'i', memory = 'texture', symbol = 'plane' }
volume = { type = 'int2', length = [2, 8, 8], fill = 'i', memory = 'texture', address_mode = 'border' }";
    let source = "texture<float, 2> plane;\n__global__ void k(float* y, cudaTextureObject_t volume) {
    const int i = blockIdx.x * 64 + threadIdx.x;
    y[i] = tex2D(plane, i % 16, i / 16) + tex3D<int2>(volume, i % 8, i / 8 % 8, i / 64).y;
}";
    tune_verified(&problem(settings, "k.cu", source), "p.toml");
}

#[test]
#[ignore = "needs a GPU"]
fn eight_bit_floats_may_be_one_step_off_and_no_more() {
    for kind in ["e4m3", "e5m2"] {
        let settings = format!(
            "parameters = {{ block_size_x = [256], steps = [0, 1, 4] }}\narguments.y = {{ type = '{kind}', length = 'n', expect = '-4 if i % 2 else 4' }}"
        );
        let source = format!(
            "#include <cuda_fp8.h>\n__global__ void k(__nv_fp8_{kind}* y) {{ y[threadIdx.x].__x = __nv_fp8_{kind}(threadIdx.x % 2 ? -4.f : 4.f).__x + steps; }}"
        );
        let study = &problem(&settings, "k.cu", &source).run("tune p.toml --json").exits(0).json()[0];
        assert_eq!(study["statuses"], serde_json::json!({"ok": 2, "wrong_output": 1}), "{kind}");
    }
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn nvcc_builds_a_kernel_and_host_code_gets_a_struct() {
    let settings =
        "parameters.block_size_x = [64, 128]\n[arguments]\ny = { type = 'float', length = 'n', expect = 3 }
s = { type = ['float*', 'float'], value = ['y', 3] }\n[kernel]\ncompiler = 'nvcc'";
    let source = "#include <vector>\nstd::vector<float> on_host(3);\nstruct S { float* y; float value; };
__global__ void k(S s) { s.y[blockIdx.x * blockDim.x + threadIdx.x] = s.value; }\nvoid launch(S s) { k<<<1, 256>>>(s); }";
    let scratch = problem(settings, "k.cu", source);
    tune_verified(&scratch, "p.toml");
    edit(&scratch, "name = 'k'", "name = 'launch'\nlanguage = 'cuda-host'");
    tune_verified(&scratch, "p.toml -o host");
}

#[test]
#[ignore = "needs a GPU with 16 GiB"]
fn a_size_of_2_to_the_32_is_tuned_and_recorded() {
    let scratch = Scratch::new();
    let cases = located("TUNEFLEET_TEST_CASES", checkout("cli/tests/cases").to_str().unwrap());
    Ran::from(scratch.command("tune -i 1").arg(cases.join("size-over-2-32/problem.toml")).output().unwrap())
        .exits(0);
    let record = &scratch.records("problem.wisdom")[0];
    assert_eq!((&record["problem_size"][0], &record["verified"]), (&(1u64 << 32).into(), &true.into()));
}

#[test]
#[ignore = "needs a GPU and the reference material"]
fn a_converted_capture_tunes_beyond_kernel_launchers_shared_memory() {
    let scratch = Scratch::new();
    for name in ["reduce_16777216", "axpby_half_8000000"] {
        Ran::from(
            scratch.command("init --from").arg(material(&format!("captures/{name}.json"))).output().unwrap(),
        )
        .exits(0);
        tune_verified(&scratch, &format!("{name}.toml"));
    }
}
