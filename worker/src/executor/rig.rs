//! What each back end does inside the executor.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use tunefleet_cuda::Binary;
use tunefleet_shared::problem::{Buffer, Problem, Tolerance};
use tunefleet_shared::trial::{Failure, FailureKind, Millis, Resources};

use super::Candidate;

/// A known pattern lies on both sides of each array, to show writes past its ends.
pub(super) const GUARD: usize = 64 << 10;

/// Differs between arrays, or copying one guard over another would go unseen.
pub(super) fn pattern(buffer: usize) -> u8 {
    0xa0 + (buffer % 16) as u8
}

/// Says where an array's guards were first changed, counted from the start of each.
pub(super) fn overrun(name: &str, before: Option<usize>, after: Option<usize>) -> Option<String> {
    let before = before.map(|at| format!("{name} was written {} bytes before its start", GUARD - at));
    before.or(after.map(|at| format!("{name} was written past its end, from byte {at} beyond it")))
}

/// An open device.
pub(super) trait Driver {
    /// Whether this much more memory leaves plenty.
    fn has_room_to_spare(&self, bytes: u64) -> bool;

    /// The problem's arrays, not yet filled. CUDA needs its helper kernels for them.
    fn allocate(&self, problem: &Problem, helpers: Option<&Binary>) -> anyhow::Result<Box<dyn Rig>>;
}

/// What an array must hold afterwards, if not its initial contents.
pub(super) type Expected = Option<(Vec<u8>, Tolerance)>;

/// One problem's arrays on a device.
pub(super) trait Rig {
    /// Gives the next array its contents. Returns whether [`Rig::check`] compares it too.
    fn fill(&mut self, buffer: &Buffer, initial: &[u8], expected: &Expected) -> anyhow::Result<bool>;

    fn load(&self, candidates: &[Candidate]) -> Vec<Result<Box<dyn Loaded + '_>, Failure>>;

    fn restore(&self, how: Restore) -> Result<(), Stop>;

    /// Whether it can do [`Restore::Feigned`].
    fn can_feign(&self) -> bool {
        false
    }

    /// Brings an idle device up to speed.
    fn warm_up(&self) -> Result<(), Stop> {
        Ok(())
    }

    fn flush_cache(&self) -> Result<(), Stop> {
        Err(only_cuda())
    }

    /// The UUID under which NVML knows the device.
    fn card(&self) -> Result<&str, Stop> {
        Err(only_cuda())
    }

    /// Waits for all that is queued.
    fn finish(&self) -> Result<(), Stop> {
        Ok(())
    }

    /// What is wrong with the guards, or with an array that it compares.
    fn check(&self) -> Result<Option<String>, Stop>;

    fn read(&self, buffer: usize) -> Result<Cow<'_, [u8]>, Stop>;
}

fn only_cuda() -> Stop {
    Stop::Fault("energy and a cold cache are measured only with CUDA".into())
}

/// A candidate, ready to go.
pub(super) trait Loaded {
    /// Runs all its launches.
    fn time(&self, limit: Duration) -> Result<Millis, Stop>;

    /// Runs all its launches, with as little of the host in between as it can.
    fn queue(&self, limit: Duration) -> Result<(), Stop> {
        self.time(limit).map(drop)
    }

    /// Whether the last time holds nothing of the host's, or of a driver that was setting up.
    fn was_exact(&self) -> bool {
        false
    }

    fn resources(&self) -> Option<Resources> {
        None
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Restore {
    /// So that nothing of an earlier configuration is left.
    All,
    /// What a correct launch changes.
    Written,
    /// Leaves the data as it is, and the caches as `Written` would.
    Feigned,
}

pub(super) enum Stop {
    /// The candidate is out.
    Out(Failure),
    /// The process is unusable too.
    Fatal(Failure),
    /// The machine's fault.
    Fault(String),
}

impl Stop {
    pub(super) fn timeout(limit: Duration) -> Self {
        let reason = format!(
            "a launch ran past the limit of {:.1} s (--timeout, or 100 times the best)",
            limit.as_secs_f64()
        );
        Self::Fatal(Failure::new(FailureKind::Timeout, reason))
    }

    pub(super) fn crashed(reason: impl ToString) -> Self {
        Self::Fatal(Failure::new(FailureKind::Crashed, reason))
    }
}

impl From<Stop> for anyhow::Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Out(failure) | Stop::Fatal(failure) => failure.into(),
            Stop::Fault(reason) => anyhow::anyhow!(reason),
        }
    }
}

/// Spins for `spin`, and then sleeps between looks.
pub(super) fn wait_until(
    limit: Duration,
    spin: Duration,
    is_done: impl Fn() -> Result<bool, Stop>,
) -> Result<(), Stop> {
    let began = Instant::now();
    loop {
        // Read before asking, so that a pause of this process is not taken for a hang.
        let waited = began.elapsed();
        if is_done()? {
            return Ok(());
        } else if waited > limit {
            return Err(Stop::timeout(limit));
        } else if waited >= spin {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}
