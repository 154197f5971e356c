//! Where the wall time of a run went.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tunefleet_worker::{Activity, Usage};

pub(crate) struct Timings {
    last: Instant,
    rows: Vec<(String, Duration)>,
    total: Duration,
}

impl Timings {
    pub(crate) fn start() -> Self {
        Self { last: Instant::now(), rows: Vec::new(), total: Duration::ZERO }
    }

    /// Puts the time since the last lap down to this.
    pub(crate) fn lap(&mut self, what: &str) {
        let time = std::mem::replace(&mut self.last, Instant::now()).elapsed();
        self.rows.push((what.to_owned(), time));
        self.total += time;
    }

    /// Breaks the last lap down, as the mean over devices.
    pub(crate) fn detail(&mut self, activities: BTreeMap<Activity, Duration>, devices: usize) {
        self.rows.extend(
            activities.into_iter().map(|(what, time)| (format!("  {what}"), time / devices.max(1) as u32)),
        );
    }

    pub(crate) fn say(&self, usage: Usage) {
        let rows = self.rows.iter().cloned().chain([("in all".to_owned(), self.total)]);
        super::say(super::table(
            ["where the time went", "seconds"],
            rows.map(|(what, time)| [what, format!("{:.3}", time.as_secs_f64())]),
        ));
        let Usage { compiled, cached, compile_ms } = usage;
        super::say(format_args!(
            "{compiled} binaries took {:.1} s of all cores' time to compile, and {cached} were cached",
            compile_ms.0 / 1e3
        ));
    }
}
