//! How many timed launches a configuration gets.

use std::ops::RangeInclusive;

use tunefleet_shared::trial::{Millis, Protocol, Stage};

/// The fewest and most samples, and the device time that they should fit in.
fn allowance(protocol: Protocol, stage: Stage) -> (RangeInclusive<u32>, Millis) {
    match (stage, protocol.iterations) {
        (Stage::Screening, None) => (2..=7, Millis(100.0)),
        (Stage::Screening, Some(fixed)) => (fixed..=fixed, Millis(0.0)),
        (Stage::Finals, asked) => (asked.unwrap_or(0).max(7)..=asked.unwrap_or(0).max(101), Millis(300.0)),
    }
}

/// `round` is how long one launch of every candidate takes.
pub(super) fn rounds(protocol: Protocol, stage: Stage, round: Millis) -> u32 {
    let (range, time) = allowance(protocol, stage);
    ((time.0 / round.0) as u32).clamp(*range.start(), *range.end())
}

/// Whether a launch is cheap enough for an untimed one that warms the caches after checking.
pub(super) fn warms_up(launch: Millis) -> bool {
    launch < Millis(5.0)
}

/// For one candidate, with its checked launch and its warm-up.
pub(in crate::cuda) fn most_launches(protocol: Protocol, stage: Stage) -> u32 {
    allowance(protocol, stage).0.end() + 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_kernels_get_fewer_samples_unless_the_count_is_fixed() {
        let free = Protocol { iterations: None, timeout_ms: Millis(1.0) };
        let fixed = Protocol { iterations: Some(200), ..free };
        assert_eq!([0.0, 20.0, 900.0].map(|ms| rounds(free, Stage::Screening, Millis(ms))), [7, 5, 2]);
        assert_eq!([0.1, 10.0, 900.0].map(|ms| rounds(free, Stage::Finals, Millis(ms))), [101, 30, 7]);
        assert_eq!(
            [Stage::Screening, Stage::Finals].map(|stage| rounds(fixed, stage, Millis(900.0))),
            [200, 200]
        );
    }
}
