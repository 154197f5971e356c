//! The CUDA back end on a real GPU. Run these one at a time.

use serde_json::{Value as Json, json};

use crate::material::{CAPTURES, capture_path, recorded_ratio};
use crate::support::*;

fn floats(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_le_bytes).collect()
}

/// Tunes `A` from 0 to below `variants`, and gives each trial's status and reason.
fn outcomes(scratch: &Scratch, source: &str, arguments: Json, variants: i64, options: &str) -> Vec<String> {
    let mut capture = capture("k", 1, [variants, 1]);
    (capture["kernel"]["source"], capture["arguments"]) = (json!(source), arguments);
    scratch.write("k.json", capture.to_string());
    let ran = scratch.run(&format!("tune k.json -s exhaustive --results r.csv {options}"));
    assert!(matches!(ran.code, Some(0 | 1)), "{}", ran.stderr);
    read_csv(scratch.path("r.csv")).iter().map(|row| format!("{} {}", row["status"], row["reason"])).collect()
}

#[test]
#[ignore = "needs an H100 and the reference material"]
fn every_capture_tunes_to_within_5_percent_of_its_recorded_best_or_beats_it() {
    let scratch = Scratch::new();
    let mut missed: Vec<&&str> = Vec::new();
    for (name, count) in &CAPTURES[..9] {
        let mut command = scratch.command(if *count > 5000 {
            "tune --json --time 10"
        } else {
            "tune --json -s exhaustive"
        });
        let study = &Ran::from(command.arg(capture_path(name)).output().unwrap()).exits(0).json()[0];
        let (winner, ratio) = (&study["winner"], recorded_ratio(name, &study["winner"]));
        println!(
            "{name}: {} trials, default {} ms, winner {} ms, recorded at {ratio:.3} of the best",
            study["trials"], study["default"]["time_ms"], winner["time_ms"]
        );
        assert_eq!((&study["configurations"], &winner["verified"]), (&json!(count), &json!(true)), "{name}");
        if *count < 5000 {
            let statuses = if name.starts_with("reduce") {
                json!({"ok": 55, "launch_error": 5})
            } else {
                json!({"ok": count})
            };
            assert_eq!(study["statuses"], statuses, "{name}");
            // The recording is a single pass. Where it disagrees, its best must have lost the finals.
            let mut rivals = study["finalists"].as_array().unwrap().iter();
            let beaten = rivals.find(|rival| recorded_ratio(name, rival) == 1.0).filter(|_| ratio > 1.05);
            beaten.inspect(|rival| {
                println!(
                    "  the recorded best, {}, took {} ms beside {}",
                    rival["config"], rival["time_ms"], winner["config"]
                )
            });
            missed.extend((ratio > 1.05 && beaten.is_none()).then_some(name));
        }
    }
    assert!(missed.is_empty(), "{missed:?}");
}

#[test]
#[ignore = "needs a GPU and the reference material"]
fn each_fault_costs_only_itself() {
    let scratch = Scratch::new();
    let mut command = scratch.command("tune -s exhaustive --results r.csv");
    Ran::from(command.arg(capture_path("faulty_4000000")).output().unwrap()).exits(0);
    let describe =
        |row: &Row| format!("{} {} {} {}", row["FAULT"], row["block_size"], row["status"], row["reason"]);
    let found: Vec<_> = read_csv(scratch.path("r.csv")).iter().map(describe).collect();
    assert_outcomes(
        &found,
        &[
            "0 128 ok",
            "0 256 ok",
            "0 2048 launch_error",
            "1 256 compile_error",
            "2 256 crashed",
            "3 256 timeout",
            "4 256 wrong_output argument 1 (float*), index",
            "5 256 wrong_output argument 1 (float*), index 3999999: expected",
            "6 256 wrong_output argument 2 (float const*), index",
        ],
    );
    assert_eq!(scratch.records("faulty.wisdom")[0]["config"][0], 0);
}

#[test]
#[ignore = "needs a GPU"]
fn tolerances_follow_the_size_of_the_values_and_stray_writes_are_caught() {
    let source = "__global__ void k(float* out) {
        for (int i = 0; i < 7 && A != 3; i++) out[i] = 1e-12f * (A == 1 ? 1.00001f : A == 2 && i == 6 ? 1.01f : 1);
        if (A == 4) out[7] = 0;
        if (A == 5) out[-1] = 0;
        if (A == 6) out[2] = __int_as_float(0x7f800000);
    }";
    let scratch = Scratch::new();
    let arguments = json!([scratch.array("float*", &floats([0.0; 7]), Some(&floats([1e-12; 7])))]);
    let expected = [
        "ok",
        "ok",
        "index 6: expected 1e-12, found 1.01e-12",
        "index 0",
        "past its end",
        "4 bytes before",
        "found inf",
    ];
    assert_outcomes(&outcomes(&scratch, source, arguments.clone(), 7, ""), &expected);
    assert_outcomes(
        &outcomes(&scratch, source, arguments.clone(), 4, "--rtol 0.02"),
        &["ok", "ok", "ok", "wrong_output"],
    );
    assert_outcomes(&outcomes(&scratch, source, arguments.clone(), 2, "--rtol 0"), &["ok", "wrong_output"]);
    assert_eq!(scratch.records("k.wisdom")[0]["verified"], true);
    for lax in ["--atol 1 --force", "--no-verify --force"] {
        assert_outcomes(&outcomes(&scratch, source, arguments.clone(), 4, lax), &["ok"; 4]);
        assert_eq!(scratch.records("k.wisdom")[0]["verified"], false, "{lax}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn each_element_type_has_its_own_tolerance() {
    // Each variant from 1 on moves one output by one unit in the last place, or by many.
    let source = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\nstruct Pair { float x, y; };
    __global__ void k(__half2* h, __nv_bfloat16* b, long* n, Pair* p, int* scratch, const double* none) {
        ((unsigned short*)h)[0] = 0x3c00; ((unsigned short*)h)[1] = 0x3c00 + (A == 1) + 20 * (A == 2);
        *(unsigned short*)b = 0x3f80 + (A == 1) + 20 * (A == 3);
        *n = -(1l << 60) + (A == 4);
        *p = {1.0f, A == 5 ? 1.000001f : 1.0f};
        *scratch = A == 6;
    }";
    let scratch = Scratch::new();
    let arguments = json!([
        scratch.array("__half2*", &[0; 4], Some(&[0, 0x3c, 0, 0x3c])),
        scratch.array("__nv_bfloat16*", &[0; 2], Some(&[0x80, 0x3f])),
        scratch.array("long*", &[0; 8], Some(&(-1i64 << 60).to_le_bytes())),
        scratch.array("Pair*", &[0; 8], Some(&floats([1.0; 2]))),
        scratch.array("int*", &[0; 4], None),
        scratch.array("double const*", &[], None),
    ]);
    let mut expected = [
        "ok",
        "ok",
        "argument 0 (__half2*), index 1: expected 1.0",
        "argument 1",
        "found -1152921504606846975",
        "as bytes",
        "unchanged",
    ];
    assert_outcomes(&outcomes(&scratch, source, arguments.clone(), 7, ""), &expected);
    expected[4..].fill("ok");
    assert_outcomes(
        &outcomes(&scratch, source, arguments, 7, "--arg 2,atol=1 --arg k:3,type=float --arg 4,skip"),
        &expected,
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_that_cannot_be_repeated_is_tuned_and_the_finals_outlive_a_crash() {
    // Variant 1 passes screening's few launches, and crashes during the finals' many more.
    let source = "__device__ int launches;
    __global__ void k(int* counter) {
        if ((*counter)++ != 0 || (A == 1 && ++launches > 20)) __trap();
        if (A != 1) for (long start = clock64(); clock64() - start < (A == 0 ? 60000 : 20000);) {}
    }";
    let scratch = Scratch::new();
    let arguments = json!([scratch.array("int*", &[0; 4], Some(&[1, 0, 0, 0]))]);
    assert_outcomes(&outcomes(&scratch, source, arguments, 3, ""), &["ok", "crashed", "ok"]);
    assert_eq!(scratch.records("k.wisdom")[0]["config"], json!([2, 0]));
    assert_eq!(scratch.run("run k.json --config A=2 --json").exits(0).json()["verified"], true);
    assert!(scratch.run("run k.json --config A=1").exits(1).stdout.contains("crashed"));
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_that_is_quick_only_on_its_own_output_does_not_win() {
    let source = "__global__ void k(int* sorted) {
        const int cycles = A == 0 ? 40000 : *sorted ? 0 : 80000;
        for (long start = clock64(); clock64() - start < cycles;) {}
        *sorted = 1;
    }";
    let scratch = Scratch::new();
    let arguments = json!([scratch.array("int*", &[0; 4], Some(&[1, 0, 0, 0]))]);
    assert_outcomes(&outcomes(&scratch, source, arguments, 2, ""), &["ok"; 2]);
    assert_eq!(scratch.records("k.wisdom")[0]["config"], json!([0, 0]));
}

#[test]
#[ignore = "needs a GPU"]
fn a_write_far_outside_an_array_costs_only_itself() {
    // Small allocations lie close together, so this reaches the executor's own copies.
    let source = "__global__ void k(int* out) {
        for (int i = 0; i < 2048 && A == 1; i++) out[(64 << 10) / 4 + 1 + i] = 7;
        *out = 1;
    }";
    let scratch = Scratch::new();
    let arguments = json!([scratch.array("int*", &[0; 4], Some(&[1, 0, 0, 0]))]);
    assert_outcomes(&outcomes(&scratch, source, arguments, 3, ""), &["ok", "far outside its arrays", "ok"]);
}

#[test]
#[ignore = "needs an H100, nvcc and Python"]
fn the_cuda_examples_tune() {
    assert_eq!(crate::gallery::tune_all(&Scratch::new(), "cuda", "").len(), 20);
}

#[test]
#[ignore = "needs NVIDIA's OpenCL and Python"]
fn the_opencl_examples_tune_on_the_gpu() {
    assert_eq!(
        crate::gallery::tune_all(&Scratch::new(), "opencl", "--device NVIDIA --max-evals 16").len(),
        9
    );
}

#[test]
#[ignore = "needs two OpenCL platforms"]
fn one_job_tunes_on_two_platforms_into_one_file() {
    let (scratch, example) = (Scratch::new(), crate::gallery::examples("opencl").pop().unwrap());
    Ran::from(scratch.command("tune").arg(example).output().unwrap()).exits(0);
    let records = scratch.records("vector_add_opencl.wisdom");
    println!("{}", scratch.read("vector_add_opencl.wisdom"));
    assert_eq!(records.len(), 2);
    assert_ne!(records[0]["environment"]["opencl_version"], records[1]["environment"]["opencl_version"]);
    assert!(records.iter().all(|record| record["verified"] == true));
}

#[test]
#[ignore = "needs a GPU"]
fn a_problem_file_with_the_wrong_arguments_is_told_so() {
    let scratch = Scratch::new();
    scratch.write(
        "k.cu",
        "__device__ int factor;
 __global__ void k(int* in, int* out
#if A == 2
 , int* more
#endif
 ) { out[threadIdx.x] = factor * in[threadIdx.x] + (A == 1 && threadIdx.x == 63); }",
    );
    let text = crate::host::problem("[0, 1, 2]", "two = { type = 'int', value = 2, symbol = 'factor' }")
        .replace("'k.c'", "'k.cu'\nblock = 64");
    scratch.write("p.toml", &text);
    assert_outcomes(
        &crate::host::outcomes(&scratch, ""),
        &["ok", "out, index 63", "takes 3 arguments, and gets 2"],
    );
    scratch.write("p.toml", text.replace("2 * i + 2'", "2 * i + 2', range = [1, 63]"));
    assert_outcomes(&crate::host::outcomes(&scratch, ""), &["ok", "ok", "compile_error"]);
}

#[test]
#[ignore = "needs a GPU"]
fn trials_record_what_a_kernel_uses_and_a_cold_cache_is_slower() {
    let (scratch, example) = (
        Scratch::new(),
        crate::gallery::examples("cuda")
            .into_iter()
            .find(|path| path.ends_with("stencil_cuda.toml"))
            .unwrap(),
    );
    let run = |options: &str| {
        Ran::from(scratch.command(&format!("run --json {options}")).arg(&example).output().unwrap())
            .exits(0)
            .json()
    };
    let (warm, cold) = (run("--config block_size_y=8"), run("--config block_size_y=8 --flush-l2"));
    println!("{} ms warm, {} ms cold, {} registers", warm["time_ms"], cold["time_ms"], warm["registers"]);
    assert!(cold["time_ms"].as_f64() > warm["time_ms"].as_f64() && warm["registers"].as_u64() > Some(4));
    assert_eq!(
        (&warm["spill_bytes"], &warm["shared_bytes"], &warm["occupancy"]),
        (&json!(0), &json!(0), &json!(1.0))
    );
}

#[test]
#[ignore = "needs a GPU"]
fn equal_machine_code_is_measured_once() {
    let (scratch, mut capture) = (Scratch::new(), capture("k", 1, [2, 3]));
    capture["kernel"]["source"] =
        json!("__global__ void k() { for (long start = clock64(); clock64() - start < 9000 + A;) {} }");
    scratch.write("k.json", capture.to_string());
    scratch.run("tune k.json -s exhaustive -i 50 --results r.json").exits(0);
    let trials: Vec<Json> = serde_json::from_str(&scratch.read("r.json")).unwrap();
    assert_eq!(
        std::collections::BTreeSet::from_iter(trials.iter().map(|trial| trial["samples_ms"].to_string()))
            .len(),
        2
    );
}

#[tokio::test]
#[ignore = "needs a GPU with NVML"]
async fn a_second_worker_compiles_nothing_and_another_process_is_noticed() {
    use crate::fleet::test_fleet::{Storage, TestFleet};
    let fleet = TestFleet::serving(Storage::Embedded, "").await;
    for state in ["first", "second"] {
        let mut worker = fleet.work(&format!("--device 0 --state {state}"));
        let study = &fleet.finished(fleet.submit("k", 5, "--remeasure")).await.studies[0];
        assert_eq!((study.tally.ok, study.tally.disturbed), (5, 0));
        if state == "second" {
            // This worker still holds its context.
            let ran = fleet
                .scratch
                .run("tune job.json -i 2000 --json")
                .exits(0)
                .says("another process was on the card");
            assert_eq!(ran.json()[0]["statuses"]["ok"], 5);
        }
        worker.signal(rustix::process::Signal::TERM);
        worker.0.wait().unwrap();
    }
    assert!(
        fleet.scratch.read("log").contains("compiled=6 cached=0")
            && fleet.scratch.read("log").contains("compiled=0 cached=6"),
        "{}",
        fleet.scratch.read("log")
    );
}
