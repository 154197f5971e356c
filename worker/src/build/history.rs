//! How long a problem's configurations have taken to compile.

use std::collections::HashMap;
use std::time::Duration;

use tunefleet_shared::Value;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Millis;

/// No compiler or generator may take longer. The largest template libraries build in a fraction of it.
pub(super) const COMPILE_LIMIT: Duration = Duration::from_secs(300);
/// Fewer compilations than this say too little of the others.
const MIN_COMPILATIONS: usize = 8;
/// A compilation is cut off once it takes this many times as long as the slowest so far.
const RUNAWAY_FACTOR: f64 = 10.0;
/// It is never cut off sooner than this, since a busy machine can delay any.
const MIN_RUNAWAY_TIME: Duration = Duration::from_secs(60);
/// Expected times are compared in steps of about 10%, so that noise reorders nothing.
const LOG_TIME_STEP: f64 = 0.1;

/// Compile times, summed as logarithms, since the parameters' effects multiply.
#[derive(Default)]
struct LogTimes {
    count: usize,
    sum: f64,
}

impl LogTimes {
    fn add(&mut self, time: Millis) {
        self.count += 1;
        self.sum += time.0.max(1.0).ln();
    }
}

#[derive(Default)]
pub(super) struct History {
    all: LogTimes,
    /// By the position of a parameter and its value.
    by_value: HashMap<(usize, Value), LogTimes>,
    slowest: f64,
}

impl History {
    pub(super) fn add(&mut self, config: &Config, time: Millis) {
        self.all.add(time);
        for setting in config.0.iter().cloned().enumerate() {
            self.by_value.entry(setting).or_default().add(time);
        }
        self.slowest = self.slowest.max(time.0);
    }

    /// Puts the longest first, so that no core is left alone with a long one at the end.
    pub(super) fn order(&self, configs: &mut [Config]) {
        if self.all.count < MIN_COMPILATIONS {
            return;
        }
        let mean = self.all.sum / self.all.count as f64;
        // A value's distance from the mean is shrunk towards zero while it has few compilations.
        let effect = |times: &LogTimes| (times.sum - times.count as f64 * mean) / (times.count as f64 + 1.0);
        configs.sort_by_cached_key(|config| {
            let settings = config.0.iter().cloned().enumerate();
            let log_time: f64 = settings.filter_map(|setting| self.by_value.get(&setting)).map(effect).sum();
            -(log_time / LOG_TIME_STEP) as i64
        });
    }

    /// How long the next compilation may take.
    pub(super) fn limit(&self) -> Duration {
        if self.all.count < MIN_COMPILATIONS {
            return COMPILE_LIMIT;
        }
        Millis(RUNAWAY_FACTOR * self.slowest).to_duration().clamp(MIN_RUNAWAY_TIME, COMPILE_LIMIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_compilations_go_first_and_runaways_are_cut_off() {
        let (mut history, config) =
            (History::default(), |tile: i64, other: i64| Config(vec![tile.into(), other.into()]));
        assert_eq!(history.limit(), COMPILE_LIMIT);
        (0..9).for_each(|step| {
            history.add(&config(step % 3, step), Millis([100.0, 9000.0, 900.0][step as usize % 3]))
        });
        let mut configs = [0, 1, 2].map(|tile| config(tile, 99));
        history.order(&mut configs);
        assert_eq!((configs, history.limit().as_secs()), ([1, 2, 0].map(|tile| config(tile, 99)), 90));
    }
}
