//! Follows a job to its end.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tunefleet_client::{Client, persist};
use tunefleet_shared::wire::{JobId, JobState, JobStatus};

use super::WisdomWriter;
use crate::event::{Event, Events};

/// Between two looks at a job that runs elsewhere. Many clients may follow jobs on one coordinator.
const REMOTE_PAUSE: Duration = Duration::from_millis(500);
/// A job on this machine can take under a second, so its end must be seen soon.
const MIN_LOCAL_PAUSE: Duration = Duration::from_millis(10);
/// A job of many studies is slow to look at, and the worker needs the database too. So the pause is at least the first
/// and at most the second of these, times as long as the last look.
const LOCAL_PAUSE_PER_LOOK: (u32, u32) = (4, 20);
/// Within those limits, the pause is this share of the time so far. That is how late the job's end may be seen.
const LOCAL_PAUSE_SHARE: f64 = 0.01;

/// Where the coordinator and the workers are.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Polling {
    /// Both are in this process.
    InProcess,
    /// The coordinator is in this process, and the workers are elsewhere.
    RemoteWorkers,
    /// Both are elsewhere, so the coordinator may be out of reach for a while.
    Remote,
}

pub(crate) struct Follower<'a> {
    pub client: &'a Client,
    pub job: JobId,
    pub polling: Polling,
    /// Present if winners go into a folder as they become known.
    pub wisdom: Option<WisdomWriter<'a>>,
    pub events: &'a Events,
}

pub(crate) struct Followed {
    pub status: JobStatus,
    /// Why the job cannot go on, if that ended the following.
    pub dead_end: Option<String>,
}

impl Follower<'_> {
    /// Fetches the job's status, and delivers its new winners.
    pub(crate) async fn look(&mut self) -> anyhow::Result<JobStatus> {
        let mut status = match self.polling {
            Polling::Remote => persist(|| self.client.job(self.job)).await?,
            Polling::InProcess | Polling::RemoteWorkers => self.client.job(self.job).await?,
        };
        if let Some(wisdom) = &mut self.wisdom {
            wisdom.deliver(&mut status);
        }
        Ok(status)
    }

    /// Reports progress until the job ends, `stop` is cancelled, or `dead_end` says why the job cannot go on.
    pub(crate) async fn until_end(
        &mut self,
        stop: &CancellationToken,
        dead_end: impl AsyncFn(&JobStatus) -> anyhow::Result<Option<String>>,
    ) -> anyhow::Result<Followed> {
        let followed = self.poll(stop, dead_end).await;
        self.events.send(Event::EndOfProgress);
        followed
    }

    async fn poll(
        &mut self,
        stop: &CancellationToken,
        dead_end: impl AsyncFn(&JobStatus) -> anyhow::Result<Option<String>>,
    ) -> anyhow::Result<Followed> {
        let mut reported_reasons = HashSet::new();
        let first_look = Instant::now();
        loop {
            let began = Instant::now();
            let status = self.look().await?;
            self.events.send(Event::Progress(&status));
            // A worker in this process is always there, so what the job waits for is of no interest.
            for reason in status.waiting.iter().filter(|_| self.polling != Polling::InProcess) {
                if reported_reasons.insert(reason.clone()) {
                    self.events.note(format_args!("waiting: {reason}"));
                }
            }
            let dead_end = dead_end(&status).await?;
            if status.job.state != JobState::Running || dead_end.is_some() || stop.is_cancelled() {
                return Ok(Followed { status, dead_end });
            }
            let pause = match self.polling {
                Polling::InProcess => local_pause(began.elapsed(), first_look.elapsed()),
                Polling::RemoteWorkers | Polling::Remote => REMOTE_PAUSE,
            };
            stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
    }
}

fn local_pause(last_look: Duration, time_so_far: Duration) -> Duration {
    let (fewest, most) = LOCAL_PAUSE_PER_LOOK;
    time_so_far.mul_f64(LOCAL_PAUSE_SHARE).clamp(fewest * last_look, most * last_look).max(MIN_LOCAL_PAUSE)
}
