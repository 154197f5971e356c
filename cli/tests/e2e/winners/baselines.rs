//! What the application runs today is measured, and stays unless it is beaten.

use serde_json::json;
use tunefleet_shared::trial::Stage;

use super::{timed_problem, tune};
use crate::fleet::fake_worker::{FakeWorker, ok, play, values};
use crate::fleet::test_fleet::{Storage, TestFleet};
use crate::support::*;

const NEEDLE: &str = "float k(int* out) { out[0] = 1; return A == 737 ? 1 : A == 0 ? 4 : 2; }";

/// A file with a record of another device for each size and value of `A`.
fn shipped(records: &[(u32, i64)]) -> String {
    let header = json!({"version": "1.0", "objective": "time", "tunable_parameters": ["A"], "key": "p"});
    let line = |(size, a): &(u32, i64)| {
        let record = json!({"config": [a], "problem_size": [size, 1, 1], "time": 1.0, "environment": {"device_name": "Older"}});
        format!("{record}\n")
    };
    format!("{header}\n{}", records.iter().map(line).collect::<String>())
}

fn haystack() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("p.toml", timed_problem("'range(2500)'"));
    scratch.write("k.c", NEEDLE);
    scratch
}

#[test]
fn the_record_of_another_device_stays_unless_it_is_beaten() {
    let scratch = haystack();
    scratch.write("p.wisdom", shipped(&[(1, 737)]));
    let ran = scratch
        .run("tune p.toml --json --max-evals 3")
        .exits(0)
        .says("so that stays")
        .says("so small a part");
    let study = &ran.json()[0];
    assert_eq!(study["winner"]["config"], json!({"A": 737}));
    assert_eq!((&study["speedup"], &study["speedup_over_incumbent"]), (&json!(4.0), &json!(1.0)));
}

#[test]
fn the_other_records_of_the_file_and_of_a_prior_are_tried_early() {
    let scratch = haystack();
    scratch.write("own/p.wisdom", shipped(&[(1, 5), (900, 737)]));
    let study = tune(&scratch, "--max-evals 4 -o own");
    assert_eq!(
        (&study["winner"]["config"]["A"], &study["speedup_over_incumbent"]),
        (&json!(737), &json!(2.0))
    );
    scratch.write("other.wisdom", shipped(&[(900, 737)]));
    assert_eq!(
        tune(&scratch, "--max-evals 4 --prior other.wisdom --state fresh")["winner"]["config"]["A"],
        737
    );
}

#[test]
fn an_unverified_winner_replaces_a_verified_record_only_if_forced() {
    let scratch = Scratch::new();
    scratch.write("p.toml", timed_problem("[0, 1]"));
    scratch.write("k.c", "float k(int* out) { out[0] = 1 + A; return 2 - A; }");
    tune(&scratch, "");
    scratch.run("tune p.toml --no-verify").exits(0).says("has a verified record");
    assert_eq!(scratch.records("p.wisdom")[0]["config"], json!([0]));
    tune(&scratch, "--no-verify --force");
    assert_eq!(scratch.records("p.wisdom")[0]["config"], json!([1]));
}

#[tokio::test]
async fn finals_are_run_again_if_another_job_has_published_since_they_began() {
    let fleet = TestFleet::serving(Storage::Embedded, "").await;
    let time = |a: i64| ok(1 + (a - 15).abs());
    let late = FakeWorker::join(&fleet, "late", "G", "1").await;
    let small = fleet.submit("k", 20, "--max-evals 3");
    let finals = loop {
        match late.lease().await {
            shard if shard.stage == Stage::Finals => break shard,
            shard => late.answer(&shard, time).await,
        }
    };
    let other = FakeWorker::join(&fleet, "other", "G", "1").await;
    play(&fleet, fleet.submit("k", 20, ""), &[&other], |_, _, a| time(a)).await;
    late.answer(&finals, time).await;
    let rematch = late.lease().await;
    assert!(values(&rematch).contains(&15));
    late.answer(&rematch, time).await;
    fleet.finished(small).await;
    assert_eq!(fleet.winners("k").await, ["G 1 [15,0]"]);
}
