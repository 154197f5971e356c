//! A crash or a wrong output is never forgotten, and a machine's fault is never a result.

use serde_json::json;
use tunefleet_shared::trial::{FailureKind, Stage, Trial};
use tunefleet_shared::wire::{JobId, Report};

use super::{timed_problem, tune};
use crate::fleet::fake_worker::{FakeWorker, failed, ok, play, values};
use crate::fleet::test_fleet::{Storage, TestFleet};
use crate::support::*;

/// `A=1` is the fastest, and does `mishap` in its call of this number, counted over all runs.
fn with_mishap(call: u32, mishap: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("p.toml", timed_problem("[0, 1, 2]"));
    scratch.write(
        "k.c",
        format!(
            "#include <signal.h>\n#include <stdio.h>\n
            float k(int* out) {{
                out[0] = 1;
                if (A != 1) return 2 + A;
                FILE* calls = fopen(\"calls\", \"a\");
                fputc('x', calls);
                long call = ftell(calls);
                fclose(calls);
                if (call == {call}) {{ {mishap}; }}
                return 1;
            }}"
        ),
    );
    scratch
}

#[test]
fn one_mishap_at_any_stage_bars_a_configuration_in_this_run_and_in_later_ones() {
    // Screening takes seven calls, so the eighth is the first of the finals.
    let crash = "*(volatile int*)0 = 1";
    for (call, mishap, kind) in
        [(1, crash, "crashed"), (15, crash, "crashed"), (8, "out[0] = 7", "wrong_output")]
    {
        let scratch = with_mishap(call, mishap);
        for options in ["", "", "--remeasure", "--iterations 3 -o elsewhere"] {
            let study = tune(&scratch, options);
            assert_eq!(study["winner"]["config"]["A"], 0, "call {call} {options}");
            assert_eq!(study["statuses"], json!({kind: 1, "ok": 2}), "call {call} {options}");
        }
    }
}

#[test]
fn a_kill_from_outside_is_no_crash() {
    for call in [3, 15] {
        let study = tune(&with_mishap(call, "raise(SIGKILL)"), "");
        assert_eq!((&study["winner"]["config"]["A"], &study["statuses"]), (&json!(1), &json!({"ok": 3})));
    }
}

#[test]
fn what_the_machine_lacks_is_reported_and_is_no_trial() {
    let scratch = Scratch::new();
    scratch.write("p.toml", timed_problem("[0, 1]"));
    scratch.write(
        "k.c",
        "#if A\n#include <not_installed.h>\n#endif\nfloat k(int* out) { out[0] = 1; return 2 - A; }",
    );
    let study = &scratch.run("tune p.toml --json").exits(0).says("not_installed.h").json()[0];
    assert_eq!((&study["trials"], &study["skipped"]), (&json!(1), &json!(1)));
    scratch.write("p.toml", timed_problem("[0, 1]") + "compiler = 'no-such-compiler'");
    scratch.run("tune p.toml -o w").exits(1).says("could be built: `no-such-compiler` is not installed");
}

#[tokio::test]
async fn a_failure_counts_when_a_second_device_reports_it_and_when_it_answers_no_question() {
    let fleet = TestFleet::serving(Storage::Embedded, "").await;
    let worker = FakeWorker::join(&fleet, "first", "G", "1").await;
    let job = fleet.submit("k", 4, "");
    let time = |a: i64| ok(9 - a);
    let mut shards = Vec::new();
    let finals = loop {
        match worker.lease().await {
            shard if shard.stage == Stage::Finals => break shard,
            shard => {
                worker.answer(&shard, time).await;
                shards.push(shard);
            }
        }
    };
    let shard = shards.iter().find(|shard| values(shard).contains(&3)).unwrap();
    let duplicate =
        worker.report(shard, usize::MAX, |a| if a == 3 { failed(FailureKind::WrongOutput) } else { time(a) });
    fleet.client.report(&Report { device: "second".into(), ..duplicate }).await.unwrap();
    let config = finals.configs[values(&finals).iter().position(|&a| a == 2).unwrap()].clone();
    let evidence = vec![Trial { config, outcome: failed(FailureKind::Crashed) }];
    fleet.client.report(&Report { evidence, ..Report::empty("second", shard.lease) }).await.unwrap();
    worker.answer(&finals, time).await;
    play(&fleet, job, &[&worker], |_, _, a| time(a)).await;
    assert_eq!(fleet.winners("k").await, ["G 1 [1,0]"]);
}

#[tokio::test]
async fn a_failure_and_a_restart_leave_the_priors_in_force() {
    let mut fleet = TestFleet::serving(Storage::Embedded, "").await;
    let time = |a: i64| if a == 731 { 1 } else { 2 + a * a % 23 };
    fleet.scratch.recording("prior.csv", [1000, 1], |a, _| format!("ok,{}", time(a)));
    fleet.scratch.write("k.json", capture("k", 1, [1000, 1]).to_string());
    let worker = FakeWorker::join(&fleet, "only", "G", "1").await;
    let job =
        fleet.run("submit k.json --max-evals 20 --prior prior.csv").exits(0).stdout.trim().parse().unwrap();
    let outcome = |a: i64| if a == 0 { failed(FailureKind::LaunchError) } else { ok(time(a)) };
    worker.answer(&worker.lease().await, outcome).await;
    fleet.start("").await;
    play(&fleet, JobId(job), &[&worker], |_, _, a| outcome(a)).await;
    assert_eq!(fleet.winners("k").await, ["G 1 [731,0]"]);
}
