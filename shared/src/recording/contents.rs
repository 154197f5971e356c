//! What every reader of recordings fills in.

use crate::problem::ProblemSize;
use crate::trial::{Millis, Outcome, Timing};
use crate::{Invalid, Value, invalid};

#[derive(Default)]
pub(super) struct Contents {
    pub key: Option<String>,
    pub size: Option<ProblemSize>,
    pub device: Option<String>,
    pub names: Vec<String>,
    pub rows: Vec<(Vec<Value>, Outcome)>,
    /// Its tool may measure a configuration again, and the last result counts.
    pub may_repeat: bool,
}

impl Contents {
    /// The first row names the parameters, and the others may have them in any order.
    pub(super) fn add(&mut self, pairs: Vec<(String, Value)>, outcome: Outcome) -> Result<(), Invalid> {
        if self.rows.is_empty() {
            self.names = pairs.iter().map(|(name, _)| name.clone()).collect();
        }
        let value = |name: &String| pairs.iter().find(|(own, _)| own == name).map(|(_, value)| value.clone());
        match self.names.iter().map(value).collect::<Option<_>>().filter(|_| pairs.len() == self.names.len())
        {
            Some(values) => self.rows.push((values, outcome)),
            None => invalid!("it has other parameters than the first"),
        }
        Ok(())
    }

    /// Takes what the first row says of its problem and device, and holds the others to it.
    pub(super) fn agree(
        &mut self,
        key: Option<String>,
        size: Option<ProblemSize>,
        device: Option<String>,
    ) -> Result<(), Invalid> {
        if self.rows.is_empty() {
            (self.key, self.size, self.device) = (key, size, device);
        } else if (&self.key, self.size, &self.device) != (&key, size, &device) {
            invalid!("it is of another key, size or device; a recording is of one problem on one device");
        }
        Ok(())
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

/// How many of them a unit has. Kernel Tuner writes `miliseconds`.
pub(super) fn milliseconds(unit: &str) -> Result<f64, Invalid> {
    Ok(match unit.to_lowercase().as_str() {
        "s" | "seconds" => 1e3,
        "ms" | "milliseconds" | "miliseconds" => 1.0,
        "us" | "µs" | "microseconds" => 1e-3,
        "ns" | "nanoseconds" => 1e-6,
        _ => invalid!("unknown unit of time `{unit}`"),
    })
}
