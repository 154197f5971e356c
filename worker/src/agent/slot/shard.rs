//! Takes a shard through its builds and onto the device.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tunefleet_measure::Fault;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Millis, Outcome, Protocol, Stage, Trial};
use tunefleet_shared::wire::{Brief, Shard, StudyId};

use super::Slot;
use crate::agent::exit_policy::Busy;
use crate::agent::ledger::Activity;
use crate::task::Task;
use crate::worker_device::WorkerDevice;

/// Shards that follow each other within this time share one timing of the yardstick.
const YARDSTICK_LIFE: Duration = Duration::from_secs(1);

type Build<D> = AbortOnDropHandle<Result<<D as WorkerDevice>::Built, Fault>>;

/// A shard whose builds are under way.
pub(super) struct Work<D: WorkerDevice> {
    shard: Shard,
    revoked: CancellationToken,
    started: anyhow::Result<Started<D>>,
    _busy: Busy,
}

struct Started<D: WorkerDevice> {
    /// While it is held, its files are not evicted.
    task: Arc<Task>,
    yardstick: Option<Build<D>>,
    builds: Vec<Build<D>>,
}

/// What the device has found in its current study, which the coordinator may not know yet.
#[derive(Default)]
struct Recent {
    study: Option<StudyId>,
    best: Option<Millis>,
    yardstick: Option<(Config, Instant, Option<Millis>)>,
}

impl<D: WorkerDevice> Slot<D> {
    pub(super) async fn prepare(&self, mut shard: Shard, revoked: CancellationToken) -> Work<D> {
        let busy = self.services.exit_policy.busy();
        let started = self.services.downloads.task(&self.services.client, shard.problem).await.map(|task| {
            let stage = shard.stage;
            let start = |config: &Config| {
                let device = self.device.clone();
                let task = task.clone();
                let config = config.clone();
                AbortOnDropHandle::new(tokio::spawn(async move { device.build(&task, &config, stage).await }))
            };
            let yardstick = shard.brief.yardstick.as_ref().filter(|_| stage == Stage::Screening).map(start);
            self.device.order(&task, &mut shard.configs);
            let builds = shard.configs.iter().map(start).collect();
            Started { task, yardstick, builds }
        });
        Work { shard, revoked, started, _busy: busy }
    }

    pub(super) async fn keep_measuring(&self, mut queued: UnboundedReceiver<Work<D>>) {
        let mut recent = Recent::default();
        while let Some(Work { shard, revoked, started, _busy }) =
            self.services.ledger.time(Activity::Idle, queued.recv()).await
        {
            if recent.study != shard.brief.study {
                recent = Recent { study: shard.brief.study, ..Recent::default() };
            }
            let result = match started {
                Ok(started) => self.measure_shard(&shard, started, &revoked, &mut recent).await,
                Err(error) => Err(error),
            };
            let fault = result.err().map(|error| format!("{error:#}"));
            if let Some(fault) = &fault {
                tracing::info!(shard = %shard.lease.shard, fault, "giving a shard up");
            }
            self.outbox.close(&shard, fault);
        }
    }

    async fn measure_shard(
        &self,
        shard: &Shard,
        Started { task: kept, yardstick, builds }: Started<D>,
        revoked: &CancellationToken,
        recent: &mut Recent,
    ) -> anyhow::Result<()> {
        let mut task = Task { brief: shard.brief.clone(), ..Task::clone(&kept) };
        self.services.ledger.time(Activity::Loading, self.device.prepare(&task)).await?;
        let is_fresh = |(config, when, _): &(Config, Instant, _)| {
            Some(config) == shard.brief.yardstick.as_ref() && when.elapsed() < YARDSTICK_LIFE
        };
        recent.yardstick = recent.yardstick.take().filter(is_fresh);
        if let (Some(build), Some(config), None) = (yardstick, &shard.brief.yardstick, &recent.yardstick) {
            // Without a brief it is timed in full and anew, however slow it is and whatever was measured before.
            let alone = Task { brief: Brief::default(), ..task.clone() };
            let outcomes = self
                .run_group(
                    &alone,
                    vec![build],
                    Protocol { energy: false, ..shard.protocol },
                    shard.stage,
                    revoked,
                )
                .await?;
            recent.yardstick =
                Some((config.clone(), Instant::now(), outcomes.first().and_then(Outcome::time)));
        }

        let together = if shard.stage == Stage::Finals { shard.configs.len().max(1) } else { 1 };
        let mut builds = builds.into_iter();
        for group in shard.configs.chunks(together) {
            let start = Instant::now();
            task.brief.best_ms = lowest(task.brief.best_ms, recent.best);
            let mut outcomes = self
                .run_group(
                    &task,
                    builds.by_ref().take(together).collect(),
                    shard.protocol,
                    shard.stage,
                    revoked,
                )
                .await?;
            if outcomes.is_empty() {
                break;
            }
            for outcome in &mut outcomes {
                recent.best = lowest(recent.best, outcome.time());
                if let (Outcome::Ok(timing), Stage::Screening) = (outcome, shard.stage) {
                    timing.yardstick_ms = recent.yardstick.as_ref().and_then(|(_, _, time)| *time);
                }
            }
            let trials =
                group.iter().cloned().zip(outcomes).map(|(config, outcome)| Trial { config, outcome });
            self.outbox.add(shard, trials.collect(), start.elapsed().into());
            self.held.send_modify(|held| {
                held.entry(shard.lease).and_modify(|held| held.unmeasured -= group.len());
            });
        }
        Ok(())
    }

    /// An outcome for each build, or none if the shard is revoked.
    async fn run_group(
        &self,
        task: &Task,
        builds: Vec<Build<D>>,
        protocol: Protocol,
        stage: Stage,
        revoked: &CancellationToken,
    ) -> anyhow::Result<Vec<Outcome>> {
        let ledger = &self.services.ledger;
        let mut candidates = Vec::new();
        let mut failures = Vec::new();
        for build in builds {
            let Some(built) = ledger.time(Activity::Compiling, revoked.run_until_cancelled(build)).await
            else {
                return Ok(Vec::new());
            };
            failures.push(match built? {
                Ok(candidate) => {
                    candidates.push(candidate);
                    None
                }
                Err(Fault::Config(failure)) => Some(Outcome::Failed(failure)),
                Err(Fault::Machine(error)) => return Err(error),
            });
        }
        let activity = if stage == Stage::Finals { Activity::Finals } else { Activity::Screening };
        let mut measured =
            ledger.time(activity, self.device.measure(task, candidates, protocol, stage)).await?.into_iter();
        Ok(failures.into_iter().filter_map(|failure| failure.or_else(|| measured.next())).collect())
    }
}

fn lowest(a: Option<Millis>, b: Option<Millis>) -> Option<Millis> {
    a.into_iter().chain(b).min_by(|a, b| a.0.total_cmp(&b.0))
}
