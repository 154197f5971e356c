//! Hardware counters and profiles, on a simulated GPU. NVIDIA's own CUPTI judges the counters' names.

use std::path::PathBuf;

use serde_json::json;

use super::*;

/// On the simulated GPU its blocks take 2, 1.5 and 1 ms, and read 1,000 bytes for each thread.
const PROBLEM: &str = "size = 128\n[parameters]\nthreads = [128, 32, 64]\n\
    [kernel]\nname = 'k'\nsource = 'k.cu'\nblock = 'threads'\n";
const WITH_COUNTER: &str = "[counters]\nread = 'dram__bytes_read.sum'\n[metrics]\n'B/ms' = 'read / time'\n";

fn site_with_profiler(problem: &str) -> Site {
    let site = Site::new();
    let launches = checkout("cli/tests/stand_ins/cuda_launches.c");
    site.install("cuda.c", "libcuda.so.1", &[launches.to_str().unwrap(), "-Wl,-soname,libcuda.so.1"]);
    let toolkit = PathBuf::from(std::env::var_os("CUDA_HOME").unwrap());
    let [headers, libraries] = ["include", "lib"].map(|folder| toolkit.join(folder).display().to_string());
    let driver = site.libraries.path().join("libcuda.so.1").display().to_string();
    let real = format!("{libraries}/libcupti.so.13");
    let search_path = format!("-Wl,--no-as-needed,--disable-new-dtags,-rpath,{libraries}");
    site.install("cupti.cpp", "libcupti.so.0", &["-I", &headers, &search_path, &driver, &real, "-lstdc++"]);
    site.scratch.write("p.toml", problem);
    site.scratch.write("k.cu", "__global__ void k() {}");
    site
}

fn column(site: &Site, name: &str) -> Vec<String> {
    let mut rows = read_csv(site.scratch.path("trials.csv"));
    rows.sort_by_key(|row| row["threads"].parse::<u32>().unwrap());
    rows.into_iter().map(|row| row[name].clone()).collect()
}

#[test]
#[ignore = "needs NVRTC and CUPTI"]
fn counters_are_metrics_and_leave_the_times_alone() {
    let site = site_with_profiler(&format!("{PROBLEM}{WITH_COUNTER}"));
    let ran = site.run("tune p.toml --count-only-finalists --results trials.csv --json", &[]).exits(0);
    assert_eq!(ran.json()[0]["winner"]["metrics"], json!({"read": 64e3, "B/ms": 64e3}));
    assert_eq!(column(&site, "read"), ["", "", ""]);

    // The stored trials lack the counter, so they are measured again.
    let ran = site.run("tune p.toml --results trials.csv --json", &[]).exits(0);
    assert!(!ran.stderr.contains("counters are missing"), "{}", ran.stderr);
    assert_eq!(column(&site, "read"), ["32000", "64000", "128000"]);
    assert_eq!(column(&site, "time_ms"), ["1.5", "1", "2"]);
    let again = site.run("tune p.toml --minimize read -o by_bytes --json", &[]).exits(0).json();
    assert_eq!((&again[0]["reused"], &again[0]["winner"]["config"]["threads"]), (&json!(3), &json!(32)));
    assert_eq!(site.run("run p.toml --json", &[]).exits(0).json()["metrics"]["B/ms"], 64e3);
}

#[test]
#[ignore = "needs NVRTC and CUPTI"]
fn a_pipeline_adds_its_kernels_up_and_an_unknown_counter_costs_no_other() {
    let kernel = |block| format!("[[kernel]]\nname = 'k'\nsource = 'k.cu'\nblock = '{block}'\n");
    let site = site_with_profiler(&format!(
        "size = 128\nparameters.threads = [64]\n{}{}",
        kernel("threads"),
        kernel("32")
    ));
    let ran =
        site.run("tune p.toml --counter read=dram__bytes_read.sum --counter dram__bites.sum --json", &[]);
    let ran = ran.exits(0).says("the chip GH100 has no counter dram__bites.sum;");
    assert_eq!(ran.json()[0]["winner"]["metrics"], json!({"read": 96e3, "dram__bites.sum": null}));
}

#[test]
#[ignore = "needs NVRTC and CUPTI"]
fn a_profile_says_what_bounds_the_winner_on_chips_from_turing_to_blackwell() {
    let site = site_with_profiler(PROBLEM);
    for chip in ["TU104", "GA100", "AD102", "GH100", "GB100"] {
        let line = "tune p.toml --profile --strategy counters --remeasure -f --json";
        let ran = site.run(line, &[("CUDA_FAKE_CHIP", chip)]).exits(0);
        assert!(!ran.stderr.contains("counters are missing"), "{chip}: {}", ran.stderr);
        let Json::Object(profile) = &ran.json()[0]["profile"] else { panic!("{chip}: {}", ran.stdout) };
        assert_eq!(profile["winner"]["bound"], "memory");
        assert_eq!(profile["default"]["bound"], Json::Null);
        assert_eq!(profile["winner"]["stall"]["share"], 0.75);
        assert_eq!(profile["winner"]["roofline"]["instructions_per_second"], 1e11);
        assert_eq!(profile["winner"]["l2_hit_rate"], 0.2);
    }
    let verdict = "The winner is bound by device memory, which runs at 90% of its peak";
    assert!(site.run("tune p.toml --profile", &[]).exits(0).stdout.contains(verdict));
    site.run("report --state home/tunefleet/tune-1 -o report.html", &[]).exits(0);
    let report = site.scratch.read("report.html");
    assert!(
        report.contains(verdict) && report.contains("Roofline") && report.contains("long_scoreboard (75%)")
    );
}

#[test]
#[ignore = "needs NVRTC and CUPTI"]
fn without_the_permission_it_says_how_to_get_it_and_tunes_anyway() {
    let site = site_with_profiler(&format!("{PROBLEM}{WITH_COUNTER}"));
    let forbidden = [("CUDA_FAKE_PROFILER_ERROR", "35")];
    let remedy = "NVreg_RestrictProfilingToAdminUsers=0";
    let study = &site.run("tune p.toml --profile --json", &forbidden).exits(0).says(remedy).json()[0];
    assert_eq!(study["winner"]["config"]["threads"], 64);
    assert_eq!((&study["statuses"], &study["profile"]), (&json!({"ok": 3}), &Json::Null));
    let by_bytes = site.run("tune p.toml --minimize read -o by_bytes", &forbidden);
    by_bytes.exits(1).says("the objective needs counters that were not read").says(remedy);
}

#[test]
#[ignore = "needs NVRTC and CUPTI"]
fn a_winner_that_crashes_while_it_is_profiled_is_barred() {
    let site = site_with_profiler(PROBLEM);
    let crashing = [("CUDA_FAKE_CRASHING_BLOCK", "64")];
    let ran = site.run("tune p.toml --profile --json", &crashing);
    let study = &ran.exits(0).says("while its counters were read").json()[0];
    assert_eq!(study["winner"]["config"]["threads"], 32);
    assert!(study["profile"]["verdict"].as_str().unwrap().contains("bound by latency"));
    assert_eq!(
        site.run("tune p.toml -f --json", &crashing).exits(0).json()[0]["winner"]["config"]["threads"],
        32
    );
}

#[test]
fn counters_that_cannot_be_meant_or_read_are_named() {
    let scratch = Scratch::new();
    scratch.write("p.toml", crate::winners::timed_problem("[0, 1]"));
    scratch.write("k.c", "float k(int* out) { out[0] = 1; return 9 - A; }");
    for (options, words) in [
        ("--counter dram_read_bytes", "is not a counter's name"),
        ("--counter dram__bytes", "lacks an ending"),
        ("--counter A=dram__bytes.sum", "the name `A` is taken already"),
        ("--count-only-finalists", "no input names a counter"),
        ("--counter b=dram__bytes.sum --minimize b --count-only-finalists", "must be read for every trial"),
    ] {
        scratch.run(&format!("tune p.toml {options}")).exits(2).says(words);
    }
    let ran =
        scratch.run("tune p.toml --counter dram__bytes.sum --profile --strategy counters --json").exits(0);
    assert_eq!(ran.says("counters are read only with CUDA").json()[0]["winner"]["config"]["A"], 1);
}

mod gpu {
    use super::*;
    use crate::gallery::examples;

    #[test]
    #[ignore = "needs a GPU whose counters may be read"]
    fn a_large_vector_add_reads_its_inputs_once_is_bound_by_memory_and_is_timed_as_without_counters() {
        let scratch = Scratch::new();
        let problem =
            examples("cuda").into_iter().find(|path| path.ends_with("vector_add_cuda.toml")).unwrap();
        let tune = |options: &str| {
            let mut command = scratch.command(&format!("tune -f --remeasure --flush-l2 --json {options}"));
            Ran::from(command.arg(&problem).output().unwrap()).exits(0).json()[0].clone()
        };
        let plain = tune("");
        let counted = tune("--profile --counter read=dram__bytes_read.sum");
        assert_eq!(counted["why_counters_are_missing"], Json::Null);
        assert_eq!(counted["profile"]["winner"]["bound"], "memory", "{:#}", counted["profile"]);
        let is_near = |found: &Json, expected: f64| (found.as_f64().unwrap() / expected - 1.0).abs() < 0.05;
        assert!(is_near(&counted["winner"]["metrics"]["read"], 8e7), "{:#}", counted["winner"]);
        let plain_time = plain["winner"]["time_ms"].as_f64().unwrap();
        assert!(is_near(&counted["winner"]["time_ms"], plain_time), "{plain_time}, {:#}", counted["winner"]);
    }
}
