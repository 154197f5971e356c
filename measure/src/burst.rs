//! Times short kernels on repeated launches, where that is fair.
//!
//! Restoring a kernel's arrays disturbs the device's cache, which changes the time of a short kernel. An
//! application launches it again and again on a warm cache instead. But a kernel that runs on its own
//! output may do other work than on the real input, as one that sorts in place does. A burst measures
//! both effects, so that repeated launches count only if the data makes no difference.
//!
//! The timer adds about 2.5 µs to a launch, and moves in steps of 0.2 µs. So the samples that count are of
//! a *train* of launches, which is timed as one.

use tunefleet_shared::trial::{Millis, Stage};

use crate::device::Restore;

/// From this time on, the state of the cache at the start of a launch changes it by too little to matter.
const CACHE_SENSITIVE_BELOW: Millis = Millis(0.5);
/// Two medians of the same work differ by up to this share.
const RELATIVE_NOISE: f64 = 0.03;
/// Launches on a disturbed cache vary by up to this share of what the disturbance costs.
const DISTURBANCE_NOISE: f64 = 0.2;
/// A little more than one step of a GPU's timer.
const TIMER_STEP: Millis = Millis(0.00025);

/// The most that a GPU's timer adds to a single launch, which is twice what it adds on an H100.
pub(crate) const TIMER_OVERHEAD: Millis = Millis(0.005);

/// A train lasts between half of this time and all of it, so the timer's own share is 0.5% to 1%.
const TRAIN_TIME: Millis = Millis(0.5);
/// All kernels under 15 µs get this many launches in a train, so that the timer's share is the same for all.
pub(crate) const MAX_TRAIN_LENGTH: u32 = 32;

/// Which of the [`Samples`] a launch gives.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum SampleKind {
    Restored,
    Repeated,
    OwnOutput,
    Train,
}

/// One launch of a burst.
pub(crate) struct BurstLaunch {
    pub restore: Option<Restore>,
    /// None for a launch that only lets the caches settle.
    pub sample: Option<SampleKind>,
}

/// The caches settle by the third launch. The two samples that are compared with each other both follow
/// at least three launches, so that only their data differs.
pub(crate) const BURST: [BurstLaunch; 8] = [
    BurstLaunch { restore: Some(Restore::Written), sample: None },
    BurstLaunch { restore: None, sample: None },
    BurstLaunch { restore: None, sample: Some(SampleKind::Repeated) },
    BurstLaunch { restore: None, sample: Some(SampleKind::Train) },
    BurstLaunch { restore: Some(Restore::CachesOnly), sample: Some(SampleKind::OwnOutput) },
    BurstLaunch { restore: None, sample: None },
    BurstLaunch { restore: None, sample: None },
    BurstLaunch { restore: Some(Restore::Written), sample: Some(SampleKind::Restored) },
];

/// This many whole bursts show whether the data makes a difference. If it makes none, later ones end after their train.
pub(crate) fn full_bursts(stage: Stage) -> usize {
    match stage {
        Stage::Screening => 1,
        Stage::Finals => 3,
    }
}

pub(crate) const UP_TO_TRAIN: usize = 4;

/// Whether a kernel gets single launches even where its short rivals get bursts. It cannot beat them.
pub(crate) fn is_far_too_long(launch: Millis) -> bool {
    launch.0 > 10.0 * CACHE_SENSITIVE_BELOW.0
}

/// Whether a kernel is so short that restoring its arrays can change its time.
pub(crate) fn is_cache_sensitive(launch: Millis) -> bool {
    launch < CACHE_SENSITIVE_BELOW
}

/// One candidate's times.
#[derive(Default)]
pub(crate) struct Samples {
    /// Of launches right after its arrays were restored.
    restored: Vec<Millis>,
    /// Of launches right after its own, with the caches as it left them.
    repeated: Vec<Millis>,
    /// Of launches on its own output, with the caches as they are after restoring.
    own_output: Vec<Millis>,
    /// Of trains, divided by their lengths.
    trains: Vec<Millis>,
}

impl Samples {
    pub(crate) fn push(&mut self, kind: SampleKind, time: Millis) {
        match kind {
            SampleKind::Restored => self.restored.push(time),
            SampleKind::Repeated => self.repeated.push(time),
            SampleKind::OwnOutput => self.own_output.push(time),
            SampleKind::Train => self.trains.push(time),
        }
    }

    /// For a kernel that is too long for the state of the cache to matter.
    pub(crate) fn push_as_every_kind(&mut self, time: Millis) {
        for samples in [&mut self.restored, &mut self.repeated, &mut self.own_output, &mut self.trains] {
            samples.push(time);
        }
    }

    pub(crate) fn of_kind(&self, kind: SampleKind) -> &[Millis] {
        match kind {
            SampleKind::Restored => &self.restored,
            SampleKind::Repeated => &self.repeated,
            SampleKind::OwnOutput => &self.own_output,
            SampleKind::Train => &self.trains,
        }
    }

    /// How many launches its next train has. Screening is content with trains of half the length.
    pub(crate) fn train_length(&self, stage: Stage) -> u32 {
        let whole = ((TRAIN_TIME.0 / Millis::median(&self.repeated).0) as u32).clamp(1, MAX_TRAIN_LENGTH);
        match stage {
            Stage::Screening => whole.div_ceil(2),
            Stage::Finals => whole,
        }
    }

    /// A kernel that fills a train alone needs no further launch for it.
    pub(crate) fn count_last_launch_as_train(&mut self) {
        self.trains.extend(self.repeated.last());
    }

    /// Whether the kernel takes as long on its own output as on the real input.
    pub(crate) fn is_independent_of_data(&self) -> bool {
        let restored = Millis::median(&self.restored).0;
        let own_output = Millis::median(&self.own_output).0;
        let disturbance = (own_output - Millis::median(&self.repeated).0).max(0.0);
        let noise = RELATIVE_NOISE * restored + DISTURBANCE_NOISE * disturbance + TIMER_STEP.0;
        own_output.is_finite() && (restored - own_output).abs() <= noise
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_launches_count_only_if_the_data_makes_no_difference() {
        let is_independent = |restored, own_output: &[f64]| {
            let own_output = own_output.iter().copied().map(Millis).collect();
            let samples = Samples {
                restored: vec![Millis(restored)],
                repeated: vec![Millis(0.09)],
                own_output,
                trains: Vec::new(),
            };
            samples.is_independent_of_data()
        };
        assert!(is_independent(0.1, &[0.102, 0.9, 0.099]));
        assert!(!is_independent(0.1, &[0.09]));
        assert!(!is_independent(0.1, &[]));
    }
}
