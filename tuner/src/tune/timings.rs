//! Where the wall time of a run went.

use std::time::{Duration, Instant};

use tunefleet_worker::{Ledger, Usage};

pub struct Timings {
    /// In the order in which they ran.
    pub phases: Vec<Phase>,
    pub compiler: Usage,
}

pub struct Phase {
    pub name: &'static str,
    pub time: Duration,
    /// What the devices did meanwhile, as the mean over them.
    pub activities: Vec<(String, Duration)>,
}

pub(super) struct Stopwatch {
    last_lap: Instant,
    phases: Vec<Phase>,
}

impl Stopwatch {
    pub(super) fn start() -> Self {
        Self { last_lap: Instant::now(), phases: Vec::new() }
    }

    /// Ends a phase of this name.
    pub(super) fn lap(&mut self, name: &'static str) {
        let time = std::mem::replace(&mut self.last_lap, Instant::now()).elapsed();
        self.phases.push(Phase { name, time, activities: Vec::new() });
    }

    /// Adds to the last phase what the devices did in it.
    pub(super) fn break_down(&mut self, ledger: &Ledger, devices: usize) {
        let per_device =
            ledger.totals().into_iter().map(|(what, time)| (what.to_string(), time / devices.max(1) as u32));
        if let Some(phase) = self.phases.last_mut() {
            phase.activities = per_device.collect();
        }
    }

    pub(super) fn finish(self, compiler: Usage) -> Timings {
        Timings { phases: self.phases, compiler }
    }
}
