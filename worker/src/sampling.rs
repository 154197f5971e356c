//! How many timed launches a configuration gets.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tunefleet_shared::trial::{Millis, Protocol, Stage};
use tunefleet_shared::wire::Brief;

/// How far above the best time all of a configuration's samples must be to end its screening after
/// one, two, or more of them.
const HOPELESS: [f64; 3] = [1.2, 1.1, 1.05];
/// The same where single launches are now and then far too slow, as on a processor.
const HOPELESS_IF_ERRATIC: [f64; 3] = [f64::INFINITY, 2.0, 1.25];
/// What a short first launch may lose to cold caches, beyond half its time.
const FIRST_LAUNCH: Millis = Millis(0.03);
/// A finalist that is clearly slower by this share is dropped.
const OUTCLASSED: f64 = 0.03;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Sampling {
    pub protocol: Protocol,
    pub stage: Stage,
    /// Time is the objective.
    is_race: bool,
    best: Option<Millis>,
    pub is_erratic: bool,
}

/// When a stage has enough samples.
struct Allowance {
    rounds: RangeInclusive<usize>,
    /// Rounds beyond the fewest must fit in this.
    time: Millis,
    /// From this many rounds on, estimates with this relative standard error are good enough.
    precise: (usize, f64),
}

impl Sampling {
    pub(crate) fn new(protocol: Protocol, stage: Stage, brief: &Brief) -> Self {
        // The front of time against energy needs the times of slow configurations too.
        let is_race = brief.is_race && !protocol.energy;
        Self {
            protocol,
            stage,
            is_race,
            is_erratic: false,
            best: brief.best_ms.filter(|_| protocol.iterations.is_none()),
        }
    }

    fn allowance(&self) -> Allowance {
        match (self.stage, self.protocol.iterations.map(|count| count as usize)) {
            (Stage::Screening, None) => {
                Allowance { rounds: 2..=15, time: Millis(100.0), precise: (5, 0.005) }
            }
            (Stage::Screening, Some(fixed)) => {
                Allowance { rounds: fixed..=fixed, time: Millis(0.0), precise: (fixed, 0.0) }
            }
            (Stage::Finals, asked) => {
                let asked = asked.unwrap_or(0);
                Allowance { rounds: asked.max(7)..=asked.max(201), time: Millis(400.0), precise: (25, 0.001) }
            }
        }
    }

    pub(crate) fn most_rounds(&self) -> usize {
        *self.allowance().rounds.end()
    }

    /// The time to beat. Finals have none: they also time the default, however slow it is.
    fn bar(&self) -> Option<Millis> {
        self.best.filter(|_| self.is_race && self.stage == Stage::Screening)
    }

    /// For one launch. Something a hundred times slower than the best need not be waited for.
    pub(crate) fn limit(&self) -> Duration {
        let scaled = self.bar().map_or(f64::INFINITY, |best| (100.0 * best.0).max(2000.0));
        Millis(self.protocol.timeout_ms.0.min(scaled)).to_duration()
    }

    /// Whether the very first launch of a short kernel rules it out.
    pub(crate) fn is_hopeless_at_once(&self, first: Millis) -> bool {
        self.is_hopeless(&[Millis(first.0 / 2.0 - FIRST_LAUNCH.0)])
    }

    pub(crate) fn is_hopeless(&self, samples: &[Millis]) -> bool {
        let bar = self.bar().filter(|_| !samples.is_empty());
        let factors = if self.is_erratic { HOPELESS_IF_ERRATIC } else { HOPELESS };
        bar.is_some_and(|best| {
            samples.iter().all(|sample| sample.0 > factors[samples.len().min(3) - 1] * best.0)
        })
    }

    /// Which of those that have had every round get another, after `spent` of device time.
    pub(crate) fn next_round(&self, field: &[&[Millis]], spent: Millis) -> Vec<bool> {
        let (Allowance { rounds, time, precise }, done) =
            (self.allowance(), field.iter().map(|own| own.len()).min().unwrap_or(0));
        if done < *rounds.start() {
            return field.iter().map(|samples| !self.is_hopeless(samples)).collect();
        }
        let estimates: Vec<_> = field.iter().map(|samples| Millis::estimate(samples)).collect();
        let is_outclassed = |at: usize| {
            self.is_race && estimates.iter().any(|other| other.is_clearly_below(estimates[at], OUTCLASSED))
        };
        let open: Vec<bool> =
            (0..field.len()).map(|at| !self.is_hopeless(field[at]) && !is_outclassed(at)).collect();
        let is_known =
            (0..field.len()).all(|at| !open[at] || estimates[at].error <= precise.1 * estimates[at].median);
        let is_over = done >= *rounds.end() || spent >= time || (done >= precise.0 && is_known);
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
                .next_round(&Vec::from_iter(open.iter().map(|&at| &samples[at][..])), spent)
                .into_iter();
            open.retain(|_| again.next().unwrap());
        }
        samples.map(|own| own.len())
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
        assert_eq!(counts(Stage::Finals, None, [(1.0, 0.0), (1.01, 0.0), (1.2, 0.0)]), [25, 25, 7]);
        assert_eq!(counts(Stage::Finals, None, [(0.1, 0.01), (0.101, 0.01)]), [201, 201]);
        assert_eq!(counts(Stage::Finals, None, [(900.0, 0.0)]), [7]);
    }

    #[test]
    fn finalists_get_the_whole_time_limit() {
        let brief = Brief { best_ms: Some(Millis(1.0)), is_race: true, ..Brief::default() };
        let protocol = Protocol { timeout_ms: Millis(1e4), ..Protocol::default() };
        assert_eq!(Sampling::new(protocol, Stage::Finals, &brief).limit().as_secs(), 10);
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
            .limit()
            .as_secs()
        };
        assert_eq!(
            [limit(0.1, None), limit(50.0, None), limit(900.0, None), limit(0.1, Some(1))],
            [2, 5, 10, 10]
        );
    }
}
