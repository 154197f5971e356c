//! Kernel Tuner's sections, Kernel Launcher's pragmas and captures, and T1 files.

use serde_json::json;

use super::{edit, problem, tune_verified};
use crate::support::*;

fn section(file: &str, source: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(file, source);
    scratch.write("p.toml", format!(
        "size = {{ N = 64 }}\nparameters.width = [1, 2]\narguments.y = {{ expect = 'x[i] * 64' }}\nkernel = {{ source = '{file}', section = 'scale' }}"));
    scratch
}

#[test]
#[ignore = "needs OpenMP and OpenACC"]
fn a_section_of_a_program_is_tuned_alone() {
    let source = "#include <stdlib.h>\r\n#define CELLS (N * 2)\nint main() { abort();
#pragma tuner initialize\nconst float one = 1;\n#pragma tuner stop
  #pragma tuner start scale x(float*:CELLS) \\\n y(float*:N,2) n(int:N)
#pragma DIRECTIVE\nfor (int i = 0; i < CELLS; i++) y[i] = one * x[i] * n;\n#pragma tuner stop\n}";
    for directive in
        ["omp target teams distribute parallel for num_teams(width)", "acc parallel loop num_gangs(width)"]
    {
        tune_verified(&section("k.cpp", &source.replace("DIRECTIVE", directive)), "p.toml");
    }
    let broken = section("k.c", &source.replace("DIRECTIVE", "omp parallel for").replace("one * ", "two * "));
    broken.run("check p.toml").exits(1).says("k.c:10:");
    edit(&broken, "'scale'", "'scales'");
    broken.run("check p.toml").exits(2).says("unknown section `scales`; did you mean `scale`?");
    let other_size = section("k.c", &format!("#define N 32\n{source}"));
    other_size.run("check p.toml").exits(2).says("the source defines `N` as 32, and this file as 64");
}

#[test]
#[ignore = "needs gfortran"]
fn a_section_of_fortran_is_tuned_alone() {
    let source = "program p\n!$tuner start scale x(float*:N) y(float*:N) factor(int:N) i(int)
!$DIRECTIVE\ndo i = 1, N\ny(i) = x(i) * factor\nend do\n!$TUNER STOP\nend program\n";
    for directive in ["omp parallel do num_threads(width)", "acc parallel loop num_gangs(width)"] {
        tune_verified(&section("k.F90", &source.replace("DIRECTIVE", directive)), "p.toml");
    }
}

#[test]
fn pragmas_give_a_problem_its_key_and_space_and_must_agree_with_its_size() {
    let source = "#pragma kernel tune(t = 32, 64, 2048) problem_size(n) block_size(t) tuning_key(\"own\")\n__global__ void k(int n) {}";
    let scratch = problem(
        "restrictions = ['t > 32']\narguments.n = { type = 'int', value = 'n' }\n[kernel]\npragmas = true",
        "k.cu",
        source,
    );
    let checked = &scratch.run("check --no-compile --json p.toml").exits(0).json()[0];
    assert_eq!((&checked["key"], &checked["configurations"]), (&json!("own"), &json!(1)));
    edit(&scratch, "value = 'n'", "value = 100");
    scratch.run("check --no-compile p.toml").exits(2).says("pragma gives 100 for axis 0, but `size` is 256");
}

#[test]
fn the_default_can_be_the_reference_of_a_problem_that_names_no_outputs() {
    let settings = "parameters.A = [0, 1, 2]\n[arguments]\ny = { type = 'int', length = 'n' }\nx = { type = 'int', length = 'n', fill = 'i' }
spare = { type = 'int', length = 1, scratch = true }";
    let source = "void k(int* y, int* x, int* spare) { *spare = A; for (int i = 0; i < 256; i++) y[i] = x[i] + (A == 2); }";
    let study =
        &problem(settings, "k.c", source).run("tune p.toml --reference default --json").exits(0).json()[0];
    assert_eq!(
        (&study["statuses"], &study["winner"]["verified"]),
        (&json!({"ok": 2, "wrong_output": 1}), &json!(true))
    );
}

#[test]
fn a_capture_says_which_configurations_kernel_launchers_limit_excludes() {
    let scratch = Scratch::new();
    let mut capture = capture("k", 1, [4, 2]);
    capture["kernel"]["shared_memory"] = op("*", json!([op("parameter", json!(["A"])), 20_000]));
    scratch.write("k.json", capture.to_string());
    scratch
        .run("check --no-compile k.json")
        .exits(0)
        .says("2 configurations cannot run, since Kernel Launcher gives a block only 48 KiB");
}

#[test]
#[ignore = "needs NVRTC and the reference material"]
fn every_capture_becomes_a_problem_file_with_the_same_space() {
    let scratch = Scratch::new();
    let captures = std::fs::read_dir(material("captures")).unwrap().map(|entry| entry.unwrap().path());
    let captures: Vec<_> =
        captures.filter(|path| path.extension().is_some_and(|extension| extension == "json")).collect();
    assert!(captures.len() >= 10);
    for path in captures {
        let with_path = |line| Ran::from(scratch.command(line).arg(&path).output().unwrap()).exits(0);
        let name = path.file_stem().unwrap().to_str().unwrap();
        let before = &with_path("check --no-compile --json").json()[0];
        with_path(&format!("init {name} --from"));
        let after = &scratch.run(&format!("check --json {name}/{name}.toml")).exits(0).json()[0];
        // One block of `faulty` has 2,048 threads.
        let left_out = u64::from(name.starts_with("faulty"));
        assert_eq!(after["configurations"], before["configurations"].as_u64().unwrap() - left_out, "{name}");
        for field in ["key", "problem_size", "has_reference"] {
            assert_eq!(after[field], before[field], "{name}");
        }
    }
}

#[test]
#[ignore = "needs OpenCL"]
fn a_t1_file_becomes_a_problem_file_that_tunes_and_is_never_overwritten() {
    let scratch = Scratch::new();
    let t1 = checkout("cli/tests/cases/t1-size-and-reference/t1.json");
    let init = || Ran::from(scratch.command("init new --from").arg(&t1).output().unwrap());
    init().exits(0);
    assert!(scratch.read("new/t1.toml").contains("size = [512, 512, 1]\n"));
    assert_eq!(tune_verified(&scratch, "new/t1.toml --reference default")["key"], "t1");
    init().exits(2).says("exists already");
}
