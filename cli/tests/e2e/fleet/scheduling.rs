//! Who gets which shard, and what becomes of reports.

use tunefleet_shared::trial::{Millis, Stage};
use tunefleet_shared::wire::{JobState, Verdict};

use super::fake_worker::*;
use super::test_fleet::*;
use crate::support::*;

super::on_both![
    one_submission_gives_every_class_its_own_winner_at_each_size,
    repeated_and_late_requests_change_nothing,
    priorities_come_first_and_equal_jobs_take_turns,
    an_idle_device_runs_a_stragglers_shard_from_its_end,
    a_class_halfway_through_a_driver_upgrade_gets_one_record,
    a_job_says_why_it_waits_takes_in_late_workers_and_can_be_cancelled,
    the_published_winner_competes_in_the_next_finals,
];

async fn one_submission_gives_every_class_its_own_winner_at_each_size(storage: Storage) {
    let fleet = TestFleet::serving(storage, "--allow-replay").await;
    let mut workers = Vec::new();
    for (class, name) in [(1, "X"), (2, "Y"), (3, "Z")] {
        for (key, size) in [("k", 10), ("k", 20), ("j", 10)] {
            fleet.scratch.write(&format!("{key}{size}.json"), capture(key, size, [6, 7]).to_string());
            fleet.scratch.recording(
                &format!("{name}/{key}_{size}.csv"),
                [6, 7],
                bowl((class, i64::from(size) / 5)),
            );
        }
        let options =
            ["k_10", "k_20", "j_10"].map(|file| format!("--replay {name}={name}/{file}.csv")).join(" ");
        workers.extend([0, 1].map(|_| fleet.work(&format!("{options} --replay-delay 5ms"))));
    }
    fleet.devices_join(6).await;
    let status = fleet.run("submit k10.json k20.json j10.json --wait --json").exits(0).json();
    assert_eq!(
        (status["state"].as_str(), status["studies"].as_array().unwrap().len()),
        (Some("finished"), 9)
    );
    assert_eq!(
        fleet.winners("k").await,
        ["X 10 [1,2]", "X 20 [1,4]", "Y 10 [2,2]", "Y 20 [2,4]", "Z 10 [3,2]", "Z 20 [3,4]"]
    );
    assert_eq!(fleet.winners("j").await, ["X 10 [1,2]", "Y 10 [2,2]", "Z 10 [3,2]"]);
    fleet.run("results -o trials.csv").exits(0);
    assert_eq!(read_csv(fleet.scratch.path("trials.csv")).len(), 9 * 42);
    assert_eq!(fleet.run("devices --json").exits(0).json().as_array().unwrap().len(), 6);
}

async fn repeated_and_late_requests_change_nothing(storage: Storage) {
    let fleet = TestFleet::serving(storage, "").await;
    let one = FakeWorker::join(&fleet, "1", "G", "1").await;
    let job = fleet.submit("k", 20, "");
    assert_eq!(fleet.submit("k", 20, ""), job);
    // The first answer never arrives, so the device asks again, holding nothing.
    let (lost, again) = (one.lease().await, one.lease().await);
    assert_eq!(
        (again.lease.shard, again.lease.attempt, &again.configs),
        (lost.lease.shard, 2, &lost.configs)
    );
    let report = one.report(&again, 3, sound);
    for report in [&report, &report, &one.report(&lost, 2, |_| ok(99))] {
        fleet.client.report(report).await.unwrap();
    }
    let tally = fleet.client.job(job).await.unwrap().studies.remove(0).tally;
    assert_eq!((tally.ok, tally.spent_ms, tally.default), (3, Millis(3e3), Some(sound(0))));

    fleet.client.leave(one.slot).await.unwrap();
    let two = FakeWorker::join(&fleet, "2", "G", "1").await;
    assert_eq!(values(&two.lease().await), values(&lost)[3..]);
    let status = play(&fleet, job, &[&two], |_, _, a| sound(a)).await;
    assert_eq!(fleet.client.report(&report).await.unwrap().revoked, [report.lease]);
    assert_eq!(fleet.client.job(job).await.unwrap(), status);
    assert_eq!(fleet.client.trials(status.studies[0].id, 0).await.unwrap().len(), 20);
}

async fn priorities_come_first_and_equal_jobs_take_turns(storage: Storage) {
    let fleet = TestFleet::serving(storage, "").await;
    let device = FakeWorker::join(&fleet, "1", "G", "1").await;
    let jobs = [
        fleet.submit("large", 5000, ""),
        fleet.submit("small", 10, ""),
        fleet.submit("urgent", 30, "--priority 1"),
    ];
    let mut ended = Vec::new();
    while ended.len() < 2 {
        device.answer(&device.lease().await, sound).await;
        for job in jobs {
            let status = fleet.client.job(job).await.unwrap();
            assert!(!ended.is_empty() || job == jobs[2] || status.studies[0].tally.ok == 0);
            if status.studies[0].verdict.is_some() && !ended.contains(&job) {
                ended.push(job);
            }
        }
    }
    assert_eq!(ended, [jobs[2], jobs[1]]);
    assert!((1..50).contains(&fleet.client.job(jobs[0]).await.unwrap().studies[0].tally.ok));
    let later = fleet.submit("later", 10, "--priority -1");
    device.lease().await;
    assert_eq!(
        fleet.client.job(later).await.unwrap().waiting,
        ["the devices of the class G are busy with job 1"]
    );
}

async fn an_idle_device_runs_a_stragglers_shard_from_its_end(storage: Storage) {
    let fleet = TestFleet::serving(storage, "--lease 1h").await;
    let (slow, quick) =
        (FakeWorker::join(&fleet, "1", "G", "1").await, FakeWorker::join(&fleet, "2", "G", "1").await);
    let job = fleet.submit("k", 40, "");
    let first = quick.lease().await;
    let mut instant = quick.report(&first, usize::MAX, sound);
    instant.spent_ms = Millis(1.0);
    fleet.client.report(&instant).await.unwrap();
    let stuck = slow.lease().await;
    let reissued = loop {
        match quick.lease().await {
            shard if shard.lease.shard == stuck.lease.shard => break shard,
            shard => quick.answer(&shard, sound).await,
        }
    };
    assert_eq!(values(&reissued), Vec::from_iter(values(&stuck).into_iter().rev()));
    assert_eq!(slow.heartbeat(&[stuck.lease]).await.revoked, []);
    quick.answer(&reissued, sound).await;
    assert_eq!(slow.heartbeat(&[stuck.lease]).await.revoked, [stuck.lease]);
    assert_eq!(play(&fleet, job, &[&quick], |_, _, a| sound(a)).await.studies[0].tally.ok, 40);
}

async fn a_class_halfway_through_a_driver_upgrade_gets_one_record(storage: Storage) {
    let fleet = TestFleet::serving(storage, "").await;
    let old = FakeWorker::join(&fleet, "1", "G", "old").await;
    let job = fleet.submit("k", 20, "");
    old.answer(&old.lease().await, sound).await;
    let new = FakeWorker::join(&fleet, "2", "G", "new").await;
    fleet.client.leave(old.slot).await.unwrap();
    let status = play(&fleet, job, &[&new], |_, _, a| ok(10 + (a - 12).abs())).await;
    assert!(matches!(status.studies[0].verdict, Some(Verdict::Dropped(_))));
    assert_eq!(fleet.winners("k").await, ["G 1 [12,0]"]);
    fleet.run("status --watch").exits(0).says("under another toolchain");

    // With both drivers present, a problem is still measured only once.
    old.heartbeat(&[]).await;
    let status = play(&fleet, fleet.submit("j", 20, ""), &[&old, &new], |_, _, a| sound(a)).await;
    assert_eq!((status.studies.len(), fleet.winners("j").await.len()), (1, 1));
}

async fn a_job_says_why_it_waits_takes_in_late_workers_and_can_be_cancelled(storage: Storage) {
    let fleet = TestFleet::serving(storage, "").await;
    let other = FakeWorker::join(&fleet, "0", "RTX A1000", "1").await;
    let job = fleet.submit("k", 20, "--device a100 --device H100");
    assert!(fleet.run("status").exits(0).stdout.contains("waiting: no worker offers a device called `a100`"));
    let late = FakeWorker::join(&fleet, "1", "NVIDIA A100-SXM4", "1").await;
    let shard = late.lease().await;
    assert!(other.ask(&[]).await.is_none());
    fleet.client.leave(late.slot).await.unwrap();
    let waiting = fleet.client.job(job).await.unwrap().waiting;
    assert!(
        waiting[0].contains("`H100`") && waiting[1].contains("NVIDIA A100-SXM4 have gone"),
        "{waiting:?}"
    );

    fleet.run(&format!("cancel {job}")).exits(0);
    assert_eq!(late.heartbeat(&[shard.lease]).await.revoked, [shard.lease]);
    assert!(late.ask(&[]).await.is_none());
    assert_eq!(fleet.client.job(job).await.unwrap().job.state, JobState::Cancelled);
    fleet.run("status --watch").exits(1).says("cancelled");
    fleet.run("cancel 77").exits(2).says("job 77 was not found");
}

async fn the_published_winner_competes_in_the_next_finals(storage: Storage) {
    let fleet = TestFleet::serving(storage, "").await;
    let device = FakeWorker::join(&fleet, "1", "G", "1").await;
    play(&fleet, fleet.submit("k<", 20, ""), &[&device], |_, _, a| sound(a)).await;
    let only_the_default =
        |_: &str, stage, a| if stage == Stage::Screening && a != 0 { panic!("{a}") } else { sound(a) };
    play(&fleet, fleet.submit("k<", 20, "--max-evals 1 --remeasure"), &[&device], only_the_default).await;
    assert_eq!(fleet.winners("k_").await, ["G 1 [5,0]"]);
    fleet.scratch.write("clash.json", capture("k>", 1, [2, 2]).to_string());
    fleet.run("submit clash.json").exits(2).says("k_.wisdom: it holds the key `k<`");
}
