//! How many samples a candidate gets, and how long a launch may take.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tunefleet_shared::trial::{Millis, Protocol, Stage};
use tunefleet_shared::wire::Brief;

/// Screening ends early if all of a candidate's samples are this many times the best time. The factors
/// are for one, two, and more samples: each further sample makes bad luck less likely.
const HOPELESS_FACTORS: [f64; 3] = [1.2, 1.1, 1.05];
/// The same on a processor, where an interrupt now and then makes a single launch far too slow.
const HOPELESS_FACTORS_IF_ERRATIC: [f64; 3] = [f64::INFINITY, 2.0, 1.25];
/// A finalist that is clearly slower than another by this share gets no more rounds. The margin is wider
/// than the drift of a device's clock during the finals.
const OUTCLASSED_MARGIN: f64 = 0.03;

/// Before the fewest rounds are done, a finalist is dropped if its fastest sample is this many times another's
/// slowest. The factors are for one, two, and more samples.
const FAR_BEHIND_FACTORS: [f64; 3] = [10.0, 2.0, 1.08];
const FAR_BEHIND_FACTORS_IF_ERRATIC: [f64; 3] = [f64::INFINITY, 20.0, 10.0];
/// Seven samples are the fewest for which the winsorized mean discards an outlier and the median has a 95% interval.
pub const MIN_FINAL_ROUNDS: usize = 7;

/// A launch that takes this many times the best time cannot win, and need not be waited for.
const CUT_OFF_FACTOR: f64 = 100.0;
/// No launch is cut off sooner, so that a pause of the machine is not taken for a slow kernel.
const MIN_CUT_OFF: Millis = Millis(2000.0);

/// Screening only has to find the finalists, so it stops at a rough estimate.
const SCREENING: Allowance = Allowance {
    rounds: 2..=15,
    device_time: Millis(100.0),
    rounds_to_trust_error: 5,
    rounds_to_trust_trains: 3,
    target_relative_error: 0.005,
};
/// The finals must tell apart configurations that differ by 1%.
const FINALS: Allowance = Allowance {
    rounds: MIN_FINAL_ROUNDS..=201,
    device_time: Millis(400.0),
    rounds_to_trust_error: 25,
    rounds_to_trust_trains: 11,
    target_relative_error: 0.001,
};

/// When a stage has enough samples.
struct Allowance {
    rounds: RangeInclusive<usize>,
    /// The rounds beyond the fewest must fit in this time.
    device_time: Millis,
    /// From this many rounds on, the standard error is itself known well enough to stop on.
    rounds_to_trust_error: usize,
    /// The same for samples that are trains, whose errors are nearer to normal since each is a mean.
    rounds_to_trust_trains: usize,
    target_relative_error: f64,
}

/// The sampling rules for one group of candidates.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Sampling {
    pub protocol: Protocol,
    pub stage: Stage,
    /// Whether single launches are now and then far too slow, as on a processor.
    pub is_erratic: bool,
    /// Whether only the fastest candidates matter, so that slow ones need few samples.
    minimizes_time: bool,
    /// The study's best time so far.
    best: Option<Millis>,
}

impl Sampling {
    pub fn new(protocol: Protocol, stage: Stage, brief: &Brief) -> Self {
        Self {
            protocol,
            stage,
            is_erratic: false,
            // The front of time against energy needs the times of slow configurations too.
            minimizes_time: brief.is_race && !protocol.energy,
            best: brief.best_ms.filter(|_| protocol.iterations.is_none()),
        }
    }

    /// The user's number of iterations is exact in screening, and a lower limit in the finals.
    fn allowance(&self) -> Allowance {
        match (self.stage, self.protocol.iterations.map(|count| count as usize)) {
            (Stage::Screening, None) => SCREENING,
            (Stage::Screening, Some(asked)) => Allowance { rounds: asked..=asked, ..SCREENING },
            (Stage::Finals, None) => FINALS,
            (Stage::Finals, Some(asked)) => {
                let (fewest, most) = FINALS.rounds.into_inner();
                Allowance { rounds: asked.max(fewest)..=asked.max(most), ..FINALS }
            }
        }
    }

    pub(crate) fn most_rounds(&self) -> usize {
        *self.allowance().rounds.end()
    }

    /// The finals have no time to beat, since they also time the default, however slow it is.
    fn time_to_beat(&self) -> Option<Millis> {
        self.best.filter(|_| self.minimizes_time && self.stage == Stage::Screening)
    }

    pub(crate) fn has_time_to_beat(&self) -> bool {
        self.time_to_beat().is_some()
    }

    /// How long one launch may take.
    pub(crate) fn launch_limit(&self) -> Duration {
        let cut_off =
            self.time_to_beat().map_or(f64::INFINITY, |best| (CUT_OFF_FACTOR * best.0).max(MIN_CUT_OFF.0));
        Millis(self.protocol.timeout_ms.0.min(cut_off)).to_duration()
    }

    /// Whether [`Sampling::launch_limit`] follows from the best time, and not from the user's limit.
    pub(crate) fn has_relative_limit(&self) -> bool {
        self.launch_limit() < self.protocol.timeout_ms.to_duration()
    }

    /// Whether these samples show that the candidate cannot reach the finals.
    pub(crate) fn is_hopeless(&self, samples: &[Millis]) -> bool {
        let Some(best) = self.time_to_beat().filter(|_| !samples.is_empty()) else { return false };
        let factors = if self.is_erratic { HOPELESS_FACTORS_IF_ERRATIC } else { HOPELESS_FACTORS };
        let factor = factors[samples.len().min(factors.len()) - 1];
        samples.iter().all(|sample| sample.0 > factor * best.0)
    }

    /// Whether these samples of a finalist are so far behind another's that more would only cost time.
    fn is_far_behind(&self, samples: &[Millis], field: &[&[Millis]]) -> bool {
        if !self.minimizes_time || self.protocol.iterations.is_some() || samples.is_empty() {
            return false;
        }
        let factors = if self.is_erratic { FAR_BEHIND_FACTORS_IF_ERRATIC } else { FAR_BEHIND_FACTORS };
        let factor = factors[samples.len().min(factors.len()) - 1];
        let fastest = samples.iter().map(|sample| sample.0).fold(f64::INFINITY, f64::min);
        field.iter().any(|rival| rival.iter().all(|sample| sample.0 > 0.0 && factor * sample.0 < fastest))
    }

    /// Whether a finalist with this many samples was dropped early.
    pub(crate) fn is_too_few_to_win(&self, samples: usize) -> bool {
        self.stage == Stage::Finals && samples < MIN_FINAL_ROUNDS
    }

    /// Takes in the time of a screened candidate, which the next ones must beat.
    pub(crate) fn note_time(&mut self, time: Millis) {
        if self.protocol.iterations.is_none() && self.best.is_none_or(|best| time < best) {
            self.best = Some(time);
        }
    }

    /// Which of the open candidates get another round, given their samples and the device time spent.
    pub(crate) fn next_round(&self, field: &[&[Millis]], spent: Millis, are_trains: bool) -> Vec<bool> {
        let allowance = self.allowance();
        let rounds_done = field.iter().map(|samples| samples.len()).min().unwrap_or(0);
        if rounds_done < *allowance.rounds.start() {
            let is_out = |samples: &[Millis]| self.is_hopeless(samples) || self.is_far_behind(samples, field);
            return field.iter().map(|samples| !is_out(samples)).collect();
        }
        let estimates: Vec<_> = field.iter().map(|samples| Millis::estimate(samples)).collect();
        let is_outclassed = |at: usize| {
            self.minimizes_time
                && estimates.iter().any(|other| other.is_clearly_below(estimates[at], OUTCLASSED_MARGIN))
        };
        let open: Vec<bool> =
            (0..field.len()).map(|at| !self.is_hopeless(field[at]) && !is_outclassed(at)).collect();
        let is_precise =
            |at: usize| estimates[at].error <= allowance.target_relative_error * estimates[at].median;
        let rounds_to_trust =
            if are_trains { allowance.rounds_to_trust_trains } else { allowance.rounds_to_trust_error };
        let all_are_precise =
            rounds_done >= rounds_to_trust && (0..field.len()).all(|at| !open[at] || is_precise(at));
        let is_over =
            rounds_done >= *allowance.rounds.end() || spent >= allowance.device_time || all_are_precise;
        open.into_iter().map(|is_open| is_open && !is_over).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many samples each gets, if its times are a base and 0, 1 or 2 steps more, by turns.
    fn counts<const N: usize>(stage: Stage, iterations: Option<u32>, field: [(f64, f64); N]) -> [usize; N] {
        let brief = Brief { best_ms: Some(Millis(1.0)), is_race: true, ..Brief::default() };
        let sampling = Sampling::new(
            Protocol { iterations, timeout_ms: Millis(1e4), ..Protocol::default() },
            stage,
            &brief,
        );
        let (mut samples, mut open) = (field.map(|_| Vec::new()), Vec::from_iter(0..N));
        while !open.is_empty() {
            for &at in &open {
                let round = samples[at].len();
                samples[at].push(Millis(field[at].0 + field[at].1 * (round % 3) as f64));
            }
            let spent = Millis(samples.iter().flatten().map(|time| time.0).sum());
            let mut again = sampling
                .next_round(&Vec::from_iter(open.iter().map(|&at| &samples[at][..])), spent, false)
                .into_iter();
            open.retain(|_| again.next().unwrap());
        }
        samples.map(|taken| taken.len())
    }

    #[test]
    fn screening_spends_its_samples_on_close_and_noisy_configurations() {
        let count = |base, step| counts(Stage::Screening, None, [(base, step)])[0];
        assert_eq!(
            [count(9.0, 0.0), count(1.15, 0.0), count(1.07, 0.0), count(1.0, 0.0), count(1.0, 0.1)],
            [1, 2, 3, 5, 15]
        );
        assert_eq!(counts(Stage::Screening, Some(4), [(900.0, 0.0)]), [4]);
    }

    #[test]
    fn the_finals_drop_the_outclassed_and_go_on_until_the_rest_are_known() {
        assert_eq!(counts(Stage::Finals, None, [(1.0, 0.0), (1.01, 0.0), (1.05, 0.0)]), [25, 25, 7]);
        assert_eq!(
            counts(Stage::Finals, None, [(1.0, 0.0), (1.2, 0.0), (3.0, 0.0), (11.0, 0.0)]),
            [25, 3, 2, 1]
        );
        assert_eq!(counts(Stage::Finals, Some(9), [(1.0, 0.0), (11.0, 0.0)]), [25, 9]);
        assert_eq!(counts(Stage::Finals, None, [(0.1, 0.01), (0.101, 0.01)]), [201, 201]);
        assert_eq!(counts(Stage::Finals, None, [(900.0, 0.0)]), [7]);
    }

    #[test]
    fn finalists_get_the_whole_time_limit() {
        let brief = Brief { best_ms: Some(Millis(1.0)), is_race: true, ..Brief::default() };
        let protocol = Protocol { timeout_ms: Millis(1e4), ..Protocol::default() };
        assert_eq!(Sampling::new(protocol, Stage::Finals, &brief).launch_limit().as_secs(), 10);
    }

    #[test]
    fn the_time_limit_follows_the_best_time() {
        let limit = |best, iterations| {
            let brief = Brief { best_ms: Some(Millis(best)), is_race: true, ..Brief::default() };
            Sampling::new(
                Protocol { iterations, timeout_ms: Millis(1e4), ..Protocol::default() },
                Stage::Screening,
                &brief,
            )
            .launch_limit()
            .as_secs()
        };
        assert_eq!(
            [limit(0.1, None), limit(50.0, None), limit(900.0, None), limit(0.1, Some(1))],
            [2, 5, 10, 10]
        );
    }
}
