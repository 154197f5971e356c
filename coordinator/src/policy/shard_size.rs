//! The size and the timing of shards.

use tunefleet_shared::trial::{Millis, Stage};
use tunefleet_shared::wire::{Allocation, MAX_SHARD};

/// How long a shard should take. It is long enough to bridge a coordinator's restart, and short enough for jobs to
/// take turns.
const TARGET: Millis = Millis(10_000.0);
const FIRST_SHARD: usize = 8;
const GUESSED_PACE: Millis = Millis(1000.0);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Situation {
    /// How many configurations the worker compiles at once.
    pub width: usize,
    /// Device time per trial so far.
    pub pace: Option<Millis>,
    pub proposed: u64,
    pub remaining: u64,
    pub devices: usize,
    /// The strategy learns from results.
    pub learns: bool,
}

pub(crate) fn choose(now: Situation) -> usize {
    let wanted = match now.pace {
        // Small batches let a model learn, and must not depend on the clock.
        _ if now.learns => tunefleet_search::batch_size(now.proposed, now.devices),
        Some(pace) => (TARGET.0.max(3.0 * report_interval(now.devices).0) / pace.0) as usize,
        // A device that asks again before its first report is quick, so its shards double.
        None => FIRST_SHARD.max(now.proposed as usize / now.devices.max(1)),
    };
    // Towards the end shards shrink, so that all devices finish together.
    let share = if now.devices > 1 { now.remaining.div_ceil(2 * now.devices as u64) } else { now.remaining };
    let fewest = if now.learns { now.width / 4 } else { now.width };
    (wanted.max(fewest).clamp(1, MAX_SHARD) as u64).min(share) as usize
}

/// How many more screening trials a worker can make before its allocation ends.
pub(crate) fn capacity(Allocation { time_left_ms, backlog }: Allocation, pace: Option<Millis>) -> usize {
    let trials = |left: Millis| (left.0 / pace.unwrap_or(GUESSED_PACE).0) as usize;
    time_left_ms.map_or(usize::MAX, |left| trials(left).saturating_sub(backlog))
}

/// A shard's length, in screening trials.
pub(crate) fn weight(stage: Stage, configurations: usize) -> usize {
    if stage == Stage::Finals { 4 * configurations } else { configurations }
}

/// How long a worker may collect trials before it reports. It keeps a study at about a hundred reports a second,
/// however many devices share it.
pub(crate) fn report_interval(devices: usize) -> Millis {
    Millis((10.0 * devices as f64).clamp(100.0, 60_000.0))
}

/// How long a shard is left to its device before an idle one may run it too.
pub(crate) fn patience(pace: Option<Millis>) -> Millis {
    pace.map_or(TARGET, |pace| Millis((3.0 * pace.0).max(2000.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allocation_holds_what_fits_behind_its_backlog() {
        let room = |left: Option<f64>, backlog| {
            capacity(Allocation { time_left_ms: left.map(Millis), backlog }, Some(Millis(100.0)))
        };
        assert_eq!(
            [room(Some(1050.0), 3), room(Some(200.0), 3), room(Some(-1.0), 0), room(None, 3)],
            [7, 0, 0, usize::MAX]
        );
    }

    #[test]
    fn shards_follow_the_pace_and_shrink_towards_the_end() {
        let base = Situation {
            width: 1,
            pace: Some(Millis(100.0)),
            proposed: 0,
            remaining: 9999,
            devices: 4,
            learns: false,
        };
        assert_eq!(choose(base), 100);
        assert_eq!(choose(Situation { pace: Some(Millis(0.0)), ..base }), MAX_SHARD);
        assert_eq!(choose(Situation { pace: Some(Millis(1e6)), ..base }), 1);
        assert_eq!(choose(Situation { pace: None, width: 16, ..base }), 16);
        assert_eq!(choose(Situation { pace: None, proposed: 128, ..base }), 32);
        assert_eq!(choose(Situation { remaining: 17, ..base }), 3);
        assert_eq!(choose(Situation { remaining: 17, devices: 1, ..base }), 17);
        assert_eq!(choose(Situation { learns: true, width: 16, ..base }), 4);
    }
}
