//! When a study has searched enough.

use tunefleet_shared::wire::{Gain, Search, Tally};

/// A smaller improvement is no gain: it may be noise.
const GAIN: f64 = 0.005;

/// The last gain, after a trial with this cost has been counted.
pub(crate) fn last_gain(tally: &Tally, cost: Option<f64>) -> Option<Gain> {
    let is_gain = |cost: &f64| tally.last_gain.is_none_or(|last| *cost < last.cost - GAIN * last.cost.abs());
    cost.filter(is_gain).map(|cost| Gain { trial: tally.trials(), cost }).or(tally.last_gain)
}

pub(crate) fn is_reached(search: &Search, tally: &Tally, space: u128) -> bool {
    let since_gain = tally.trials() - tally.last_gain.map_or(0, |gain| gain.trial).min(tally.trials());
    let others = [
        search.time_ms.map(|limit| tally.spent_ms >= limit),
        search.target_ms.map(|target| tally.best.as_ref().is_some_and(|best| best.time_ms <= target)),
        search.patience.map(|patience| tally.ok > 0 && since_gain >= patience),
    ];
    // A limit on the count of trials needs no check here unless it is combined with others, since the search then
    // simply proposes no more.
    let counts = search
        .trial_limits(space)
        .filter(|_| search.until_all)
        .map(|limit| u128::from(tally.trials()) >= limit);
    let reached = Vec::from_iter(others.into_iter().flatten().chain(counts));
    reached.contains(&true) && !(search.until_all && reached.contains(&false))
}

#[cfg(test)]
mod tests {
    use tunefleet_shared::space::Config;
    use tunefleet_shared::trial::{Millis, Outcome, Timing, Trial};

    use super::*;

    /// The times fall by 1 from 10 to 5, and then by next to nothing.
    fn trials_until(search: Search) -> u64 {
        let mut tally = Tally::default();
        while !is_reached(&search, &tally, 100) && u128::from(tally.trials()) < search.most_trials(100) {
            let time = 10.0 - (tally.ok as f64).min(5.0) - 1e-4 * tally.ok as f64;
            tally.add(&Trial {
                config: Config(vec![]),
                outcome: Outcome::Ok(Timing { samples_ms: vec![Millis(time)], ..Timing::default() }),
            });
            (tally.last_gain, tally.spent_ms.0) = (last_gain(&tally, Some(time)), tally.spent_ms.0 + 1.0);
        }
        tally.trials()
    }

    #[test]
    fn limits_hold_alone_and_together() {
        let none = Search::default();
        let (target_ms, patience, fraction) = (Some(Millis(7.0)), Some(10), Some(0.255));
        let alone =
            [none, Search { target_ms, ..none }, Search { patience, ..none }, Search { fraction, ..none }];
        assert_eq!(alone.map(trials_until), [100, 4, 16, 26]);
        let several = Search { patience, fraction, time_ms: Some(Millis(12.0)), ..none };
        assert_eq!([several, Search { until_all: true, ..several }].map(trials_until), [12, 26]);
    }
}
