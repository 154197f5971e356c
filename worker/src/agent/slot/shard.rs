//! Takes a shard through its builds and onto the device.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tunefleet_measure::Fault;
use tunefleet_measure::recovery::Interruption;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Millis, Outcome, Protocol, Stage, Timing, Trial};
use tunefleet_shared::wire::{Brief, Shard, Skipped, StudyId};

use super::{Slot, change_backlog};
use crate::agent::exit_policy::Busy;
use crate::agent::ledger::Activity;
use crate::agent::lookahead::next_batch;
use crate::agent::outbox::Findings;
use crate::task::Task;
use crate::worker_device::WorkerDevice;

/// One timing of the yardstick serves the shards that follow within this time. It is there for cards that differ, which
/// they do for longer than this.
const MIN_YARDSTICK_LIFE: Duration = Duration::from_secs(30);
/// A card warms up and cools down within about this time, so no timing serves longer.
const MAX_YARDSTICK_LIFE: Duration = Duration::from_secs(600);
/// Between the two, a timing serves this many times as long as it took. A slow default then takes no noticeable share of a study.
const YARDSTICK_LIFE_PER_COST: u32 = 1000;
/// A device remembers what it found in this many studies, since their shards come interleaved.
const RECENT_STUDIES: usize = 16;

type Build<D> = AbortOnDropHandle<Result<<D as WorkerDevice>::Built, Fault>>;

/// A shard whose builds are under way.
pub(super) struct Work<D: WorkerDevice> {
    shard: Shard,
    revoked: CancellationToken,
    started: anyhow::Result<Option<Started<D>>>,
    _busy: Busy,
}

struct Started<D: WorkerDevice> {
    /// While it is held, its files are not evicted.
    _download: Arc<Task>,
    /// With the shard's brief and this machine's environment.
    task: Arc<Task>,
    yardstick: Option<Build<D>>,
    builds: Vec<Build<D>>,
}

/// Configurations that are measured together, with their builds.
struct Group<'a, D: WorkerDevice> {
    configs: &'a [Config],
    builds: Vec<Build<D>>,
    protocol: Protocol,
}

/// What the device has found in one study, which the coordinator may not know yet.
#[derive(Default)]
struct Recent {
    study: Option<StudyId>,
    best: Option<Millis>,
    yardstick: Option<TimedYardstick>,
}

struct TimedYardstick {
    config: Config,
    /// None if it failed.
    time: Option<Millis>,
    expires: Instant,
}

impl<D: WorkerDevice> Slot<D> {
    pub(super) async fn prepare(&self, mut shard: Shard, revoked: CancellationToken) -> Work<D> {
        let busy = self.services.exit_policy.busy();
        let started = self.start_builds(&mut shard, &revoked).await;
        Work { shard, revoked, started, _busy: busy }
    }

    /// None if the shard is revoked while its files are downloaded.
    async fn start_builds(
        &self,
        shard: &mut Shard,
        revoked: &CancellationToken,
    ) -> anyhow::Result<Option<Started<D>>> {
        let downloading = self.services.downloads.task(&self.services.client, shard.problem);
        let Some(download) = revoked.run_until_cancelled(downloading).await.transpose()? else {
            return Ok(None);
        };
        let mut task = Task { brief: shard.brief.clone(), ..Task::clone(&download) };
        task.environment = self.device.environment(&task).await?;
        let task = Arc::new(task);
        self.device.order(&task, &mut shard.configs);
        let start = |config: &Config| {
            let building = build(self.device.clone(), task.clone(), config.clone(), shard.stage);
            if !shard.brief.learns {
                return AbortOnDropHandle::new(tokio::spawn(building));
            }
            let held = self.held.clone();
            let lease = shard.lease;
            change_backlog(&held, lease, |backlog| backlog.unbuilt += 1);
            AbortOnDropHandle::new(tokio::spawn(async move {
                let built = building.await;
                change_backlog(&held, lease, |backlog| backlog.unbuilt -= 1);
                built
            }))
        };
        let has_yardstick = shard.stage == Stage::Screening && !shard.configs.is_empty();
        let yardstick = shard.brief.yardstick.as_ref().filter(|_| has_yardstick).map(start);
        let builds = shard.configs.iter().filter(|_| !shard.brief.sanitize).map(start).collect();
        Ok(Some(Started { _download: download, task, yardstick, builds }))
    }

    pub(super) async fn keep_measuring(&self, mut queued: UnboundedReceiver<Work<D>>) {
        // The study that was worked on last comes first.
        let mut studies: VecDeque<Recent> = VecDeque::new();
        while let Some(Work { shard, revoked, started, _busy }) =
            self.services.ledger.time(Activity::Idle, queued.recv()).await
        {
            let study = shard.brief.study;
            let known = studies.iter().position(|recent| recent.study == study);
            let mut recent =
                known.and_then(|at| studies.remove(at)).unwrap_or(Recent { study, ..Recent::default() });
            let result = match started {
                Ok(Some(started)) => self.measure_shard(&shard, started, &revoked, &mut recent).await,
                Ok(None) => Ok(()),
                Err(error) => Err(error),
            };
            studies.push_front(recent);
            studies.truncate(RECENT_STUDIES);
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
        Started { _download, task, yardstick, builds }: Started<D>,
        revoked: &CancellationToken,
        recent: &mut Recent,
    ) -> anyhow::Result<()> {
        let mut task = Task::clone(&task);
        if shard.configs.is_empty() {
            self.outbox.add(shard, task.environment, Findings::default());
            return Ok(());
        }
        if shard.brief.sanitize {
            return self.sanitize(shard, &task).await;
        }
        if shard.stage == Stage::Finals {
            change_backlog(&self.held, shard.lease, |backlog| backlog.device_waits = true);
        }
        self.services.ledger.time(Activity::Loading, self.device.prepare(&task)).await?;
        let yardstick_ms = self.time_yardstick(shard, &task, yardstick, revoked, recent).await?;

        let mut builds = VecDeque::from(builds);
        let mut unmeasured = &shard.configs[..];
        while !unmeasured.is_empty() {
            let together = self.group_length(shard.stage, &builds);
            let configs;
            (configs, unmeasured) = unmeasured.split_at(together);
            task.brief.best_ms = lowest(task.brief.best_ms, recent.best);
            let group =
                Group { configs, builds: builds.drain(..together).collect(), protocol: shard.protocol };
            let Some(mut findings) = self.run_group(shard, &task, group, revoked).await? else { break };
            for Trial { outcome, .. } in &mut findings.trials {
                recent.best = lowest(recent.best, outcome.time());
                if let (Outcome::Ok(timing), Stage::Screening) = (outcome, shard.stage) {
                    timing.yardstick_ms = yardstick_ms;
                }
            }
            if shard.stage == Stage::Screening && self.device.screens_in_batches() {
                self.batch.store(next_batch(together, findings.spent.to_duration()), Ordering::Relaxed);
            }
            self.outbox.add(shard, task.environment, findings);
            change_backlog(&self.held, shard.lease, |backlog| backlog.unmeasured -= together);
        }
        Ok(())
    }

    /// Finalists are measured together. A batch has only what is built, so that no trial waits for another's compiler.
    fn group_length(&self, stage: Stage, builds: &VecDeque<Build<D>>) -> usize {
        match stage {
            Stage::Finals => builds.len(),
            Stage::Screening => {
                let next = builds.iter().take(self.batch.load(Ordering::Relaxed));
                next.take_while(|build| build.is_finished()).count().max(1)
            }
        }
    }

    /// The time of the shard's yardstick on this device, if it has one that runs.
    async fn time_yardstick(
        &self,
        shard: &Shard,
        task: &Task,
        build: Option<Build<D>>,
        revoked: &CancellationToken,
        recent: &mut Recent,
    ) -> anyhow::Result<Option<Millis>> {
        let Some((config, build)) = shard.brief.yardstick.as_ref().zip(build) else { return Ok(None) };
        if let Some(known) = &recent.yardstick
            && known.config == *config
            && Instant::now() < known.expires
        {
            return Ok(known.time);
        }
        // Without a brief it is timed in full and anew, however slow it is and whatever was measured before.
        let alone = Task { brief: Brief::default(), ..task.clone() };
        let group = Group {
            configs: std::slice::from_ref(config),
            builds: vec![build],
            protocol: Protocol { energy: false, ..shard.protocol },
        };
        let Some(Findings { mut trials, spent, .. }) = self.run_group(shard, &alone, group, revoked).await?
        else {
            return Ok(None);
        };
        let time = trials.first().and_then(|trial| trial.outcome.time());
        trials.retain(|trial| trial.outcome.misbehaviour().is_some());
        if !trials.is_empty() {
            self.outbox.add(shard, task.environment, Findings { evidence: trials, ..Findings::default() });
        }
        let life =
            (spent.to_duration() * YARDSTICK_LIFE_PER_COST).clamp(MIN_YARDSTICK_LIFE, MAX_YARDSTICK_LIFE);
        recent.yardstick =
            Some(TimedYardstick { config: config.clone(), time, expires: Instant::now() + life });
        Ok(time)
    }

    /// Answers with a trial whose one sample is the time of the whole run, which only says that it took place.
    async fn sanitize(&self, shard: &Shard, task: &Task) -> anyhow::Result<()> {
        for config in &shard.configs {
            let began = Instant::now();
            let finding =
                self.services.ledger.time(Activity::Finals, self.device.sanitize(task, config)).await?;
            let clean =
                Timing { samples_ms: vec![began.elapsed().into()], sanitized: true, ..Timing::default() };
            let trial = Trial {
                config: config.clone(),
                outcome: finding.map_or(Outcome::Ok(clean), Outcome::Failed),
            };
            self.outbox.add(shard, task.environment, Findings { trials: vec![trial], ..Findings::default() });
        }
        Ok(())
    }

    /// None if the shard is revoked. If the machine fails, what was seen until then is reported all the same.
    async fn run_group(
        &self,
        shard: &Shard,
        task: &Task,
        group: Group<'_, D>,
        revoked: &CancellationToken,
    ) -> anyhow::Result<Option<Findings>> {
        let ledger = &self.services.ledger;
        let began = Instant::now();
        let mut findings = Findings::default();
        let mut built_configs = Vec::new();
        let mut candidates = Vec::new();
        for (config, build) in group.configs.iter().cloned().zip(group.builds) {
            let waits = shard.brief.learns && !build.is_finished();
            if waits {
                change_backlog(&self.held, shard.lease, |backlog| backlog.device_waits = true);
            }
            let built = ledger.time(Activity::Compiling, revoked.run_until_cancelled(build)).await;
            if waits {
                change_backlog(&self.held, shard.lease, |backlog| backlog.device_waits = false);
            }
            let Some(built) = built else { return Ok(None) };
            match built? {
                Ok(candidate) => {
                    built_configs.push(config);
                    candidates.push(candidate);
                }
                Err(Fault::Config(failure)) => {
                    findings.trials.push(Trial { config, outcome: Outcome::Failed(failure) })
                }
                // The finals count only if every finalist is measured, so one that cannot be built ends the shard.
                Err(Fault::Machine(error)) if shard.stage == Stage::Finals => return Err(error),
                Err(Fault::Machine(error)) => {
                    findings.skipped.push(Skipped::new(config, &format!("{error:#}")))
                }
            }
        }
        let activity = if shard.stage == Stage::Finals { Activity::Finals } else { Activity::Screening };
        match ledger.time(activity, self.device.measure(task, candidates, group.protocol, shard.stage)).await
        {
            Ok(outcomes) => {
                let trials = built_configs
                    .into_iter()
                    .zip(outcomes)
                    .map(|(config, outcome)| Trial { config, outcome });
                findings.trials.extend(trials);
                findings
                    .trials
                    .sort_by_key(|trial| group.configs.iter().position(|config| *config == trial.config));
                Ok(Some(Findings { spent: began.elapsed().into(), ..findings }))
            }
            Err(Interruption { cause, evidence }) => {
                let trial = |(at, failure): (usize, _)| Trial {
                    config: built_configs[at].clone(),
                    outcome: Outcome::Failed(failure),
                };
                let evidence = evidence.into_iter().map(trial).collect();
                self.outbox.add(shard, task.environment, Findings { evidence, ..Findings::default() });
                Err(cause)
            }
        }
    }
}

/// A fault of the machine may pass, as a shortage of memory does, so the build is then tried once more.
async fn build<D: WorkerDevice>(
    device: Arc<D>,
    task: Arc<Task>,
    config: Config,
    stage: Stage,
) -> Result<D::Built, Fault> {
    match device.build(&task, &config, stage).await {
        Err(Fault::Machine(_)) => {}
        built => return built,
    }
    device.build(&task, &config, stage).await
}

fn lowest(a: Option<Millis>, b: Option<Millis>) -> Option<Millis> {
    a.into_iter().chain(b).min_by(|a, b| a.0.total_cmp(&b.0))
}
