//! How much work a slot takes on ahead of its device, and how many trials share one request to it.

use std::time::Duration;

/// How many rounds of builds are kept ahead of the device.
const ROUNDS_AHEAD: usize = 3;
/// This many batches take longer than the coordinator needs to cut the next shard.
const BATCHES_AHEAD: usize = 2;
/// A batch should take about this long, which is short enough for a search to stop on time.
const BATCH_TIME: Duration = Duration::from_millis(50);
pub(super) const MAX_BATCH: usize = 64;

/// The work that a slot holds.
#[derive(Clone, Copy, Default)]
pub(super) struct Backlog {
    pub unmeasured: usize,
    /// How many of those are still being built. They are counted only for searches that learn.
    pub unbuilt: usize,
    /// Whether some of it belongs to a search that learns from results.
    pub learns: bool,
    /// Whether other devices work on its study too, so that a request for more may have to queue behind theirs.
    pub is_shared: bool,
    /// Whether screening stands still, since the device waits for a build or runs finals.
    pub device_waits: bool,
}

impl Backlog {
    /// Whether to ask for another shard, given how many builds can run at once and the length of a batch.
    ///
    /// A search that learns proposes worse configurations the more results it lacks. So it gets ahead of the device
    /// by more than one round only while that keeps cores from idling.
    pub(super) fn has_room(self, width: usize, batch: usize) -> bool {
        let is_within_rounds = self.unmeasured <= ROUNDS_AHEAD * width;
        if !self.learns {
            let is_at_last_trial = self.is_shared && self.unmeasured <= 1;
            return is_within_rounds
                || is_at_last_trial
                || (batch > 1 && self.unmeasured <= BATCHES_AHEAD * batch);
        }
        self.unmeasured <= width || (self.device_waits && self.unbuilt <= width && is_within_rounds)
    }
}

/// The length of the next batch, after this many trials took this long.
pub(super) fn next_batch(trials: usize, took: Duration) -> usize {
    let fitting = trials as f64 * BATCH_TIME.div_duration_f64(took);
    (fitting as usize).clamp(1, MAX_BATCH)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_that_learns_gets_ahead_only_while_the_device_waits_and_cores_would_idle() {
        let has_room = |unmeasured, unbuilt, device_waits| {
            Backlog { unmeasured, unbuilt, learns: true, device_waits, is_shared: true }.has_room(16, 1)
        };
        assert!(has_room(16, 0, false) && has_room(30, 10, true));
        assert!(!has_room(30, 10, false) && !has_room(30, 20, true) && !has_room(49, 1, true));
    }

    #[test]
    fn a_device_without_builds_asks_during_its_last_trial_only_if_it_shares_its_study() {
        let has_room =
            |unmeasured, is_shared| Backlog { unmeasured, is_shared, ..Backlog::default() }.has_room(0, 1);
        assert_eq!([has_room(1, true), has_room(2, true), has_room(1, false)], [true, false, false]);
    }

    #[test]
    fn only_quick_trials_share_a_batch() {
        let after = |trials, millis| next_batch(trials, Duration::from_millis(millis));
        assert_eq!([after(1, 500), after(2, 10), after(32, 0)], [1, 10, MAX_BATCH]);
    }
}
