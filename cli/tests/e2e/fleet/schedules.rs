//! Retuning, and the webhook.

use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use serde_json::{Value as Json, json};
use tunefleet_shared::trial::FailureKind;
use tunefleet_shared::wire::JobId;

use super::fake_worker::*;
use super::test_fleet::*;
use crate::ports::reserve_port;
use crate::support::*;

super::on_both![
    a_new_device_class_is_tuned_with_no_command_and_the_others_stay,
    a_changed_driver_and_age_make_only_their_studies_stale,
    cron_times_fire_once_and_never_pile_up,
    the_webhook_is_retried_until_it_takes_each_event,
];

fn add(fleet: &TestFleet, options: &[&str]) -> Ran {
    fleet.scratch.write("k.json", capture("k", 1, [8, 1]).to_string());
    fleet.command("schedule add n/1 k.json").args(options).output().unwrap().into()
}

async fn job_appears(fleet: &TestFleet, number: i64) -> JobId {
    eventually("a job", async || fleet.client.job(JobId(number)).await.ok()).await.job.id
}

async fn a_new_device_class_is_tuned_with_no_command_and_the_others_stay(storage: Storage) {
    let fleet = TestFleet::serving(storage, "--allow-replay").await;
    add(&fleet, &[]).exits(0);
    let (mut files, mut workers) = (Vec::new(), Vec::new());
    for (number, name) in [(1, "A"), (2, "B")] {
        fleet.scratch.recording(&format!("{name}/k.csv"), [8, 1], bowl((number, 0)));
        workers.push(fleet.work(&format!("--replay {name}={name}/k.csv")));
        assert_eq!(fleet.finished(job_appears(&fleet, number).await).await.studies.len(), 1);
        fleet.run("pull -o w").exits(0);
        files.push(fleet.scratch.read("w/k.wisdom"));
    }
    assert!(files[1].strip_prefix(&files[0]).unwrap().starts_with(r#"{"config":[2,0]"#), "{files:?}");
}

async fn a_changed_driver_and_age_make_only_their_studies_stale(storage: Storage) {
    let fleet = TestFleet::serving(storage, "").await;
    let (old, other) =
        (FakeWorker::join(&fleet, "1", "G", "1").await, FakeWorker::join(&fleet, "2", "H", "1").await);
    add(&fleet, &["--cron", "sometimes"]).exits(2).says("not a cron expression");
    add(&fleet, &["--time-zone", "Nowhere"]).exits(2).says("unknown time zone");
    add(&fleet, &["--max-age", "30d"]).exits(0);
    play(&fleet, job_appears(&fleet, 1).await, &[&old, &other], |_, _, a| sound(a)).await;
    fleet.run("schedule pause n/1").exits(0);
    let stale = || {
        let run = fleet.run("schedule run n/1 --dry-run --json").exits(0).json();
        let describe = |study: &Json| {
            format!("{} {} {}", study["device"]["name"], study["reason"], study["estimate_ms"])
                .replace('"', "")
        };
        run["stale"].as_array().unwrap().iter().map(describe).collect::<Vec<_>>()
    };
    assert!(stale().is_empty());
    fleet.client.leave(old.slot).await.unwrap();
    let new = FakeWorker::join(&fleet, "1", "G", "2").await;
    assert_eq!(stale(), ["G toolchain 8000.0"]);
    add(&fleet, &["--max-age", "1ms"]).exits(0);
    assert_eq!(stale(), ["G toolchain 8000.0", "H age 8000.0"]);
    assert_eq!(fleet.client.jobs().await.unwrap().len(), 1);

    fleet.run("schedule run n/1").exits(0).says("started job 2");
    let status = play(&fleet, JobId(2), &[&new, &other], |_, _, a| sound(a)).await;
    assert_eq!(
        status.studies.iter().map(|study| (study.tally.ok, study.tally.reused)).collect::<Vec<_>>(),
        [(8, 0); 2]
    );
    fleet.run("schedule remove n/1").exits(0);
    assert_eq!(fleet.run("schedule list --json").exits(0).json(), json!([]));
}

async fn cron_times_fire_once_and_never_pile_up(storage: Storage) {
    let mut fleet = TestFleet::serving(storage, "").await;
    let _second = matches!(storage, Storage::Services { .. }).then(|| fleet.serve(reserve_port(), ""));
    let device = FakeWorker::join(&fleet, "1", "G", "1").await;
    add(&fleet, &["--cron", "* * * * * *", "--time-zone", "Asia/Tokyo"]).exits(0);
    for round in 1..=2 {
        let job =
            eventually("a job", async || fleet.client.jobs().await.ok().filter(|jobs| jobs.len() >= round))
                .await[0]
                .id;
        // Several times pass, some of them with the coordinator down.
        fleet.coordinator = None;
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        fleet.start("").await;
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        assert_eq!(fleet.client.jobs().await.unwrap().len(), round);
        play(&fleet, job, &[&device], |_, _, a| sound(a)).await;
    }
}

async fn the_webhook_is_retried_until_it_takes_each_event(storage: Storage) {
    let calls = Arc::new(Mutex::new(Vec::<Json>::new()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, seen) = (listener.local_addr().unwrap(), calls.clone());
    let refuse_once = move |axum::Json(event): axum::Json<Json>| async move {
        let mut seen = seen.lock().unwrap();
        let status = if seen.contains(&event) { StatusCode::OK } else { StatusCode::BAD_GATEWAY };
        seen.push(event);
        status
    };
    tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(refuse_once)).await });
    let fleet = TestFleet::serving(storage, &format!("--webhook http://{address}/hush")).await;
    let device = FakeWorker::join(&fleet, "1", "G", "1").await;
    play(&fleet, fleet.submit("k", 8, ""), &[&device], |_, _, a| sound(a)).await;
    play(&fleet, fleet.submit("j", 8, ""), &[&device], |_, _, _| failed(FailureKind::Timeout)).await;
    let calls = eventually("four calls", async || {
        Some(calls.lock().unwrap().clone()).filter(|calls| calls.len() >= 4)
    })
    .await;
    let mut events: Vec<_> = calls.iter().map(|call| call["event"].as_str().unwrap()).collect();
    events.sort_unstable();
    assert_eq!(events, ["job_failed", "job_failed", "release", "release"]);
    assert!(!fleet.scratch.read("log").contains("hush"));
}
