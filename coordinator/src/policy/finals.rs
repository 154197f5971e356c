//! Who enters the finals, and who wins them.

use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Timing, Trial};

/// How many of the fastest screened configurations enter a round.
pub(crate) const CONTENDERS: usize = 8;
/// A round in which all contenders fail is followed by one with the next fastest.
pub(crate) const MAX_ROUNDS: usize = 4;

/// The incumbent and the default go first, so that they keep their place in an exact tie.
pub(crate) fn field(standing: Vec<Config>, contenders: Vec<Config>, disqualified: &[Trial]) -> Vec<Config> {
    let mut field = Vec::new();
    for config in standing.into_iter().chain(contenders) {
        if !field.contains(&config) && !disqualified.iter().any(|trial| trial.config == config) {
            field.push(config);
        }
    }
    field
}

/// The lowest median, unless the incumbent is within the noise of it.
pub(crate) fn winner(trials: &[Trial], incumbent: Option<&Config>) -> Option<usize> {
    let timed = || {
        trials.iter().enumerate().filter_map(|(position, trial)| Some((position, trial.outcome.timing()?)))
    };
    let best = timed().min_by(|a, b| a.1.median().0.total_cmp(&b.1.median().0))?;
    let holder = timed().find(|(position, _)| Some(&trials[*position].config) == incumbent);
    Some(holder.filter(|holder| !clearly_beats(best.1, holder.1)).unwrap_or(best).0)
}

/// By over 1%, and by over three standard errors of the difference of the medians.
fn clearly_beats(challenger: &Timing, holder: &Timing) -> bool {
    // For normal samples, the median's standard error is 1.86 spreads over the root of their number.
    let error = |timing: &Timing| 1.86 * timing.spread().0 / (timing.samples_ms.len() as f64).sqrt();
    let gain = holder.median().0 - challenger.median().0;
    gain > 0.01 * holder.median().0 && gain > 3.0 * error(challenger).hypot(error(holder))
}

#[cfg(test)]
mod tests {
    use tunefleet_shared::trial::{Millis, Outcome};

    use super::*;

    #[test]
    fn the_incumbent_falls_only_to_a_gain_beyond_the_noise() {
        let trial = |value: i64, samples: [f64; 3]| Trial {
            config: Config(vec![value.into()]),
            outcome: Outcome::Ok(Timing { samples_ms: samples.map(Millis).into(), verified: true }),
        };
        let holder = trial(0, [100.0; 3]);
        let against = |samples| winner(&[holder.clone(), trial(1, samples)], Some(&holder.config));
        assert_eq!([[99.5; 3], [90.0, 95.0, 100.0], [94.9, 95.0, 95.1]].map(against), [0, 0, 1].map(Some));
    }
}
