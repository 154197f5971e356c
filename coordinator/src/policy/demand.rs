//! How many workers a pool should ask for.

use std::time::Duration;

use tunefleet_shared::device::{Device, DeviceClass};
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{Entry, PoolStatus, Selector};

const LONGEST_BACK_OFF: Duration = Duration::from_secs(600);

/// Whether a problem still needs a study on a class that the pool has, or may have. `studied` are the classes on
/// which it has one.
pub(crate) fn awaits(entry: &Entry, studied: &[&DeviceClass], pool: &PoolStatus) -> bool {
    if pool.devices.is_empty() {
        let takes_all = matches!(&entry.devices, Selector::Named(names) if names.is_empty());
        return takes_all || !entry.devices.unmet(studied).is_empty();
    }
    pool.devices.iter().any(|device: &Device| entry.takes(device) && !studied.contains(&&device.class))
}

/// The open work on one class of a pool.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Work {
    pub studies: usize,
    /// The device time that is left, summed over the studies whose pace is known.
    pub time: Millis,
    /// The devices that can take it now, wherever they came from.
    pub devices: usize,
}

impl Work {
    /// How many more devices could be added so that each still has `share` of work. If there is any work, one device
    /// is worth asking for.
    pub(crate) fn lacks(self, share: Millis) -> usize {
        let worth = ((self.time.0 / share.0) as usize).max(self.studies.min(1));
        worth.saturating_sub(self.devices)
    }
}

/// How many requests should wait in the queue.
pub(crate) fn queue_length(lacking: usize, workers: usize, max_workers: usize, max_queued: usize) -> usize {
    lacking.min(max_queued).min(max_workers.saturating_sub(workers))
}

/// How long to wait before asking a pool again, after this many failures in a row.
pub(crate) fn back_off(first: Duration, failures: u32) -> Duration {
    first.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST_BACK_OFF)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_follow_the_work_up_to_the_limits() {
        let lacks = |studies, minutes: f64, devices| {
            Work { studies, time: Millis(minutes * 60e3), devices }.lacks(Millis(60e3))
        };
        assert_eq!([lacks(0, 0.0, 0), lacks(9, 0.0, 0), lacks(1, 0.5, 1), lacks(1, 5.5, 2)], [0, 1, 0, 3]);
        assert_eq!([0, 3, 4, 9].map(|workers| queue_length(5, workers, 4, 2)), [2, 1, 0, 0]);
    }

    #[test]
    fn the_wait_doubles_up_to_ten_minutes() {
        assert_eq!(
            [0, 1, 5, 6, 999].map(|n| back_off(Duration::from_secs(10), n).as_secs()),
            [10, 20, 320, 600, 600]
        );
    }
}
