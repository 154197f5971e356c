//! The HIP back end: real hiprtc for compiling, and stand-ins for AMD's runtime.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::gallery::examples;
use crate::support::*;

/// A folder that looks like an installation of ROCm.
pub(crate) struct StandIn(tempfile::TempDir);

impl StandIn {
    pub(crate) fn on_processor() -> Self {
        Self::build("c++", "hip_on_processor.cpp", &[])
    }

    pub(crate) fn on_cuda() -> Self {
        let toolkit = PathBuf::from(std::env::var_os("CUDA_HOME").unwrap());
        let folders = ["lib", "lib64"].map(|name| toolkit.join(name));
        let files = folders.iter().flat_map(std::fs::read_dir).flatten().map(|entry| entry.unwrap().path());
        let nvrtc = files.filter(|path| path.to_str().unwrap().contains("libnvrtc.so")).max().unwrap();
        let search = format!("-Wl,-rpath,{}", nvrtc.parent().unwrap().display());
        let include = format!("-I{}/include", toolkit.display());
        Self::build("cc", "hip_on_cuda.c", &[&include, nvrtc.to_str().unwrap(), &search, "-l:libcuda.so.1"])
    }

    fn build(compiler: &str, source: &str, flags: &[&str]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let runtime = root.path().join("lib/libamdhip64.so.6");
        std::fs::create_dir(runtime.parent().unwrap()).unwrap();
        let cases = located("TUNEFLEET_TEST_CASES", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases"));
        let mut command = Command::new(compiler);
        command.args(["-shared", "-fPIC", "-o"]).arg(&runtime).arg(cases.join("../stand_ins").join(source));
        Ran::from(command.args(flags).output().unwrap()).exits(0);
        std::fs::copy(&runtime, runtime.with_file_name("libhiprtc.so.6")).unwrap();
        Self(root)
    }

    pub(crate) fn root(&self) -> &Path {
        self.0.path()
    }

    fn run(&self, scratch: &Scratch, line: &str) -> Ran {
        scratch.command(line).env("ROCM_PATH", self.root()).output().unwrap().into()
    }
}

fn with_real_hiprtc(scratch: &Scratch, line: &str) -> Command {
    let mut command = scratch.command(line);
    command.env("ROCM_PATH", std::env::var_os("TUNEFLEET_TEST_ROCM").unwrap());
    command
}

const PORTABLE: &str = "size = 256
restrictions = ['block_size_x % device.WARP_SIZE == 0']
[parameters]
block_size_x = [64, 32, 128]
[arguments]
out = { type = 'int', length = 256, expect = '2 * (i % 4 + 1) + 1' }
weights = { type = 'int', length = 4, fill = 'i + 1', memory = 'constant' }
[[kernel]]
name = 'fill'
source = 'k.cu'
language = ['cuda', 'hip']
flags = '-DFACTOR=3'
hip_flags = '-DFACTOR=2'
[[kernel]]
name = 'add_count'
source = 'k.cu'
language = ['cuda', 'hip']
flags = '-DFACTOR=3'
hip_flags = '-DFACTOR=2'
";
const PORTABLE_SOURCE: &str = "#include <hip/hip_runtime.h>
__constant__ int weights[4];
__device__ int count;
__global__ void fill(int* out) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = FACTOR * weights[i % 4];
    if (i == 0) count++;
}
__global__ void add_count(int* out) { out[blockIdx.x * blockDim.x + threadIdx.x] += count; }
";

fn portable_problem() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("p.toml", PORTABLE);
    scratch.write("k.cu", PORTABLE_SOURCE);
    scratch
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_portable_pipeline_tunes_with_its_own_flags_wave_size_and_variables() {
    let scratch = portable_problem();
    let tuned =
        StandIn::on_processor().run(&scratch, "tune p.toml --json -o wisdom --device stand-in").exits(0);
    let study = &tuned.says("has not been run on AMD hardware").json()[0];
    assert_eq!(study["statuses"], serde_json::json!({"ok": 2}), "{study:#}");
    assert_eq!(study["winner"]["verified"], true);
    assert!(scratch.read("wisdom/p.wisdom").contains("(stand-in) (gfx90a, 104 CUs)"));
}

#[test]
#[ignore = "needs a C++ compiler"]
fn devices_warns_that_hip_is_unproven_and_leaves_out_hidden_cards() {
    let (scratch, rocm) = (Scratch::new(), StandIn::on_processor());
    assert!(
        rocm.run(&scratch, "devices").says("has not been run on AMD hardware").stdout.contains("stand-in")
    );
    let mut hidden = scratch.command("devices");
    hidden.env("ROCM_PATH", rocm.root()).env("ROCR_VISIBLE_DEVICES", "1");
    assert!(!Ran::from(hidden.output().unwrap()).exits(0).stdout.contains("stand-in"));
}

#[test]
fn what_only_nvidia_has_is_refused_in_a_portable_kernel() {
    let scratch = portable_problem();
    for (written, changed, message) in [
        ("name = 'fill'", "name = 'fill'\ncluster = 2", "`cluster` has no meaning in hip"),
        ("['cuda', 'hip']", "['cuda', 'opencl']", "together are cuda and hip"),
        ("['cuda', 'hip']", "'cuda'", "`hip_flags` is for a kernel with"),
        ("memory = 'constant'", "memory = 'texture'", "`weights` cannot be passed in hip"),
    ] {
        scratch.write("p.toml", PORTABLE.replacen(written, changed, 1));
        scratch.run("check p.toml --no-compile").exits(2).says(message);
    }
}

#[test]
fn check_counts_for_the_wave_size_of_each_named_architecture() {
    let scratch = portable_problem();
    let checked =
        scratch.run("check p.toml --no-compile --json --architecture gfx90a,GFX1100,sm_80").exits(0).json();
    let counts =
        checked.as_array().unwrap().iter().map(|one| format!("{} {}", one["device"], one["configurations"]));
    assert_eq!(Vec::from_iter(counts), ["\"gfx90a\" 2", "\"gfx1100\" 3", "\"sm_80\" 3"]);
    scratch.run("check p.toml --architecture mi300").exits(2).says("`mi300` is no architecture");
}

#[test]
#[ignore = "needs hiprtc, in the installation that TUNEFLEET_TEST_ROCM names"]
fn the_portable_examples_compile_for_two_amd_architectures() {
    let mut portable = examples("cuda");
    portable.retain(|path| std::fs::read_to_string(path).unwrap().contains("\"hip\""));
    let mut command = with_real_hiprtc(&Scratch::new(), "check --json --architecture gfx90a,gfx942");
    let checked = Ran::from(command.current_dir("/").args(&portable).output().unwrap()).exits(0).json();
    assert_eq!(portable.len(), 8);
    assert!(checked.as_array().unwrap().iter().all(|one| one["compiles"] == true), "{checked:#}");
}

#[test]
#[ignore = "needs hiprtc, in the installation that TUNEFLEET_TEST_ROCM names"]
fn hiprtc_names_what_is_wrong() {
    let scratch = portable_problem();
    let check = |architecture| {
        Ran::from(
            with_real_hiprtc(&scratch, "check p.toml --architecture").arg(architecture).output().unwrap(),
        )
    };
    check("gfx90a").exits(0);
    check("gfx999").exits(1).says("cannot compile for gfx999; it knows");
    scratch.write("k.cu", PORTABLE_SOURCE.replace("fill(int* out)", "fill(float* out)"));
    check("gfx90a").exits(1).says("is an array of i32, but the kernel takes one of f32");
    scratch.write(
        "k.cu",
        format!("#include <stdint.h>\n#include <cmath>\n{PORTABLE_SOURCE}\nuint8_t x = missing;"),
    );
    check("gfx90a").exits(1).says("k.cu:13:13: error: use of undeclared identifier 'missing'");
}
