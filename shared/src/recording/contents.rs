//! What every reader of recordings fills in.

use std::collections::HashMap;

use crate::problem::ProblemSize;
use crate::trial::{Millis, Outcome, Timing};
use crate::{Invalid, Value, invalid};

/// Which problem and device a measurement is of, as far as its file says.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Subject {
    pub key: Option<String>,
    pub size: Option<ProblemSize>,
    pub device: Option<String>,
}

pub(super) type Row = (Vec<Value>, Outcome);

#[derive(Default)]
pub(super) struct Contents {
    /// What the next rows are of.
    pub subject: Subject,
    pub names: Vec<String>,
    /// In the order in which their subjects first appear.
    pub groups: Vec<(Subject, Vec<Row>)>,
    pub positions: HashMap<Subject, usize>,
    /// Its tool may measure a configuration again, and the last result counts.
    pub may_repeat: bool,
}

impl Contents {
    /// The first row names the parameters, and the others may have them in any order.
    pub(super) fn add(&mut self, pairs: Vec<(String, Value)>, outcome: Outcome) -> Result<(), Invalid> {
        if self.groups.is_empty() {
            self.names = pairs.iter().map(|(name, _)| name.clone()).collect();
        }
        let value = |name: &String| pairs.iter().find(|(own, _)| own == name).map(|(_, value)| value.clone());
        match self.names.iter().map(value).collect::<Option<_>>().filter(|_| pairs.len() == self.names.len())
        {
            Some(values) => self.push(values, outcome),
            None => invalid!("it has other parameters than the first"),
        }
        Ok(())
    }

    /// The values are in the order of `names`.
    pub(super) fn push(&mut self, values: Vec<Value>, outcome: Outcome) {
        let position = *self.positions.entry(self.subject.clone()).or_insert(self.groups.len());
        if position == self.groups.len() {
            self.groups.push((self.subject.clone(), Vec::new()));
        }
        self.groups[position].1.push((values, outcome));
    }
}

pub(super) fn timed(milliseconds: Option<f64>) -> Result<Outcome, Invalid> {
    match milliseconds {
        Some(time) if time > 0.0 && time.is_finite() => {
            Ok(Outcome::Ok(Timing { samples_ms: vec![Millis(time)], ..Timing::default() }))
        }
        _ => invalid!("it has no time above 0"),
    }
}

/// How many milliseconds a unit of time has. Kernel Tuner spells its own `miliseconds`.
pub(super) fn milliseconds(unit: &str) -> Result<f64, Invalid> {
    Ok(match unit.to_lowercase().as_str() {
        "s" | "seconds" => 1e3,
        "ms" | "milliseconds" | "miliseconds" => 1.0,
        "us" | "µs" | "microseconds" => 1e-3,
        "ns" | "nanoseconds" => 1e-6,
        _ => invalid!("unknown unit of time `{unit}`"),
    })
}
