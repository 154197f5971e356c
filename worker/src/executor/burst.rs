//! Short kernels are timed on repeated launches, where that is fair.

use tunefleet_shared::trial::Millis;

/// Launches in a burst, which gives one of each of the [`Samples`].
pub(super) const LAUNCHES: u32 = 7;

/// Whether a kernel is so short that restoring its buffers, which disturbs the L2 cache, can
/// change its time.
pub(super) fn feels_the_cache(launch: Millis) -> bool {
    launch < Millis(0.5)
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

    pub(super) fn of_kind(&self, repeated: bool) -> &[Millis] {
        if repeated { &self.repeated } else { &self.fresh }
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
}
