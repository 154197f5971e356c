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

/// Launches in a burst, which gives one of each of the [`Samples`].
pub(super) const BURST: u32 = 7;

/// Whether a kernel is so short that restoring its buffers, which disturbs the L2 cache, can
/// change its time.
pub(super) fn feels_the_cache(launch: Millis) -> bool {
    launch < Millis(0.5)
}

/// For one candidate, with its checked launches.
pub(crate) fn most_launches(protocol: Protocol, stage: Stage) -> u32 {
    allowance(protocol, stage).0.end() * BURST + 2
}

/// One candidate's times.
#[derive(Default)]
pub(super) struct Samples {
    /// Right after its buffers were restored.
    pub fresh: Vec<Millis>,
    /// Right after its own launches, with the caches as it left them.
    pub repeated: Vec<Millis>,
    /// On its own output, with the caches as for `fresh`.
    pub stale: Vec<Millis>,
}

impl Samples {
    /// Whether the kernel takes as long on its own output as on the captured input. One that
    /// sorts in place does not, and its repeated launches say nothing.
    pub(super) fn repeats_alike(&self) -> bool {
        let [fresh, stale, repeated] =
            [&self.fresh, &self.stale, &self.repeated].map(|s| Millis::median(s).0);
        // Launches on a disturbed cache vary in proportion to what the disturbance costs.
        let noise = 0.03 * fresh + 0.2 * (stale - repeated).max(0.0) + 0.00025;
        stale.is_finite() && (fresh - stale).abs() <= noise
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_launches_count_only_if_the_data_makes_no_difference() {
        let alike = |fresh, stale: &[f64]| {
            let stale = stale.iter().copied().map(Millis).collect();
            Samples { fresh: vec![Millis(fresh)], repeated: vec![Millis(0.09)], stale }.repeats_alike()
        };
        assert!(alike(0.1, &[0.102, 0.9, 0.099]));
        assert!(!alike(0.1, &[0.09]));
        assert!(!alike(0.1, &[]));
    }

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
