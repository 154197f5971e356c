//! A device that a test moves by hand, through the real API.

use tunefleet_client::Client;
use tunefleet_shared::device::{Attributes, BackendKind, Device, DeviceClass, Reach, Toolchain};
use tunefleet_shared::trial::{Failure, FailureKind, Millis, Outcome, Stage, Timing, Trial};
use tunefleet_shared::wire::*;

use super::test_fleet::{TestFleet, eventually};

pub(crate) fn ok(time: i64) -> Outcome {
    Outcome::Ok(Timing { samples_ms: vec![Millis(time as f64)], verified: true, ..Timing::default() })
}

pub(crate) fn failed(kind: FailureKind) -> Outcome {
    Outcome::Failed(Failure::new(kind, "as scripted"))
}

/// `A` = 5 is the fastest.
pub(crate) fn sound(a: i64) -> Outcome {
    ok(1 + (a - 5).abs())
}

/// The values of `A` in a shard.
pub(crate) fn values(shard: &Shard) -> Vec<i64> {
    shard.configs.iter().map(|config| config.0[0].to_int().unwrap()).collect()
}

pub(crate) struct FakeWorker {
    client: Client,
    pub slot: SlotId,
    pub device: Device,
}

impl FakeWorker {
    pub(crate) async fn join(fleet: &TestFleet, uuid: &str, name: &str, driver: &str) -> Self {
        Self::join_with_reach(fleet, uuid, name, driver, Reach::Captures).await
    }

    pub(crate) async fn join_with_reach(
        fleet: &TestFleet,
        uuid: &str,
        name: &str,
        driver: &str,
        reach: Reach,
    ) -> Self {
        let class = DeviceClass::new(name.into(), BackendKind::Cuda, Attributes::typical());
        let device = Device {
            uuid: uuid.into(),
            class,
            toolchain: Toolchain::new([("driver", driver.into())]),
            reach,
        };
        let worker =
            Self { client: fleet.client.clone(), slot: SlotId(rand::random_range(1..1 << 50)), device };
        worker.heartbeat(&[]).await;
        worker
    }

    pub(crate) async fn heartbeat(&self, holding: &[Lease]) -> HeartbeatReply {
        let heartbeat = Heartbeat {
            host: "test".into(),
            device: self.device.clone(),
            holding: holding.into(),
            findings: Vec::new(),
        };
        self.client.heartbeat(self.slot, &heartbeat).await.unwrap()
    }

    pub(crate) async fn ask(&self, holding: &[Lease]) -> Option<Shard> {
        self.ask_for(None, holding).await
    }

    /// Asks for a shard of one job, or of any.
    async fn ask_for(&self, job: Option<JobId>, holding: &[Lease]) -> Option<Shard> {
        self.heartbeat(holding).await;
        let request =
            LeaseRequest { width: 1, holding: holding.into(), job, wait_ms: Millis(0.0), surveys: false };
        self.client.lease(self.slot, &request).await.unwrap()
    }

    pub(crate) async fn lease(&self) -> Shard {
        eventually("a shard", async || self.ask(&[]).await).await
    }

    /// A report on the shard's first `count` configurations, each of which took a second.
    pub(crate) fn report(&self, shard: &Shard, count: usize, outcome: impl Fn(i64) -> Outcome) -> Report {
        let trials = shard
            .configs
            .iter()
            .zip(values(shard))
            .map(|(config, a)| Trial { config: config.clone(), outcome: outcome(a) });
        let trials: Vec<_> = trials.take(count).collect();
        Report {
            spent_ms: Millis(1e3 * trials.len() as f64),
            trials,
            ..Report::empty(&self.device.uuid, shard.lease)
        }
    }

    pub(crate) async fn answer(&self, shard: &Shard, outcome: impl Fn(i64) -> Outcome) {
        self.client.report(&self.report(shard, usize::MAX, outcome)).await.unwrap();
    }
}

/// The workers take turns until the job has finished. `outcome` gets a UUID and a value of `A`.
///
/// The workers leave other jobs alone, because a schedule can start its next job while this one is still publishing.
pub(crate) async fn play(
    fleet: &TestFleet,
    job: JobId,
    workers: &[&FakeWorker],
    outcome: impl Fn(&str, Stage, i64) -> Outcome,
) -> JobStatus {
    eventually("the job", async || {
        for worker in workers {
            if let Some(shard) = worker.ask_for(Some(job), &[]).await {
                worker.answer(&shard, |a| outcome(&worker.device.uuid, shard.stage, a)).await;
            }
        }
        Some(fleet.client.job(job).await.unwrap()).filter(|status| status.job.state == JobState::Finished)
    })
    .await
}
