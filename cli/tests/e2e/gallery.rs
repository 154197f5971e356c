//! The examples in `kernels/`, each where it can run.

use std::path::PathBuf;

use serde_json::Value as Json;

use crate::support::*;

/// On a busy processor, a driver that stands in for a GPU can take longer for one launch than the usual limit allows.
const LAUNCH_LIMIT_SECONDS: u32 = 300;

/// The problem files whose names end so.
pub(crate) fn examples(language: &str) -> Vec<PathBuf> {
    let root = located("TUNEFLEET_TEST_KERNELS", concat!(env!("CARGO_MANIFEST_DIR"), "/../kernels"));
    let files = std::fs::read_dir(root)
        .unwrap()
        .flat_map(|folder| std::fs::read_dir(folder.unwrap().path()))
        .flatten();
    let mut files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    files.retain(|path| path.to_str().unwrap().ends_with(&format!("_{language}.toml")));
    files.sort();
    files
}

/// Every configuration that is tried must be right, and every winner verified.
pub(crate) fn tune_all(scratch: &Scratch, language: &str, options: &str) -> Vec<Json> {
    let mut command = scratch.command(&format!("tune --json --timeout {LAUNCH_LIMIT_SECONDS} {options}"));
    let ran = Ran::from(command.args(examples(language)).output().unwrap()).exits(0);
    let studies = ran.json().as_array().unwrap().clone();
    for study in &studies {
        println!(
            "{} {} on {}: {} trials, {:.2}x",
            study["key"],
            study["problem_size"],
            study["device"],
            study["trials"],
            study["speedup"].as_f64().unwrap_or(0.0)
        );
        assert_eq!(study["statuses"]["ok"], study["trials"], "{study:#}");
        assert_eq!(study["winner"]["verified"], true, "{study:#}");
    }
    studies
}

#[test]
fn the_c_examples_tune() {
    let studies = tune_all(&Scratch::new(), "c", "--max-evals 6 -i 1");
    assert_eq!(studies.len(), 2);
    assert!(studies[0]["winner"]["metrics"]["GFLOP/s"].as_f64().unwrap() > 0.0);
}

#[test]
#[ignore = "needs OpenMP"]
fn the_openmp_example_tunes() {
    assert_eq!(tune_all(&Scratch::new(), "openmp", "-i 1")[0]["trials"], 3);
}

#[test]
#[ignore = "needs gfortran"]
fn the_fortran_example_tunes() {
    assert_eq!(tune_all(&Scratch::new(), "fortran", "")[0]["trials"], 18);
}

#[test]
#[ignore = "needs OpenCL and Python"]
fn the_opencl_examples_tune() {
    assert_eq!(tune_all(&Scratch::new(), "opencl", "--max-evals 2 -i 1").len(), 9);
}

#[test]
#[ignore = "needs Vulkan and glslang"]
fn the_vulkan_examples_tune() {
    assert_eq!(tune_all(&Scratch::new(), "vulkan", "--max-evals 3 -i 1").len(), 3);
}

#[test]
#[ignore = "needs NVRTC, nvcc and Python"]
fn the_cuda_examples_compile() {
    let kernels = examples("cuda");
    let checked =
        Ran::from(Scratch::new().command("check --json").args(kernels).output().unwrap()).exits(0).json();
    assert_eq!(checked.as_array().unwrap().iter().filter(|one| one["compiles"] == true).count(), 20);
}
