//! Kernel Launcher's wisdom files: the best configuration for each device and problem size.

mod compare;
mod convert;
mod edit;
mod file;
mod folder;
mod line;
mod lookup;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value as Json, json};

pub use self::compare::{Change, Side, diff};
pub use self::file::{Merge, WisdomFile};
pub use self::folder::{Folder, read_file, read_text};
pub use self::line::Listing;
pub use self::lookup::{Index, Match};
use crate::metric::Objective;
use crate::problem::ProblemSize;
use crate::space::Config;
use crate::trial::Millis;
use crate::wire::StudyStatus;

/// The key as Kernel Launcher writes it in file names. Two keys can give the same text.
pub fn sanitize(key: &str) -> String {
    let keep = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    key.bytes().map(|byte| if keep(byte) { char::from(byte) } else { '_' }).collect()
}

pub fn file_name(key: &str) -> String {
    format!("{}.wisdom", sanitize(key))
}

/// A winner, ready to be merged into a file.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    /// In the order of the problem's parameters.
    pub config: Config,
    pub size: ProblemSize,
    pub time: Millis,
    /// The name and value of the objective, if that is not time.
    pub score: Option<(String, f64)>,
    pub device_name: String,
    pub simulated: bool,
    pub verified: bool,
    /// Whether it replaces a verified record even if it is not verified itself.
    pub is_forced: bool,
    /// If present, it replaces only a record of one of these configurations.
    pub compared_with: Option<Vec<Config>>,
    /// The problem's hash and the toolchain's versions, as entries of the record's `environment`.
    pub origin: Map<String, Json>,
    /// What else `environment` says of the measurement.
    pub provenance: Map<String, Json>,
}

impl Record {
    /// The record of a study that has a winner.
    pub fn of(study: &StudyStatus) -> Option<Self> {
        let finals = study.finals()?;
        let timing = finals.winner.outcome.timing()?;
        let versions =
            study.toolchain.0.iter().map(|(part, version)| (format!("{part}_version"), json!(version)));
        let rounded = |value: f64, scale: f64| (value * scale).round() / scale;
        let provenance = [
            ("date", json!(finals.date)),
            ("job", json!(study.job)),
            ("samples", json!(timing.samples_ms.len())),
            ("spread_ms", json!(rounded(timing.spread().0, 1e6))),
            ("interval_ms", json!(Millis::estimate(&timing.samples_ms).interval)),
            ("speedup", json!(study.speedup().map(|factor| rounded(factor, 1e3)))),
        ];
        Some(Self {
            config: finals.winner.config.clone(),
            size: study.problem_size,
            time: timing.median(),
            score: study
                .objective
                .as_ref()
                .zip(study.cost(&finals.winner))
                .map(|(own, cost)| (Objective::label(Some(own)), cost.median)),
            device_name: study.device.name.clone(),
            simulated: study.device.is_simulated(),
            verified: timing.verified,
            is_forced: false,
            compared_with: None,
            origin: versions.chain([("problem".to_owned(), json!(study.problem))]).collect(),
            provenance: provenance
                .into_iter()
                .chain(timing.disturbed.iter().map(|why| ("disturbed", json!(why))))
                .chain(
                    study
                        .speedup_over_incumbent()
                        .map(|factor| ("speedup_over_incumbent", json!(rounded(factor, 1e3)))),
                )
                .chain(timing.sanitized.then(|| ("sanitized", json!(true))))
                .map(|(name, value)| (name.to_owned(), value))
                .collect(),
        })
    }

    fn has_origin_of(&self, line: &Json) -> bool {
        !self.origin.is_empty() && self.origin.iter().all(|(name, value)| line["environment"][name] == *value)
    }

    /// `config` is in the order of the file.
    fn to_json(&self, config: &Config) -> Json {
        let mut environment = Map::from_iter([("device_name".to_owned(), json!(self.device_name))]);
        environment.extend(self.origin.clone().into_iter().chain(self.provenance.clone()));
        let mut line = json!({"config": config, "problem_size": self.size, "time": self.time, "verified": self.verified, "environment": environment});
        if let Some((objective, value)) = &self.score {
            line[objective] = json!(value);
        }
        if self.simulated {
            line["simulated"] = json!(true);
        }
        line
    }
}
