//! Jobs and their studies, as users submit and follow them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::{JobId, StudyId};
use crate::Digest;
use crate::device::{DeviceClass, Toolchain};
use crate::problem::ProblemSize;
use crate::space::{Config, Count};
use crate::trial::{FailureKind, Millis, Outcome, Protocol, Trial};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StrategyName {
    Auto,
    Exhaustive,
    Random,
    Block,
    Bayes,
}

/// How each study of a job searches, and when it stops.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Search {
    pub strategy: StrategyName,
    pub seed: u64,
    pub max_evals: Option<u64>,
    /// Device time for screening. Waiting and finals do not count.
    pub time_ms: Option<Millis>,
}

/// Which device classes a problem is tuned for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selector {
    /// Exactly these.
    Classes(Vec<DeviceClass>),
}

impl Selector {
    pub fn selects(&self, class: &DeviceClass) -> bool {
        match self {
            Self::Classes(classes) => classes.contains(class),
        }
    }
}

/// One problem of a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The uploaded problem.
    pub problem: Digest,
    pub devices: Selector,
    /// The configuration in use today, by device name. It gets a place in the finals.
    #[serde(default)]
    pub incumbents: BTreeMap<String, Config>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct JobSettings {
    pub search: Search,
    pub protocol: Protocol,
    /// Measure again what is already stored.
    #[serde(default)]
    pub remeasure: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub entries: Vec<Entry>,
    pub settings: JobSettings,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Submitted {
    pub job: JobId,
    /// An equal job was still running, and this is that job.
    pub resumed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobState {
    Running,
    Finished,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobStatus {
    pub id: JobId,
    pub state: JobState,
    pub settings: JobSettings,
    pub studies: Vec<StudyStatus>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Screening,
    Finals,
    Finished,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StudyStatus {
    pub id: StudyId,
    /// The position of its problem in the job.
    pub entry: usize,
    pub key: String,
    pub problem_size: ProblemSize,
    pub parameters: Vec<String>,
    pub device: DeviceClass,
    pub toolchain: Toolchain,
    pub phase: Phase,
    /// The valid configurations on this device class.
    pub space: Count,
    pub tally: Tally,
    pub verdict: Option<Verdict>,
}

/// A study's screening trials, summed up.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub ok: u64,
    pub failed: BTreeMap<FailureKind, u64>,
    /// How many of the trials came from earlier studies.
    pub reused: u64,
    pub spent_ms: Millis,
    pub best: Option<(Config, Millis)>,
    /// Of the default configuration. The finals replace it.
    pub default: Option<Outcome>,
}

impl Tally {
    pub fn trials(&self) -> u64 {
        self.ok + self.failed.values().sum::<u64>()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Winner(Finals),
    /// Why there is none.
    NoWinner(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finals {
    pub winner: Trial,
    /// The other finalists.
    pub others: Vec<Trial>,
    /// RFC 3339, in UTC.
    pub date: String,
}

/// A screening trial as stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredTrial {
    /// Rises in the order of storing.
    pub number: i64,
    pub trial: Trial,
}
