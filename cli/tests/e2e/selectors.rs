//! Selectors: how they are made, what they pick, and how they reach an application.

use std::process::Command;

use serde_json::{Value as Json, json};

use crate::fleet::test_fleet::{Storage, TestFleet};
use crate::support::*;

const TILES: [u64; 6] = [1, 2, 4, 8, 16, 32];
const SIZES: [u64; 8] = [64, 128, 256, 512, 1024, 2048, 4096, 8192];

/// The best tile is the 128th part of the size, and each doubling away from it costs a fifth more.
fn time(tile: u64, size: u64) -> String {
    format!("ok,{}", 1.0 + 0.2 * (size as f64 / 128.0 / tile as f64).log2().abs())
}

/// Writes the problem `k` with these further settings, and its recording on the device `G`.
fn write_problem(scratch: &Scratch, settings: &str, cells: impl Fn(u64, u64) -> String) {
    let sizes = SIZES.map(|size| format!("{{ n = {size} }}")).join(", ");
    let kernel = "[kernel]\nname = \"k\"\nsource = \"k.cu\"\nblock = [32]";
    scratch
        .write("k.toml", format!("size = [{sizes}]\n{settings}\n[parameters]\ntile = {TILES:?}\n{kernel}"));
    scratch.write("k.cu", "__global__ void k() { int x = tile; }");
    let cells = &cells;
    let rows =
        SIZES.iter().flat_map(|&size| TILES.map(|tile| format!("{tile},{},k,{size},G\n", cells(tile, size))));
    scratch
        .write("k.csv", format!("tile,status,time_ms,key,problem_size,device\n{}", String::from_iter(rows)));
}

fn tuned(settings: &str, cells: impl Fn(u64, u64) -> String) -> Scratch {
    let scratch = Scratch::new();
    write_problem(&scratch, settings, cells);
    scratch.run("tune k.toml --replay k.csv -o w").exits(0).says("most worth tuning next");
    scratch
}

fn choose(scratch: &Scratch, device: &str, size: u64) -> Json {
    scratch.run(&format!("wisdom choose k --from w --device {device} --size {size} --json")).exits(0).json()
}

fn tile(scratch: &Scratch, size: u64) -> u64 {
    choose(scratch, "G", size)["config"]["tile"].as_u64().unwrap()
}

#[test]
fn an_exact_record_wins_and_the_selector_serves_other_sizes_and_devices() {
    let scratch = tuned("", time);
    let picks = [("G", 512), ("G", 1100), ("H", 1024)].map(|(device, size)| {
        let choice = choose(&scratch, device, size);
        json!([choice["source"], choice["config"]["tile"], choice["simulated"]])
    });
    assert_eq!(json!(picks), json!([["record", 4, true], ["selector", 8, true], ["selector", 8, true]]));
    let explained = scratch.run("wisdom explain --from w --size 1100").exits(0);
    assert!(explained.stdout.contains("selector"), "{}", explained.stdout);
}

#[test]
fn what_failed_at_any_size_or_breaks_a_restriction_is_never_picked() {
    let fails_once =
        |tile, size| if (tile, size) == (8, 64) { "wrong_output,".into() } else { time(tile, size) };
    let scratch = tuned("restrictions = [\"n % tile == 0\"]", fails_once);
    assert_eq!(tile(&scratch, 1024), 8);
    for size in [1000, 1040, 1001, 2050, 4100, 6000] {
        let picked = tile(&scratch, size);
        assert!(picked != 8 && size % picked == 0, "{picked} at {size}");
    }
}

#[test]
fn the_exported_header_picks_the_same_in_c_and_cpp() {
    let scratch = tuned("restrictions = [\"n % tile == 0\"]", time);
    scratch.run("wisdom export --from w -o wisdom.h").exits(0);
    let sizes = [1, 64, 100, 700, 1001, 1024, 1056, 3000, 1 << 33];
    let print = |size| {
        format!("printf(\"%lld \", tunefleet_choose(tunefleet_find(\"k\"), \"G\", {size}, 1, 1)->integer);")
    };
    scratch.write(
        "main.c",
        format!(
            "#include <stdio.h>\n#include \"wisdom.h\"\nint main(void) {{ {} }}\n",
            sizes.map(print).concat()
        ),
    );
    let has_cpp = Command::new("c++").arg("--version").output().is_ok();
    let compilers = ["cc -std=c99"].into_iter().chain(has_cpp.then_some("c++ -std=c++11 -x c++"));
    for compiler in compilers {
        let script = format!("{compiler} -Wall -Wextra -pedantic -Werror main.c && ./a.out");
        let ran = Command::new("sh").args(["-c", &script]).current_dir(scratch.path("")).output();
        let expected = sizes.map(|size| format!("{} ", tile(&scratch, size))).concat();
        assert_eq!(Ran::from(ran.unwrap()).exits(0).stdout, expected);
    }
}

#[test]
fn after_searches_each_study_measures_the_winners_of_the_others() {
    let scratch = Scratch::new();
    write_problem(&scratch, "", time);
    let winners = |options: &str| {
        let line = format!("tune k.toml --replay k.csv -s random --max-evals 2 --json {options}");
        let studies = scratch.run(&line).exits(0).json();
        let winner = |study: &Json| study["winner"]["config"]["tile"].as_u64().unwrap();
        Vec::from_iter(studies.as_array().unwrap().iter().map(winner))
    };
    let exchanged = winners("-o w --state s");
    for (size, own) in SIZES.into_iter().zip(&exchanged) {
        assert!(exchanged.iter().all(|&other| time(*own, size) <= time(other, size)), "{exchanged:?}");
    }
}

#[test]
fn sizes_are_chosen_from_a_list_or_from_ranges_within_a_budget() {
    let scratch = Scratch::new();
    write_problem(&scratch, "", time);
    scratch.run("tune k.toml --replay k.csv -o w --max-sizes 3").exits(0).says("tuning 3 of its 8 sizes");
    assert_eq!(scratch.records("w/k.wisdom").len(), 3);

    let ranges = "size = { n = { from = 16, to = 65536, step = 16 } }\nmax_sizes = 5";
    let kernel = "[kernel]\nname = \"f\"\nsource = \"f.c\"\nreturns_time = true";
    scratch.write("f.toml", format!("{ranges}\n[parameters]\np = [1, 2]\n{kernel}"));
    scratch.write("f.c", "float f(void) { return p; }");
    scratch.run("tune f.toml -o w").exits(0);
    let sizes =
        scratch.records("w/f.wisdom").into_iter().map(|record| record["problem_size"][0].as_u64().unwrap());
    let mut sizes = Vec::from_iter(sizes);
    sizes.sort_unstable();
    assert!(sizes.len() == 5 && sizes[0] < 100 && sizes[4] > 10_000, "{sizes:?}");
    assert!(sizes.iter().all(|size| size % 16 == 0), "{sizes:?}");
}

#[test]
fn a_damaged_or_newer_selector_is_named_with_its_remedy() {
    let scratch = tuned("", time);
    for (text, remedy) in [("{", "delete it"), ("{\"format\": 99}", "upgrade tunefleet")] {
        scratch.write("w/k.selector", text);
        scratch.run("wisdom choose k --from w --device G --size 99").exits(2).says("k.selector").says(remedy);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_selector_is_released_pulled_and_rolled_back_with_its_wisdom() {
    let fleet = TestFleet::serving(Storage::Embedded, "--allow-replay").await;
    let scratch = &fleet.scratch;
    write_problem(scratch, "", time);
    let _worker = fleet.work("--replay k.csv");
    fleet.run("submit k.toml --max-sizes 1 --wait").exits(0);
    fleet.run("submit k.toml --wait").exits(0);
    fleet.run("pull -o w").exits(0);
    assert_eq!(tile(scratch, 1100), 8);
    assert_eq!(fleet.object("latest/k.selector").await, Some(scratch.read("w/k.selector")));
    let remote = fleet.run("wisdom choose k --device G --size 1100 --json").exits(0).json();
    assert_eq!(remote, choose(scratch, "G", 1100));

    fleet.run("wisdom rollback 1").exits(0);
    fleet.run("pull -o w").exits(0);
    assert!(!scratch.path("w/k.selector").exists());
}
