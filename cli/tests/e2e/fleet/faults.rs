//! A fleet of real processes under a seeded rain of faults.
//!
//! `TUNEFLEET_TEST_FAULTS` sets how many, and `TUNEFLEET_TEST_SEED` which.

use std::collections::{BTreeMap, HashSet};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use tokio::time::sleep;
use tunefleet_client::persist;
use tunefleet_shared::wire::{JobId, JobState};

use super::proxy::{self, Ledger, Trick, stamp_of};
use super::test_fleet::*;
use crate::ports::reserve_port;
use crate::support::*;

const SERVE: &str = "--allow-replay --lease 1";
const FREEZE: Duration = Duration::from_secs(3);
/// Each with the place of its wisdom in the store.
const CHANNELS: [(&str, &str); 2] =
    [("default", "latest/k.wisdom"), ("branch", "channels/branch/latest/k.wisdom")];
const CLASSES: [&str; 3] = ["X", "Y", "Z"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillWorker,
    FreezeWorker,
    KillCoordinator,
    DropRequest,
    DropAnswer,
    RepeatRequest,
    RestartDatabase,
    RestartStore,
}

/// A PostgreSQL and an S3 server of this test's own.
struct Services {
    folder: tempfile::TempDir,
    ports: [u16; 2],
}

impl Services {
    fn control(&self, action: &str, which: usize) {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/service"));
        command
            .args([action, ["postgres", "s3"][which]])
            .arg(self.folder.path())
            .arg(self.ports[which].to_string());
        assert!(command.status().unwrap().success() || std::thread::panicking(), "{command:?}");
    }

    fn restart(&self, which: usize) {
        ["stop", "start"].into_iter().for_each(|action| self.control(action, which));
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        (0..2).for_each(|which| self.control("stop", which));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and MinIO installed"]
async fn no_acknowledged_trial_is_lost_or_counted_twice() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let (wanted, mut random) =
        (setting("TUNEFLEET_TEST_FAULTS", 40), ChaCha8Rng::seed_from_u64(setting("TUNEFLEET_TEST_SEED", 1)));
    let services = Services { folder: tempfile::tempdir().unwrap(), ports: [reserve_port(), reserve_port()] };
    (0..2).for_each(|which| services.control("start", which));
    let fleet = TestFleet::new(Storage::Services { postgres: services.ports[0], s3: services.ports[1] });

    // One configuration in 50 fails on every device, and all times differ.
    let widths = [30, 20];
    for class in CLASSES {
        let rows: Vec<_> = (0..600)
            .map(|_| {
                if random.random_ratio(1, 50) {
                    "crashed,".into()
                } else {
                    format!("ok,{}", random.random_range(1.0..9.0))
                }
            })
            .collect();
        fleet
            .scratch
            .recording(&format!("{class}/k.csv"), widths, |a, b| rows[(a * 20 + b) as usize].clone());
    }
    fleet.scratch.write("k.json", capture("k", 1, widths).to_string());
    fleet
        .run("tune k.json -s exhaustive --replay X=X/k.csv --replay Y=Y/k.csv --replay Z=Z/k.csv -o calm")
        .exits(0);
    let describe = |r: &serde_json::Value| {
        format!("{} 1 {}", r["environment"]["device_name"].as_str().unwrap(), r["config"])
    };
    let mut undisturbed: Vec<_> = fleet.scratch.records("calm/k.wisdom").iter().map(describe).collect();
    undisturbed.sort();

    let (ports, ledger) = ([fleet.port, reserve_port()], Arc::new(Mutex::new(Ledger::default())));
    let through = proxy::start(ports, ledger.clone()).await;
    let work = |n: usize| {
        fleet.work(&format!("--server {through} --replay {0}={0}/k.csv --replay-delay 20ms", CLASSES[n % 3]))
    };
    let mut coordinators = ports.map(|port| fleet.serve(port, SERVE));
    let mut workers: Vec<_> = (0..6).map(|n| (work(n), None::<Instant>)).collect();
    let mut done = BTreeMap::<Fault, u64>::new();

    // Each channel has a job at a time, until enough faults have struck jobs that were running.
    let mut jobs = 0;
    let mut audited = 0;
    while done.values().sum::<u64>() < wanted {
        let mut running = Vec::new();
        for (channel, _) in CHANNELS {
            // The time-out tells the proxy which job a shard is of.
            jobs += 1;
            let devices = "--device X --device Y --device Z";
            let submit = &format!(
                "submit k.json -s random --remeasure {devices} --timeout {jobs} --channel {channel}"
            );
            let job =
                eventually("a submission", async || fleet.run(submit).stdout.trim().parse().ok().map(JobId))
                    .await;
            running.push((jobs, job));
        }
        let finished = eventually("the jobs", async || {
            sleep(Duration::from_millis(random.random_range(50..500))).await;
            for (coordinator, port) in coordinators.iter_mut().zip(ports) {
                if coordinator.0.try_wait().unwrap().is_some() {
                    *coordinator = fleet.serve(port, SERVE);
                }
            }
            for (worker, frozen) in &mut workers {
                assert_eq!(worker.0.try_wait().unwrap(), None, "a worker gave up");
                if frozen.take_if(|since| since.elapsed() > FREEZE).is_some() {
                    worker.signal(Signal::CONT);
                }
            }
            let mut statuses = Vec::new();
            for &(number, job) in &running {
                statuses.push((number, fleet.client.job(job).await.ok()?));
            }
            if statuses.iter().all(|(_, status)| status.job.state == JobState::Finished) {
                return Some(statuses);
            } else if done.values().sum::<u64>() >= wanted {
                return None;
            }
            use Fault::*;
            let weights = [
                (KillWorker, 4),
                (FreezeWorker, 3),
                (KillCoordinator, 3),
                (DropRequest, 2),
                (DropAnswer, 3),
                (RepeatRequest, 3),
                (RestartDatabase, 1),
                (RestartStore, 1),
            ];
            // Each kind comes once before chance takes over.
            let unseen = weights.iter().find(|(fault, _)| !done.contains_key(fault));
            let (fault, victim) = (
                unseen.unwrap_or(weights.choose_weighted(&mut random, |w| w.1).unwrap()).0,
                random.random_range(0..6),
            );
            let play = |trick| ledger.lock().unwrap().tricks.extend([trick; 5]);
            match fault {
                KillWorker => workers[victim] = (work(victim), None),
                FreezeWorker => {
                    workers[victim].0.signal(Signal::STOP);
                    workers[victim].1 = Some(Instant::now());
                }
                KillCoordinator => coordinators[victim % 2].signal(Signal::KILL),
                DropRequest => play(Trick::DropRequest),
                DropAnswer => play(Trick::DropAnswer),
                RepeatRequest => play(Trick::Repeat),
                RestartDatabase => services.restart(0),
                RestartStore => services.restart(1),
            }
            *done.entry(fault).or_default() += 1;
            None
        })
        .await;

        let acknowledged = ledger.lock().unwrap().acknowledged.clone();
        for (number, study) in
            finished.iter().flat_map(|(number, status)| status.studies.iter().map(|study| (*number, study)))
        {
            let stored = persist(|| fleet.client.trials(study.id, 0)).await.unwrap();
            let distinct: HashSet<_> =
                stored.iter().map(|stored| format!("{:?}", stored.trial.config)).collect();
            let ok = stored.iter().filter(|stored| stored.trial.outcome.timing().is_some()).count() as u64;
            assert_eq!(
                (stored.len(), distinct.len(), study.tally.trials(), study.tally.ok),
                (600, 600, 600, ok)
            );
            for stored in stored {
                let sent_by_then = acknowledged.get(&(
                    study.device.name.clone(),
                    number,
                    format!("{:?}", stored.trial.config),
                ));
                audited += u64::from(sent_by_then.is_some());
                assert!(
                    sent_by_then.is_none_or(|&sent| stamp_of(&stored.trial.outcome) <= Some(sent)),
                    "{stored:?} took a lost trial's place"
                );
            }
        }
        // A slower coordinator may be about to mend its own stale copy in `latest/`.
        for ((channel, path), (_, status)) in CHANNELS.into_iter().zip(&finished) {
            assert_eq!((status.job.channel.as_str(), status.job.release.is_some()), (channel, true));
            eventually("the undisturbed winners", async || {
                (fleet.winners_at(path).await == undisturbed).then_some(())
            })
            .await;
        }
    }
    let log = fleet.scratch.read("log");
    assert!(!log.contains("quarantined") && !log.contains("panicked"));
    assert!(audited > jobs * 1500, "the ledger has only {audited} trials");
    println!(
        "{jobs} jobs, {audited} acknowledged trials, {} leases ran out, under {done:?}",
        log.matches("a lease has run out").count()
    );
}
