//! Winners under noise, on unequal cards, and under other objectives.

use serde_json::json;
use tunefleet_shared::device::Reach;
use tunefleet_shared::trial::{Millis, Outcome, Stage, Timing};
use tunefleet_shared::wire::JobState;

use super::fake_worker::*;
use super::test_fleet::*;
use crate::support::*;

#[tokio::test]
async fn a_slow_card_cannot_hide_the_best_configuration() {
    let fleet = TestFleet::serving(Storage::Embedded, "").await;
    let cards = [
        FakeWorker::join(&fleet, "slow", "Card", "1").await,
        FakeWorker::join(&fleet, "fast", "Card", "1").await,
    ];
    let job = fleet.submit("k", 200, "");
    // The slow card leases first, and so gets the best, 5. There it is slower than anything on the fast card.
    let status = eventually("the job", async || {
        for (card, factor) in cards.iter().zip([2.0, 1.0]) {
            let Some(shard) = card.ask(&[]).await else { continue };
            assert_eq!(shard.brief.yardstick.as_ref().unwrap().0[0], 0.into());
            let outcome = |a: i64| {
                let samples_ms = vec![Millis(factor * (100 + (a - 5).abs() / 4 + i64::from(a != 5)) as f64)];
                Outcome::Ok(Timing {
                    samples_ms,
                    yardstick_ms: Some(Millis(factor * 102.0)),
                    ..Timing::default()
                })
            };
            card.answer(&shard, outcome).await;
        }
        Some(fleet.client.job(job).await.unwrap()).filter(|status| status.job.state == JobState::Finished)
    })
    .await;
    assert_eq!(status.studies[0].finals().unwrap().winner.config.0[0], 5.into());
}

#[tokio::test]
async fn energy_is_an_objective_with_its_own_wisdom_and_a_front() {
    let fleet = TestFleet::serving(Storage::Embedded, "").await;
    let (old, mut new) = (
        FakeWorker::join(&fleet, "old", "Card", "1").await,
        FakeWorker::join(&fleet, "unused", "Other", "1").await,
    );
    fleet.client.leave(new.slot).await.unwrap();
    (new.device.uuid, new.device.class, new.device.reach) =
        ("new".into(), old.device.class.clone(), Reach::Kernels);
    new.heartbeat(&[]).await;
    let job = fleet.submit("k", 40, "--minimize energy");
    assert_eq!(old.ask(&[]).await, None);
    let outcome = |_: &str, stage, a: i64| {
        let (samples_ms, energy_j) = (vec![Millis(1.0 + a as f64)], vec![1.0 + (a - 30).abs() as f64]);
        let disturbed = (a == 1 && stage == Stage::Screening).then(|| "hot".into());
        Outcome::Ok(Timing { samples_ms, energy_j, disturbed, ..Timing::default() })
    };
    let study = &play(&fleet, job, &[&new], outcome).await.studies[0];
    assert_eq!((study.tally.front.len(), study.tally.disturbed), (31, 1));
    assert_eq!(fleet.winners("k").await, ["Card 1 [30,0]"]);
    assert!(fleet.object("latest/k.wisdom").await.unwrap().contains(r#""objective":"energy""#));
    fleet.run("submit job.json").exits(2).says("its objective is `energy`");

    let again = fleet.submit("k", 40, "--minimize energy");
    assert_eq!(play(&fleet, again, &[&new], outcome).await.studies[0].tally.reused, 39);
}

#[test]
fn a_metric_can_be_the_objective() {
    let scratch = Scratch::new();
    scratch.write(
        "k.c",
        "float k(int* in, int* out) { for (int i = 0; i < 64; i++) out[i] = 2 * in[i]; return 1 + A * A; }",
    );
    let text = crate::host::problem("[0, 1, 2]", "[metrics]\nrate = 'A / time'");
    scratch.write("p.toml", text.replace("[kernel]", "[kernel]\nreturns_time = true"));
    scratch.run("tune p.toml --maximize rate --timings").exits(0).says("waiting for the compiler");
    let record = &scratch.records("p.wisdom")[0];
    assert_eq!((&record["config"], &record["-rate"]), (&json!([1]), &json!(-0.5)));
    scratch.run("tune p.toml --maximize rates").exits(2).says("did you mean `rate`?");
    scratch.run("tune p.toml --energy -o other").exits(2).says("only with CUDA");
}

#[tokio::test]
#[ignore = "needs NVRTC"]
async fn a_fleet_compiles_once_and_a_change_or_damage_compiles_anew() {
    let fleet = TestFleet::serving(Storage::Embedded, "").await;
    let mut capture = capture("k", 1, [3, 1]);
    capture["kernel"]["source"] = json!("#include \"own.h\"\n#include <toolkit.h>\n__global__ void k() {}");
    fleet.scratch.write("k.json", capture.to_string());
    fleet.scratch.write("own.h", "// one");
    // A toolkit of the test's own, whose files it can change.
    fleet.scratch.write("cuda/include/cuda_fp16.h", "");
    fleet.scratch.write("cuda/include/toolkit.h", "// one");
    std::fs::create_dir(fleet.scratch.path("cuda/lib")).unwrap();
    for file in std::fs::read_dir(located("CUDA_HOME", "").join("lib")).unwrap().flatten() {
        let name = file.file_name().into_string().unwrap();
        if name.starts_with("libnvrtc") && !name.contains(".alt") && name.contains(".so.") {
            std::fs::copy(file.path(), fleet.scratch.path(&format!("cuda/lib/{name}"))).unwrap();
        }
    }
    let compiles = |options: &str, counts: &str| {
        let mut command = fleet.command(&format!("check k.json --compile-all --cache-in {options}"));
        Ran::from(command.env("CUDA_HOME", fleet.scratch.path("cuda")).output().unwrap())
            .exits(0)
            .says(counts);
    };
    compiles("a --share", "3 compiled and 0 cached");
    compiles("b --share", "0 compiled and 3 cached");
    let entry = std::fs::read_dir(fleet.scratch.path("b/binaries")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&entry).unwrap();
    bytes[900] ^= 1;
    std::fs::write(&entry, bytes).unwrap();
    compiles("b", "1 compiled and 2 cached");
    compiles("b", "0 compiled and 3 cached");

    let library =
        std::fs::read_dir(fleet.scratch.path("cuda/lib")).unwrap().flatten().map(|file| file.path());
    let library = library.filter(|path| path.to_str().unwrap().contains("libnvrtc.so")).max().unwrap();
    capture["kernel"]["compile_flags"] = json!(["--use_fast_math"]);
    let changes: [&dyn Fn(); 4] = [
        &|| fleet.scratch.write("own.h", "// two"),
        &|| fleet.scratch.write("cuda/include/toolkit.h", "// two"),
        &|| fleet.scratch.write("k.json", capture.to_string()),
        &|| {
            std::io::Write::write_all(
                &mut std::fs::File::options().append(true).open(&library).unwrap(),
                b"a patch",
            )
            .unwrap()
        },
    ];
    for change in changes {
        change();
        compiles("b --share", "3 compiled and 0 cached");
    }
    fleet.scratch.write("own.h", "// three");
    compiles("b --compile-cache-size 0", "3 compiled");
    assert_eq!(std::fs::read_dir(fleet.scratch.path("b/binaries")).unwrap().count(), 0);
}
