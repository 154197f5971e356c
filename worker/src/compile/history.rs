//! How long a problem's configurations have taken to compile.

use std::collections::HashMap;
use std::time::Duration;

use tunefleet_shared::Value;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Millis;

use super::command::TIME_LIMIT;

/// Fewer compilations than this say too little.
const ENOUGH: f64 = 8.0;
/// A runaway takes this many times as long as the slowest so far, and at least a minute.
const RUNAWAY: f64 = 10.0;

/// Counts and sums of the logarithms of times.
#[derive(Default)]
pub(super) struct History {
    all: (f64, f64),
    by_value: HashMap<(usize, Value), (f64, f64)>,
    slowest: f64,
}

impl History {
    pub(super) fn add(&mut self, config: &Config, time: Millis) {
        let add =
            |(count, sum): &mut (f64, f64)| (*count, *sum) = (*count + 1.0, *sum + time.0.max(1.0).ln());
        add(&mut self.all);
        config
            .0
            .iter()
            .cloned()
            .enumerate()
            .for_each(|setting| add(self.by_value.entry(setting).or_default()));
        self.slowest = self.slowest.max(time.0);
    }

    /// The longest first, so that no core is left alone with a long one at the end.
    pub(super) fn order(&self, configs: &mut [Config]) {
        let effect = |setting| {
            self.by_value
                .get(&setting)
                .map_or(0.0, |(count, sum)| (sum - count * self.all.1 / self.all.0) / (count + 1.0))
        };
        if self.all.0 >= ENOUGH {
            // In steps of about 10%, so that noise reorders nothing.
            configs.sort_by_cached_key(|config| {
                -(10.0 * config.0.iter().cloned().enumerate().map(effect).sum::<f64>()) as i64
            });
        }
    }

    pub(super) fn limit(&self) -> Duration {
        if self.all.0 < ENOUGH {
            TIME_LIMIT
        } else {
            Millis(RUNAWAY * self.slowest).to_duration().clamp(Duration::from_secs(60), TIME_LIMIT)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_compilations_go_first_and_runaways_are_cut_off() {
        let (mut history, config) =
            (History::default(), |tile: i64, other: i64| Config(vec![tile.into(), other.into()]));
        assert_eq!(history.limit(), TIME_LIMIT);
        (0..9).for_each(|step| {
            history.add(&config(step % 3, step), Millis([100.0, 9000.0, 900.0][step as usize % 3]))
        });
        let mut configs = [0, 1, 2].map(|tile| config(tile, 99));
        history.order(&mut configs);
        assert_eq!((configs, history.limit().as_secs()), ([1, 2, 0].map(|tile| config(tile, 99)), 90));
    }
}
