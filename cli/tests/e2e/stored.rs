//! State folders that earlier formats left behind. Each stays here, unchanged, for good.

use std::process::Command;

use serde_json::json;

use crate::support::*;

#[test]
fn a_state_folder_of_format_1_opens_whole_and_its_trials_are_reused() {
    let scratch = Scratch::new();
    let original = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/format-1/.");
    assert!(Command::new("cp").args(["-R", original]).arg(scratch.path("")).status().unwrap().success());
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
