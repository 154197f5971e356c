//! One line of a wisdom file, and the record in it.

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::Digest;
use crate::problem::ProblemSize;
use crate::space::Config;

/// A record as Kernel Launcher reads it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Listing {
    pub device: String,
    pub problem_size: ProblemSize,
    /// In the order of the file's header.
    pub config: Config,
    /// Its value of the file's objective.
    pub score: f64,
    pub simulated: bool,
    /// The whole line.
    #[serde(skip)]
    pub(super) json: Json,
}

impl Listing {
    pub fn slot(&self) -> (&str, ProblemSize) {
        (&self.device, self.problem_size)
    }

    /// Whether its outputs were checked. Kernel Launcher's own records do not say, and count as unverified.
    pub fn is_verified(&self) -> bool {
        self.json["verified"] == true
    }

    /// Whether it was measured with other parameters than the file has now. It then has no time.
    pub fn is_converted(&self) -> bool {
        self.json["converted"] == true
    }

    /// Whether it says that its outputs were not checked.
    pub fn is_unverified(&self) -> bool {
        self.json["verified"] == false && !self.simulated
    }

    /// Its value of the objective, if that was measured for this configuration.
    pub fn measured_score(&self) -> Option<f64> {
        (!self.is_converted()).then_some(self.score)
    }

    /// The number of the job that wrote it.
    pub fn job(&self) -> Option<i64> {
        self.json["environment"]["job"].as_i64()
    }

    /// The digest of the problem that it was tuned for.
    pub fn problem(&self) -> Option<Digest> {
        self.noted("problem")?.parse().ok()
    }

    /// Its speed over what the application ran before it was tuned.
    pub fn noted_gain(&self) -> Option<f64> {
        let environment = &self.json["environment"];
        environment["speedup_over_incumbent"]
            .as_f64()
            .or(environment["speedup"].as_f64())
            .filter(|_| !self.is_converted())
    }

    /// When it was tuned. A date without an offset, as Kernel Launcher's `tune.py` writes it, is taken as UTC.
    pub(super) fn date(&self) -> Option<Timestamp> {
        let text = self.noted("date")?;
        text.parse().ok().or_else(|| Offset::UTC.to_timestamp(text.parse().ok()?).ok())
    }

    /// A text in its `environment`.
    pub fn noted(&self, name: &str) -> Option<&str> {
        self.json["environment"][name].as_str()
    }
}

#[derive(Clone)]
pub(super) struct Line {
    pub text: String,
    /// `None` for comments, and for lines that Kernel Launcher would skip too.
    pub record: Option<Listing>,
}

impl Line {
    pub(super) fn new(text: String, objective: &str) -> Self {
        let read = || {
            let json: Json = serde_json::from_str(&text).ok()?;
            Some(Listing {
                device: json["environment"]["device_name"].as_str()?.to_owned(),
                problem_size: ProblemSize::deserialize(&json["problem_size"]).ok()?,
                config: Config::deserialize(&json["config"]).ok()?,
                score: json[objective].as_f64()?,
                simulated: json["simulated"] == true,
                json,
            })
        };
        Self { record: read(), text }
    }

    pub(super) fn is_at(&self, slot: (&str, ProblemSize)) -> bool {
        self.record.as_ref().is_some_and(|record| record.slot() == slot)
    }
}
