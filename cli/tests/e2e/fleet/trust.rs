//! Telling a bad configuration from a bad machine.

use std::collections::BTreeMap;

use tunefleet_shared::trial::FailureKind::*;
use tunefleet_shared::trial::Stage;
use tunefleet_shared::wire::{JobState, Report};

use super::fake_worker::*;
use super::test_fleet::*;

super::on_both![
    a_bad_machine_is_quarantined_and_its_failures_are_run_again,
    bad_and_racy_configurations_cost_no_device_its_place,
    finals_that_fail_on_one_device_are_repeated_on_another,
    racy_finalists_do_not_discredit_a_device_that_has_run_only_the_finals,
    a_device_that_gives_shards_up_does_not_end_the_study_for_its_peers,
    a_configuration_that_takes_workers_down_is_set_aside,
];

async fn pair(storage: Storage) -> (TestFleet, FakeWorker, FakeWorker) {
    let fleet = TestFleet::serving(storage, "").await;
    let (one, two) =
        (FakeWorker::join(&fleet, "one", "G", "1").await, FakeWorker::join(&fleet, "two", "G", "1").await);
    (fleet, one, two)
}

async fn quarantined(fleet: &TestFleet) -> Vec<String> {
    let all = fleet.client.devices().await.unwrap().into_iter();
    all.filter(|known| known.quarantine.is_some()).map(|known| known.device.uuid).collect()
}

async fn a_bad_machine_is_quarantined_and_its_failures_are_run_again(storage: Storage) {
    // It fails everything, or only two in three.
    for spared in [None, Some(0)] {
        let (fleet, bad, good) = pair(storage).await;
        let outcome = |uuid: &str, _, a: i64| {
            if uuid == "one" && Some(a % 3) != spared { failed(WrongOutput) } else { sound(a) }
        };
        let status = play(&fleet, fleet.submit("k", 100, ""), &[&bad, &good], outcome).await;
        assert_eq!((status.studies[0].tally.ok, status.studies[0].tally.trials()), (100, 100));
        assert_eq!(
            (fleet.winners("k").await, quarantined(&fleet).await),
            (vec!["G 1 [5,0]".into()], vec!["one".into()])
        );

        fleet.client.leave(good.slot).await.unwrap();
        fleet.submit("j", 10, "");
        assert!(bad.ask(&[]).await.is_none());
        assert!(bad.heartbeat(&[]).await.quarantine.unwrap().contains("wrong_output"));
        fleet.run("devices --release one").exits(0);
        bad.lease().await;
    }
}

async fn bad_and_racy_configurations_cost_no_device_its_place(storage: Storage) {
    let (fleet, one, two) = pair(storage).await;
    let outcome = |uuid: &str, _, a| match (uuid, a) {
        (_, 20..) => failed(CompileError),
        ("one", 5) => failed(WrongOutput),
        ("one", 4) => failed(Timeout),
        (_, 6) => ok(3),
        _ => sound(a),
    };
    let status = play(&fleet, fleet.submit("k", 60, ""), &[&one, &two], outcome).await;
    // The time-out did not come back. The wrong output stands although it did not either.
    assert_eq!(status.studies[0].tally.failed, BTreeMap::from([(CompileError, 40), (WrongOutput, 1)]));
    assert_eq!((fleet.winners("k").await, quarantined(&fleet).await), (vec!["G 1 [4,0]".into()], vec![]));
}

async fn finals_that_fail_on_one_device_are_repeated_on_another(storage: Storage) {
    let (fleet, bad, good) = pair(storage).await;
    let job = fleet.submit("k", 20, "");
    let finals = loop {
        match bad.lease().await {
            shard if shard.stage == Stage::Finals => break shard,
            shard => bad.answer(&shard, sound).await,
        }
    };
    bad.answer(&finals, |_| failed(Crashed)).await;
    assert!(bad.ask(&[]).await.is_none());
    play(&fleet, job, &[&good], |_, _, a| sound(a)).await;
    assert_eq!(
        (fleet.winners("k").await, quarantined(&fleet).await),
        (vec!["G 1 [5,0]".into()], vec!["one".into()])
    );
}

async fn racy_finalists_do_not_discredit_a_device_that_has_run_only_the_finals(storage: Storage) {
    let fleet = TestFleet::serving(storage, "").await;
    let screener = FakeWorker::join(&fleet, "one", "G", "1").await;
    let job = fleet.submit("k", 20, "");
    loop {
        match screener.lease().await {
            shard if shard.stage == Stage::Finals => break,
            shard => screener.answer(&shard, |a| ok(if a < 6 { 1 } else { 9 })).await,
        }
    }
    fleet.client.leave(screener.slot).await.unwrap();
    let witness = FakeWorker::join(&fleet, "two", "G", "1").await;
    let peer = FakeWorker::join(&fleet, "three", "G", "1").await;
    let finals = witness.lease().await;
    witness.answer(&finals, |a| if (1..=4).contains(&a) { failed(WrongOutput) } else { ok(30 - a) }).await;
    play(&fleet, job, &[&peer], |_, _, a| ok(if a == 0 { 9 } else { a })).await;
    assert_eq!((fleet.winners("k").await, quarantined(&fleet).await), (vec!["G 1 [5,0]".into()], vec![]));
}

async fn a_device_that_gives_shards_up_does_not_end_the_study_for_its_peers(storage: Storage) {
    let (fleet, bad, good) = pair(storage).await;
    let give_up = async |worker: &FakeWorker| {
        while let Some(shard) = worker.ask(&[]).await {
            let report = Report { fault: Some("out of memory".into()), ..worker.report(&shard, 0, sound) };
            fleet.client.report(&report).await.unwrap();
        }
    };
    let job = fleet.submit("k", 20, "");
    give_up(&bad).await;
    play(&fleet, job, &[&good], |_, _, a| sound(a)).await;
    assert_eq!((fleet.winners("k").await.len(), quarantined(&fleet).await), (1, vec!["one".into()]));

    // What no device can run is the problem's fault.
    fleet.submit("j", 20, "");
    give_up(&good).await;
    fleet.run("status --watch").exits(1).says("no device of the class can run it: out of memory");
    assert_eq!(quarantined(&fleet).await, ["one"]);
}

async fn a_configuration_that_takes_workers_down_is_set_aside(storage: Storage) {
    let fleet = TestFleet::serving(storage, "--lease 1").await;
    let job = fleet.submit("k", 8, "");
    let (mut device, mut deaths) = (FakeWorker::join(&fleet, "1", "G", "1").await, 0);
    let status = eventually("the job", async || {
        match device.ask(&[]).await {
            Some(shard) if values(&shard).contains(&5) => {
                assert_eq!(shard.alone, deaths >= 2);
                (device, deaths) = (FakeWorker::join(&fleet, "1", "G", "1").await, deaths + 1);
            }
            Some(shard) => device.answer(&shard, |a| ok(9 - a)).await,
            None => {}
        }
        Some(fleet.client.job(job).await.unwrap()).filter(|status| status.job.state == JobState::Finished)
    })
    .await;
    let tally = &status.studies[0].tally;
    assert_eq!((deaths, tally.ok, &tally.failed), (5, 7, &BTreeMap::from([(Crashed, 1)])));
    assert_eq!(fleet.winners("k").await, ["G 1 [7,0]"]);
}

#[tokio::test]
async fn only_a_worker_that_allows_host_code_gets_any() {
    let fleet = TestFleet::serving(Storage::Embedded, "").await;
    fleet.scratch.write("k.c", crate::host::DOUBLING);
    fleet.scratch.write("p.toml", crate::host::problem("[0, 1]", ""));
    let generated = "language = 'cuda'\nblock = 1\ngenerator = 'true'";
    fleet.scratch.write("g.toml", crate::host::problem("[0]", "").replace("source = 'k.c'", generated));
    let gpu = FakeWorker::join(&fleet, "GPU-1", "Card", "1").await;
    for file in ["g.toml", "p.toml"] {
        fleet.run(&format!("submit {file}")).exits(0);
        assert!(fleet.run("status").exits(0).stdout.contains("tunefleet work --allow-host-code"));
    }
    assert_eq!(gpu.ask(&[]).await, None);
    fleet.run("work --device host-").exits(2).says("needs --allow-host-code");

    let _worker = fleet.work("--allow-host-code --device host-");
    let status = fleet.finished(tunefleet_shared::wire::JobId(2)).await;
    assert_eq!((status.studies.len(), status.studies[0].tally.ok), (1, 1));
    assert!(fleet.winners("p").await[0].ends_with(" 64 [0]"));
}
