//! Real captures, recordings and wisdom files, from the reference material.

use serde_json::{Value as Json, json};

use crate::support::*;

pub(crate) const CAPTURES: [(&str, u64); 10] = [
    ("vector_add_float_1000000", 24),
    ("vector_add_float_16777216", 24),
    ("sgemm_bench_2048x2048", 213),
    ("sgemm_2048x2048", 5112),
    ("sgemm_512x512", 5112),
    ("heat.diffuse_250x200x120", 1904),
    ("axpby_half_8000000", 30),
    ("reduce_16777216", 60),
    ("transpose_float__3000x2000", 18),
    ("faulty_4000000", 9),
];

pub(crate) fn capture_path(name: &str) -> String {
    material(&format!("captures/{name}.json"))
}

/// The winner's recorded time over the best recorded time.
pub(crate) fn recorded_ratio(name: &str, winner: &Json) -> f64 {
    let rows = read_csv(material(&format!("recorded/h100/{name}.csv")));
    let time = |row: &Row| row["time_ms"].parse().unwrap_or(f64::INFINITY);
    let text = |value: &Json| value.as_str().map_or(value.to_string(), Into::into);
    let own = rows.iter().find(|row| {
        winner["config"].as_object().unwrap().iter().all(|(name, value)| row[name] == text(value))
    });
    time(own.unwrap()) / rows.iter().map(time).fold(f64::INFINITY, f64::min)
}

#[test]
#[ignore = "needs NVRTC and the reference material"]
fn every_capture_is_counted_and_its_default_compiles() {
    let mut command = Scratch::new().command("check --json");
    let checked = Ran::from(
        command.current_dir("/").args(CAPTURES.map(|(name, _)| capture_path(name))).output().unwrap(),
    )
    .exits(0)
    .json();
    for (position, (name, count)) in CAPTURES.into_iter().enumerate() {
        assert_eq!(
            (&checked[position]["configurations"], &checked[position]["compiles"]),
            (&json!(count), &json!(true)),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs the reference material"]
fn replaying_every_capture_finds_each_recorded_best() {
    let (scratch, recorded) = (Scratch::new(), &CAPTURES[..9]);
    let mut command = scratch.command("tune -s exhaustive --json");
    for (name, _) in recorded {
        command.args([capture_path(name), "--replay".into(), material(&format!("recorded/h100/{name}.csv"))]);
    }
    let studies = Ran::from(command.output().unwrap()).exits(0).json();
    for (position, (name, count)) in recorded.iter().enumerate() {
        assert_eq!(
            (&studies[position]["trials"], recorded_ratio(name, &studies[position]["winner"])),
            (&json!(count), 1.0),
            "{name}"
        );
    }
    assert_eq!(scratch.records("sgemm.wisdom").len(), 2);
}

#[test]
#[ignore = "needs the reference material"]
fn a_kernel_tuner_cache_file_is_a_problem_by_itself() {
    let scratch = Scratch::new();
    let mut command = scratch.command("tune -s exhaustive --json --replay");
    let ran =
        Ran::from(command.arg(material("outside/benchmark_hub/convolution/A100.json.gz")).output().unwrap())
            .exits(0);
    assert_eq!(ran.json()[0]["statuses"], json!({"ok": 4201, "compile_error": 6, "launch_error": 155}));
    assert_eq!(
        scratch.records("convolution_kernel.wisdom")[0]["environment"]["device_name"],
        "NVIDIA A100-PCIE-40GB"
    );
}

#[test]
#[ignore = "needs the reference material"]
fn kernel_launchers_own_wisdom_files_survive_a_merge() {
    for (key, names) in [
        ("example_kernel", "block_size_y,block_size_x"),
        ("vector_add", "threads_per_block,elements_per_thread"),
    ] {
        let (scratch, file) = (Scratch::new(), format!("{key}.wisdom"));
        let before = std::fs::read_to_string(material(&format!("outside/kernel_launcher/{file}"))).unwrap();
        scratch.write(&file, &before);
        scratch.write(&format!("{key}_100x100.csv"), format!("{names},time_ms\n1,2,0.5\n"));
        scratch.run(&format!("tune --replay New={key}_100x100.csv")).exits(0);
        let after = scratch.read(&file);
        let (kept, added) = after.trim_end().rsplit_once('\n').unwrap();
        assert_eq!(kept, before.trim_end());
        assert!(
            added.starts_with(if key == "vector_add" { r#"{"config":[1,2]"# } else { r#"{"config":[2,1]"# }),
            "{added}"
        );
    }
}

#[test]
#[ignore = "needs the reference material"]
fn t1_files_are_counted_without_their_kernels() {
    let (scratch, files) = (
        Scratch::new(),
        ["convolution", "gemm", "hotspot"]
            .map(|name| material(&format!("outside/benchmark_hub/t1/{name}.json"))),
    );
    let checked =
        Ran::from(scratch.command("check --no-compile --json").args(files).output().unwrap()).exits(0).json();
    assert_eq!([0, 1, 2].map(|at| checked[at]["configurations"].as_u64().unwrap()), [4362, 116_928, 82_984]);
}

#[test]
#[ignore = "needs the reference material"]
fn a_t4_file_replays_as_its_cache_file_does_and_answers_for_the_t1_file() {
    let [t4, cache] = ["A100_T4", "A100"].map(|name| {
        let scratch = Scratch::new();
        let files = [format!("convolution/{name}.json.gz"), "t1/convolution.json".into()]
            .map(|file| material(&format!("outside/benchmark_hub/{file}")));
        Ran::from(scratch.command("tune -s exhaustive --json --replay").args(files).output().unwrap())
            .exits(0)
            .json()[0]
            .clone()
    });
    assert_eq!(
        (&t4["statuses"], &t4["winner"], &t4["trials"]),
        (&cache["statuses"], &cache["winner"], &json!(4362))
    );
}
