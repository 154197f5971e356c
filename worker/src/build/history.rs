//! How long a problem's configurations have taken to compile.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tunefleet_measure::Fault;
use tunefleet_shared::Value;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Failure, FailureKind, Millis};

/// No compiler or generator may take longer. The largest template libraries build in a fraction of it.
pub(super) const COMPILE_LIMIT: Duration = Duration::from_secs(300);
/// Fewer compilations than this say too little of the others.
const MIN_COMPILATIONS: usize = 8;
/// A compilation is cut off once it takes this many times as long as the slowest so far.
const RUNAWAY_FACTOR: f64 = 10.0;
/// The same, while there are too few compilations to know how much they differ.
const EARLY_RUNAWAY_FACTOR: f64 = 30.0;
/// It is never cut off sooner than this, since a busy machine can delay any.
const MIN_RUNAWAY_TIME: Duration = Duration::from_secs(20);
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

    /// How long a compilation may take, by those that have ended so far.
    pub(super) fn limit(&self) -> Duration {
        let factor = match self.all.count {
            0 => return COMPILE_LIMIT,
            1..MIN_COMPILATIONS => EARLY_RUNAWAY_FACTOR,
            _ => RUNAWAY_FACTOR,
        };
        Millis(factor * self.slowest).to_duration().clamp(MIN_RUNAWAY_TIME, COMPILE_LIMIT)
    }
}

/// Runs a compiler or a generator, and cuts it off once it has taken longer than the history allows. That is asked
/// anew as others end, since in a small space all start at once.
pub(super) async fn unless_runaway<T>(
    history: &Mutex<History>,
    who: &str,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let began = Instant::now();
    let overdue = async {
        while began.elapsed() < history.lock().unwrap_or_else(PoisonError::into_inner).limit() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        biased;
        result = work => result,
        () = overdue => {
            let reason = format!("{who} gave no answer in {} s", began.elapsed().as_secs());
            // Among slower builds it might have had the time.
            Err(Failure::new(FailureKind::CompileError, reason).into_provisional().into())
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
        assert_eq!(history.limit(), COMPILE_LIMIT);
        history.add(&config(0, 0), Millis(100.0));
        assert_eq!(history.limit(), MIN_RUNAWAY_TIME);
        (0..9).for_each(|step| {
            history.add(&config(step % 3, step), Millis([100.0, 9000.0, 900.0][step as usize % 3]))
        });
        let mut configs = [0, 1, 2].map(|tile| config(tile, 99));
        history.order(&mut configs);
        assert_eq!((configs, history.limit().as_secs()), ([1, 2, 0].map(|tile| config(tile, 99)), 90));
    }
}
