//! What follows when a study's finals have been measured: a winner, other finals, or an end without one.

use tunefleet_measure::MIN_FINAL_ROUNDS;
use tunefleet_measure::winner::{self, Finalist};
use tunefleet_shared::Estimate;
use tunefleet_shared::space::{Config, Point};
use tunefleet_shared::trial::{Failure, Trial};

use crate::model::Progress;

/// Finals in which all contenders fail are followed by finals of the next fastest, up to this many in all.
/// By then over thirty have failed that passed screening, and more are unlikely to do better.
const MAX_FINALS: usize = 4;

/// What the decision rests on, besides the finalists' trials.
pub(crate) struct Situation<'a> {
    pub progress: &'a Progress,
    /// The incumbent and the default, where they are valid and have not failed.
    pub baselines: &'a [Config],
    pub incumbent: Option<&'a Config>,
    /// Whether these finals are no re-check themselves, and another device could repeat them.
    pub can_recheck: bool,
    /// A trial's value of the objective.
    pub cost: &'a (dyn Fn(&Trial) -> Option<Estimate> + Sync),
    /// A configuration's place in the parameters' lists.
    pub locate: &'a (dyn Fn(&Config) -> Option<Point> + Sync),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Decision {
    /// Another device repeats these finals, to tell whether their failures are this device's fault.
    Recheck,
    /// The finals are run again: with the winner that another job has published meanwhile, or without the failed
    /// leaders that made the rest look hopeless.
    Rematch,
    /// The incumbent has failed in a way that says little about it, so no other can be said to beat it.
    IncumbentUnmeasured(Failure),
    /// The finalists that failed are disqualified, and the next fastest take their places.
    Refill,
    /// The finalist at this position wins.
    Winner(usize),
    AllFailed,
    /// Some finalists ran, but the objective has a value for none of them.
    NoCost,
}

pub(crate) fn decide(field: &[Trial], situation: &Situation<'_>) -> Decision {
    let Situation { progress, baselines, incumbent, can_recheck, cost, locate } = *situation;
    let has_failed = |trial: &Trial| trial.outcome.failure().is_some();
    if can_recheck && field.iter().any(has_failed) {
        return Decision::Recheck;
    }

    if baselines.iter().any(|config| field.iter().all(|trial| trial.config != *config)) {
        return Decision::Rematch;
    }
    let of_incumbent = field.iter().find(|trial| incumbent == Some(&trial.config));
    if let Some(failure) =
        of_incumbent.and_then(|trial| trial.outcome.failure()).filter(|failure| failure.provisional)
    {
        return Decision::IncumbentUnmeasured(failure.clone());
    }

    // If only the default or the incumbent is left, the next fastest may still beat it. A finalist that has
    // misbehaved no longer counts as ok.
    let tried =
        progress.disqualified.iter().chain(field).filter(|trial| trial.outcome.misbehaviour().is_none());
    let has_reserves = progress.tally.ok > tried.count() as u64;
    let all_contenders_failed = field.iter().any(has_failed)
        && field.iter().filter(|trial| !baselines.contains(&trial.config)).all(has_failed);
    if all_contenders_failed && has_reserves && progress.finals_rounds < MAX_FINALS {
        return Decision::Refill;
    }

    let finalist = |trial: &Trial| {
        let is_incumbent = incumbent == Some(&trial.config);
        Some(Finalist { point: locate(&trial.config), cost: cost(trial)?, is_incumbent })
    };
    let was_dropped_early = |trial: &Trial| {
        trial.outcome.timing().is_some_and(|timing| timing.samples_ms.len() < MIN_FINAL_ROUNDS)
    };
    match winner::choose(&field.iter().map(finalist).collect::<Vec<_>>()) {
        Some(position) if was_dropped_early(&field[position]) && field.iter().any(has_failed) => {
            Decision::Rematch
        }
        Some(position) => Decision::Winner(position),
        None if field.iter().all(has_failed) => Decision::AllFailed,
        None => Decision::NoCost,
    }
}

#[cfg(test)]
mod tests {
    use tunefleet_shared::trial::{FailureKind, Millis, Outcome, Timing};
    use tunefleet_shared::wire::Tally;

    use super::*;

    /// The finalists have these times, or have hung. The first is the default.
    fn decide_on(times: &[Option<f64>], screened: u64, finals_rounds: usize, can_recheck: bool) -> Decision {
        let trial = |(at, time): (usize, &Option<f64>)| {
            let outcome = match time {
                Some(time) => Outcome::Ok(Timing { samples_ms: vec![Millis(*time); 7], ..Timing::default() }),
                None => Outcome::Failed(Failure::new(FailureKind::Timeout, "")),
            };
            Trial { config: Config(vec![(at as i64).into()]), outcome }
        };
        let field: Vec<_> = times.iter().enumerate().map(trial).collect();
        let situation = Situation {
            progress: &Progress {
                tally: Tally { ok: screened, ..Tally::default() },
                finals_rounds,
                ..Progress::default()
            },
            baselines: &[field[0].config.clone()],
            incumbent: None,
            can_recheck,
            cost: &|trial| Some(Millis::estimate(&trial.outcome.timing()?.samples_ms)),
            locate: &|_| None,
        };
        decide(&field, &situation)
    }

    #[test]
    fn only_finals_with_a_failure_are_rechecked() {
        assert_eq!(decide_on(&[Some(2.0), None, Some(1.0)], 9, 1, true), Decision::Recheck);
        assert_eq!(decide_on(&[Some(2.0), None, Some(1.0)], 9, 1, false), Decision::Winner(2));
        assert_eq!(decide_on(&[Some(2.0), Some(1.0)], 9, 1, true), Decision::Winner(1));
    }

    #[test]
    fn the_default_wins_alone_only_when_no_reserves_or_no_finals_are_left() {
        assert_eq!(decide_on(&[Some(2.0), None], 9, 1, false), Decision::Refill);
        assert_eq!(decide_on(&[Some(2.0), None], 2, 1, false), Decision::Winner(0));
        assert_eq!(decide_on(&[Some(2.0), None], 9, MAX_FINALS, false), Decision::Winner(0));
        assert_eq!(decide_on(&[None, None], 2, 1, false), Decision::AllFailed);
    }
}
