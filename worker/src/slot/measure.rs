//! Takes a shard through its builds and onto the device.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tunefleet_shared::trial::{Outcome, Stage, Trial};
use tunefleet_shared::wire::Shard;

use super::Slot;
use crate::backend::{Backend, Setback, Task};

type Build<B> = AbortOnDropHandle<Result<<B as Backend>::Built, Setback>>;

/// A shard whose builds are under way.
pub(super) struct Work<B: Backend> {
    shard: Shard,
    revoked: CancellationToken,
    started: anyhow::Result<(Arc<Task>, Vec<Build<B>>)>,
}

impl<B: Backend> Slot<B> {
    pub(super) async fn prepare(&self, shard: Shard, revoked: CancellationToken) -> Work<B> {
        let started = self.shared.downloads.task(&self.shared.client, shard.problem).await.map(|task| {
            let start = |config| {
                let (backend, task, stage) = (self.backend.clone(), task.clone(), shard.stage);
                AbortOnDropHandle::new(tokio::spawn(
                    async move { backend.build(&task, &config, stage).await },
                ))
            };
            let builds = shard.configs.iter().cloned().map(start).collect();
            (task, builds)
        });
        Work { shard, revoked, started }
    }

    pub(super) async fn keep_measuring(&self, mut queued: UnboundedReceiver<Work<B>>) {
        while let Some(Work { shard, revoked, started }) = queued.recv().await {
            let result = match started {
                Ok((task, builds)) => self.measure_shard(&shard, &task, builds, &revoked).await,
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
        task: &Task,
        builds: Vec<Build<B>>,
        revoked: &CancellationToken,
    ) -> anyhow::Result<()> {
        let together = if shard.stage == Stage::Finals { shard.configs.len().max(1) } else { 1 };
        let mut builds = builds.into_iter();
        for group in shard.configs.chunks(together) {
            let start = Instant::now();
            let (mut candidates, mut failures) = (Vec::new(), Vec::new());
            for build in builds.by_ref().take(together) {
                let Some(built) = revoked.run_until_cancelled(build).await else { return Ok(()) };
                failures.push(match built? {
                    Ok(candidate) => {
                        candidates.push(candidate);
                        None
                    }
                    Err(Setback::Config(failure)) => Some(Outcome::Failed(failure)),
                    Err(Setback::Machine(error)) => return Err(error),
                });
            }
            let mut measured =
                self.backend.measure(task, candidates, shard.protocol, shard.stage).await?.into_iter();
            let outcomes = failures.into_iter().filter_map(|failure| failure.or_else(|| measured.next()));
            let trials =
                group.iter().cloned().zip(outcomes).map(|(config, outcome)| Trial { config, outcome });
            self.outbox.add(shard, trials.collect(), start.elapsed().into());
            self.held.send_modify(|held| {
                held.entry(shard.lease).and_modify(|held| held.unmeasured -= group.len());
            });
        }
        Ok(())
    }
}
