//! Searching, on simulated devices.

use serde_json::{Value as Json, json};

use crate::support::*;

/// Rough enough that only a few configurations are near the best, which is at 31, 7.
fn rugged(scale: f64) -> impl Fn(i64, i64) -> String {
    move |a, b| match (a, b) {
        (31, 7) => format!("ok,{scale}"),
        (..8, _) if a > 0 => "launch_error,".into(),
        _ => format!("ok,{}", scale * (2 + (a * 37 + b * 11 + a * b) % 23) as f64),
    }
}

fn tune(scratch: &Scratch, options: &str) -> (Json, Vec<String>) {
    let study = scratch.run(&format!("tune --json --results r.csv -f {options}")).exits(0).json()[0].clone();
    (study, read_csv(scratch.path("r.csv")).iter().map(|row| format!("{},{}", row["A"], row["B"])).collect())
}

#[test]
fn another_devices_trials_steer_the_search_and_are_never_results() {
    let scratch = Scratch::new();
    scratch.recording("k.csv", [40, 40], rugged(1.0));
    scratch.recording("other/k.csv", [40, 40], rugged(3.0));
    let cold = tune(&scratch, "--replay New=other/k.csv --max-evals 10 --state apart").1;
    scratch.run("tune --replay Old=k.csv -s exhaustive --results old.t4.json").exits(0);

    assert_eq!(tune(&scratch, "--replay New=other/k.csv --max-evals 10 --no-transfer").1, cold);
    for options in ["--remeasure", "--state third --prior old.t4.json"] {
        let (study, _) = tune(&scratch, &format!("--replay New=other/k.csv --max-evals 10 {options}"));
        assert_eq!(
            (&study["winner"]["config"], &study["winner"]["time_ms"], &study["trials"]),
            (&json!({"A": 31, "B": 7}), &json!(3.0), &json!(10)),
            "{options}"
        );
    }
    scratch.write("alien.csv", "X,time_ms\n1,1\n");
    scratch
        .run("tune --replay k.csv --prior alien.csv")
        .exits(2)
        .says("no configuration with an input's parameters");
}

#[test]
fn a_seed_gives_the_same_trials_every_time_and_the_record_is_tried_early() {
    let scratch = Scratch::new();
    scratch.recording("k.csv", [40, 40], rugged(1.0));
    for strategy in ["auto", "genetic", "annealing", "pso"] {
        let trials = |seed| {
            tune(&scratch, &format!("--replay k.csv --max-evals 60 --remeasure -s {strategy} --seed {seed}"))
                .1
        };
        assert_eq!(trials(1), trials(1), "{strategy}");
        assert_ne!(trials(1), trials(2), "{strategy}");
    }
    scratch.run("tune --replay k.csv -s exhaustive").exits(0);
    scratch.run("tune --replay k.csv --max-evals 5 --results r.csv").exits(0).says("saw 0.3% of the space");
    assert_eq!(read_csv(scratch.path("r.csv"))[1]["A"], "31");
}

#[test]
fn limits_end_a_search_and_it_says_how_far_it_got() {
    let scratch = Scratch::new();
    scratch.recording("k.csv", [40, 40], bowl((30, 9)));
    let study = |options: &str| tune(&scratch, &format!("--replay k.csv {options}")).0;
    assert_eq!(study("--fraction 0.01 --remeasure")["trials"], 16);
    for options in ["--target 1ms --remeasure", "--target 1ms", "--patience 40"] {
        let study = study(options);
        assert!(
            study["trials"].as_u64() < Some(200) && study["winner"]["time_ms"] == 1.0,
            "{options}: {study}"
        );
    }
    let patient = study("--target 1ms --max-evals 300 --until-all");
    assert!((300..340).contains(&patient["trials"].as_u64().unwrap()) && patient["still_improving"] == false);
    assert_eq!(study("-s exhaustive --max-evals 9")["still_improving"], true);
}

#[tokio::test]
async fn a_search_that_is_killed_and_resumed_repeats_no_trial() {
    use crate::fleet::test_fleet::{Storage, TestFleet, eventually};
    let mut fleet = TestFleet::serving(Storage::Embedded, "").await;
    fleet.scratch.write("k.json", capture("k", 1, [40, 40]).to_string());
    let worker = crate::fleet::fake_worker::FakeWorker::join(&fleet, "GPU-1", "Card", "1").await;
    fleet.run("submit k.json --max-evals 90").exits(0);
    let mut asked = Vec::new();
    while asked.len() < 90 {
        let shard = eventually("a shard", async || worker.ask(&[]).await).await;
        worker.answer(&shard, crate::fleet::fake_worker::sound).await;
        asked.extend(shard.configs);
        if shard.lease.shard.0 % 7 == 0 {
            fleet.coordinator = None;
            fleet.start("").await;
        }
    }
    assert_eq!(std::collections::HashSet::<_>::from_iter(&asked).len(), 90);
}

#[test]
#[ignore = "needs Python with kernel-tuner"]
fn kernel_tuner_simulates_from_our_cache_file() {
    let scratch = Scratch::new();
    scratch.recording("k_64.csv", [9, 3], rugged(1.0));
    scratch.run("tune --replay k_64.csv --results k.cache.json").exits(0);
    let script = "import kernel_tuner
results, _ = kernel_tuner.tune_kernel('k', '__global__ void k() {}', 64, [], {'A': list(range(9)), 'B': [0, 1, 2]},
                                      cache='k.cache.json', simulation_mode=True, quiet=True)
print(len(results), sorted(result['time'] for result in results if '__error__' not in result))";
    let ran = Ran::from(
        std::process::Command::new("python3")
            .args(["-c", script])
            .current_dir(scratch.path(""))
            .output()
            .unwrap(),
    );
    assert_eq!(ran.exits(0).stdout.trim(), "27 [2.0, 13.0, 14.0, 18.0, 22.0, 24.0]");
    assert_eq!(
        scratch.run("tune --replay k.cache.json --json -o again").exits(0).json()[0]["statuses"],
        json!({"ok": 6, "launch_error": 21})
    );
}
