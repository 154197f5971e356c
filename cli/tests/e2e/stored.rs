//! State folders that earlier formats left behind. Each stays here, unchanged, for good.

use std::process::Command;

use serde_json::json;

use crate::fleet::test_fleet::{Storage, TestFleet};
use crate::support::*;

fn copy(format: u32, scratch: &Scratch) {
    let original = checkout(&format!("cli/tests/stored/format-{format}/."));
    assert!(Command::new("cp").arg("-R").arg(original).arg(scratch.path("")).status().unwrap().success());
}

#[tokio::test]
async fn a_coordinators_folder_of_format_1_keeps_its_tokens_schedules_and_releases() {
    let mut fleet = TestFleet::new(Storage::Embedded);
    copy(1, &fleet.scratch);
    fleet.start("--state fleet --store fleet/store").await;
    assert_eq!(fleet.run("token list --json").exits(0).json()[1]["role"], "work");
    assert_eq!(fleet.run("schedule list --json").exits(0).json()[0]["schedule"]["cron"], "0 3 * * SUN");
    assert_eq!(fleet.run("status --json").exits(0).json()["studies"][0]["wisdom"], "latest/k.wisdom");
    for (folder, origin) in [("a", ""), ("b", "--store fleet/store")] {
        fleet.run(&format!("pull --release 1 -o {folder} {origin}")).exits(0);
        assert_eq!(fleet.scratch.records(&format!("{folder}/k.wisdom"))[0]["config"], json!([1, 0]));
    }
}

#[test]
fn a_state_folder_of_format_1_opens_whole_and_its_trials_are_reused() {
    let scratch = Scratch::new();
    copy(1, &scratch);
    let study = &scratch.run("results --state state --json -o r.csv").exits(0).json()[0];
    assert_eq!(
        (&study["winner"]["config"], &study["statuses"]),
        (&json!({"A": 1, "B": 0}), &json!({"crashed": 1, "ok": 3}))
    );
    assert_eq!(read_csv(scratch.path("r.csv")).len(), 4);
    assert_eq!(
        scratch.run("tune k.json --replay k.csv --state state --json").exits(0).json()[0]["reused"],
        4
    );
}

/// Formats 3, 5 and 6 were never released.
#[test]
fn later_state_folders_keep_their_objective_and_their_trials_and_give_a_report() {
    for format in [2, 4, 7] {
        let scratch = Scratch::new();
        copy(format, &scratch);
        let study = &scratch.run("results --state state --json").exits(0).json()[0];
        assert_eq!((&study["winner"]["config"], &study["trials"]), (&json!({"A": 0, "B": 0}), &json!(4)));
        scratch.run("report --state state -o r.html").exits(0);
        assert!(scratch.read("r.html").contains("2.000 weighted from evaluation 1 of 4"));
        let again = scratch.run("tune k.toml --replay k.csv --minimize weighted --state state --json");
        assert_eq!(again.exits(0).json()[0]["reused"], 4);
    }
}
