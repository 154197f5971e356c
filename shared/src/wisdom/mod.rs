//! Kernel Launcher's wisdom files: the best configuration for each device and problem size.

mod file;
mod folder;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value as Json, json};

pub use self::file::{Merge, WisdomFile};
pub use self::folder::Folder;
use crate::problem::ProblemSize;
use crate::space::Config;
use crate::trial::Millis;
use crate::wire::{StudyStatus, Verdict};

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
    pub device_name: String,
    pub simulated: bool,
    pub verified: bool,
    /// Further entries of the record's `environment`.
    pub environment: Map<String, Json>,
}

impl Record {
    /// The record of a study that has a winner.
    pub fn of(study: &StudyStatus) -> Option<Self> {
        let Some(Verdict::Winner(finals)) = &study.verdict else { return None };
        let timing = finals.winner.outcome.timing()?;
        let versions =
            study.toolchain.0.iter().map(|(part, version)| (format!("{part}_version"), json!(version)));
        Some(Self {
            config: finals.winner.config.clone(),
            size: study.problem_size,
            time: timing.median(),
            device_name: study.device.name.clone(),
            simulated: study.device.is_simulated(),
            verified: timing.verified,
            environment: versions.chain([("date".to_owned(), json!(finals.date))]).collect(),
        })
    }
}
