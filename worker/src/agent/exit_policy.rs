//! When a worker exits: after a time without work, or before its allocation ends.

use std::future::pending;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tunefleet_shared::trial::Millis;

/// This much of the end of an allocation is kept free for handing work back.
const MARGIN: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct ExitPolicy {
    idle_exit: Option<Duration>,
    deadline: Option<Instant>,
    /// The shards that are leased and not yet measured.
    shards: watch::Sender<usize>,
}

/// While one of these exists, the worker does not count as idle.
pub(super) struct Busy(watch::Sender<usize>);

impl ExitPolicy {
    /// The time limit counts from now.
    pub fn new(idle_exit: Option<Duration>, time_limit: Option<Duration>) -> Self {
        let deadline = time_limit.map(|limit| Instant::now() + limit - MARGIN.min(limit / 4));
        Self { idle_exit, deadline, shards: watch::Sender::default() }
    }

    pub(super) fn time_left(&self) -> Option<Millis> {
        self.deadline.map(|deadline| (deadline - Instant::now()).into())
    }

    pub(super) fn busy(&self) -> Busy {
        self.shards.send_modify(|shards| *shards += 1);
        Busy(self.shards.clone())
    }

    /// Waits until the worker should go, and says why.
    pub async fn end(&self) -> &'static str {
        let idle = async {
            let Some(patience) = self.idle_exit else { return pending().await };
            let mut shards = self.shards.subscribe();
            while timeout(patience, shards.changed()).await.is_ok() || *shards.borrow() > 0 {}
        };
        let due = async {
            let Some(deadline) = self.deadline else { return pending().await };
            sleep_until(deadline).await;
        };
        tokio::select! {
            () = idle => "it has no work",
            () = due => "its time is up",
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.send_modify(|shards| *shards -= 1);
    }
}
