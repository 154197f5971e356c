//! Jobs and their studies, as users submit and follow them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use utoipa::ToSchema;

use super::{JobId, StudyId};
use crate::device::{Device, DeviceClass, Needs, Toolchain};
use crate::metric::{Metric, Objective, Setting};
use crate::problem::ProblemSize;
use crate::space::{Config, Count};
use crate::trial::{FailureKind, Millis, Outcome, Protocol, Trial};
use crate::wisdom::Merge;
use crate::{Digest, Estimate, is_default};

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StrategyName {
    #[default]
    Auto,
    Exhaustive,
    Random,
    Block,
    Bayes,
    Genetic,
    Annealing,
    Pso,
}

/// How each study of a job searches, and when it stops.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Search {
    pub strategy: StrategyName,
    pub seed: u64,
    pub max_evals: Option<u64>,
    /// Device time for screening. Waiting and finals do not count.
    pub time_ms: Option<Millis>,
    /// The share of the valid configurations to measure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fraction: Option<f64>,
    /// A time that is good enough.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_ms: Option<Millis>,
    /// How many trials in a row may bring no gain.
    #[serde(default, skip_serializing_if = "is_default")]
    pub patience: Option<u64>,
    /// It stops when all of its limits are reached, and not at the first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub until_all: bool,
    /// Other studies' trials do not steer it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_transfer: bool,
}

impl Search {
    /// The most trials that it makes in a space of this size.
    pub fn most_trials(&self, space: u128) -> u128 {
        let limits = self.trial_limits(space);
        let has_others = self.time_ms.is_some() || self.stops_on_results();
        let limit = if self.until_all { limits.max().filter(|_| !has_others) } else { limits.min() };
        limit.unwrap_or(space).min(space)
    }

    pub fn trial_limits(&self, space: u128) -> impl Iterator<Item = u128> + use<> {
        let share = self.fraction.map(|fraction| (fraction * space as f64).ceil() as u128);
        self.max_evals.map(u128::from).into_iter().chain(share)
    }

    pub fn stops_on_results(&self) -> bool {
        self.target_ms.is_some() || self.patience.is_some()
    }
}

/// Which device classes a problem is tuned for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Selector {
    /// Exactly these.
    Classes(Vec<DeviceClass>),
    /// Those whose name has the words of any of these. With none, all.
    Named(Vec<String>),
}

impl Selector {
    pub fn selects(&self, class: &DeviceClass) -> bool {
        match self {
            Self::Classes(classes) => classes.contains(class),
            Self::Named(names) => names.is_empty() || names.iter().any(|name| class.is_called(name)),
        }
    }

    /// What it asks for and none of `found` is, in words.
    pub fn unmet(&self, found: &[&DeviceClass]) -> Vec<String> {
        match self {
            Self::Classes(all) => all
                .iter()
                .filter(|class| !found.contains(class))
                .map(|class| format!("a device of the class {class}"))
                .collect(),
            Self::Named(names) if names.is_empty() && found.is_empty() => vec!["a device".into()],
            Self::Named(names) => {
                let absent = names.iter().filter(|name| !found.iter().any(|class| class.is_called(name)));
                absent.map(|name| format!("a device called `{name}`")).collect()
            }
        }
    }
}

/// One problem of a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Entry {
    /// The uploaded problem.
    pub problem: Digest,
    pub devices: Selector,
    /// The configuration in use today, by device name. It gets a place in the finals, as does
    /// the coordinator's own record where none is given.
    #[serde(default)]
    pub incumbents: BTreeMap<String, Config>,
    /// Of the problem. The coordinator fills it in.
    #[serde(default)]
    pub needs: Needs,
    /// Uploaded results from elsewhere, which steer the search.
    #[serde(default)]
    pub priors: Vec<Digest>,
}

impl Entry {
    /// Whether the device is selected, and can run the problem.
    pub fn takes(&self, device: &Device) -> bool {
        self.devices.selects(&device.class) && self.needs.are_met(&device.class, device.reach)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobSettings {
    pub search: Search,
    pub protocol: Protocol,
    /// Measure again what is already stored.
    #[serde(default)]
    pub remeasure: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Submission {
    pub entries: Vec<Entry>,
    pub settings: JobSettings,
    /// Higher goes first. Jobs of one priority take turns.
    #[serde(default)]
    pub priority: i32,
    /// A submission joins an equal running job only if this is equal too.
    #[serde(default)]
    pub scope: Option<Digest>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Submitted {
    pub job: JobId,
    /// An equal job was still running, and this is that job.
    pub resumed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobState {
    Running,
    Finished,
    Cancelled,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobSummary {
    pub id: JobId,
    pub state: JobState,
    pub priority: i32,
    /// RFC 3339, in UTC.
    pub submitted: String,
    pub problems: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobStatus {
    pub job: JobSummary,
    pub settings: JobSettings,
    /// Why work is not moving, and what would move it.
    pub waiting: Vec<String>,
    pub studies: Vec<StudyStatus>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Screening,
    Finals,
    Finished,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StudyStatus {
    pub id: StudyId,
    pub job: JobId,
    pub problem: Digest,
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
    pub delivery: Option<Delivery>,
    #[serde(default)]
    pub metrics: Vec<Metric>,
    #[serde(default)]
    pub objective: Option<Objective>,
}

impl StudyStatus {
    fn setting(&self) -> Setting<'_> {
        Setting { parameters: &self.parameters, size: self.problem_size, device: &self.device.attributes }
    }

    /// Its value of the objective, of which lower is better.
    pub fn cost(&self, trial: &Trial) -> Option<Estimate> {
        let costs =
            Objective::costs(self.objective.as_ref(), self.setting(), &trial.config, trial.outcome.timing()?);
        (!costs.is_empty()).then(|| Estimate::of(costs))
    }

    /// The name and value of each metric, for a trial that is ok.
    pub fn metrics_of(&self, trial: &Trial) -> impl Iterator<Item = (&str, Option<f64>)> {
        let setting = self.setting();

        self.metrics
            .iter()
            .map(move |metric| (metric.name.as_str(), metric.value(setting, &trial.config, &trial.outcome)))
    }

    pub fn finals(&self) -> Option<&Finals> {
        match &self.verdict {
            Some(Verdict::Winner(finals)) => Some(finals),
            _ => None,
        }
    }

    /// Why it has no record.
    pub fn error(&self) -> Option<&str> {
        match (&self.verdict, &self.delivery) {
            (Some(Verdict::NoWinner(reason) | Verdict::Dropped(reason)), _) => Some(reason),
            (_, Some(Delivery { merge: Merge::Refused(reason), .. })) => Some(reason),
            _ => None,
        }
    }

    /// Those of a job's studies whose problem has no winner on their class, under any toolchain.
    pub fn unanswered(studies: &[Self]) -> impl Iterator<Item = &Self> {
        let answers = |one: &Self, other: &Self| {
            other.device == one.device && other.finals().is_some() && other.error().is_none()
        };
        let siblings = studies.chunk_by(|a, b| a.entry == b.entry);
        siblings
            .flat_map(move |all| all.iter().filter(move |one| !all.iter().any(|other| answers(one, other))))
    }

    /// The share of the space that it has measured.
    pub fn coverage(&self) -> f64 {
        (self.tally.trials() as f64 / self.space.configurations.max(1) as f64).min(1.0)
    }

    /// Whether it has left configurations out, and gained in the last third of its trials.
    pub fn was_improving(&self) -> bool {
        self.coverage() < 1.0
            && self.tally.last_gain.is_some_and(|gain| 3 * gain.trial > 2 * self.tally.trials())
    }

    /// Of the winner over the default.
    pub fn speedup(&self) -> Option<f64> {
        Some(self.tally.default.as_ref()?.time()?.0 / self.finals()?.winner.outcome.time()?.0)
    }
}

/// What became of a winner.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    pub file: String,
    pub merge: Merge,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Best {
    pub config: Config,
    pub time_ms: Millis,
}

/// A trial that was clearly better than all before it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Gain {
    /// Counted from 1.
    pub trial: u64,
    pub cost: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FrontPoint {
    pub config: Config,
    pub time_ms: Millis,
    pub energy_j: f64,
}

/// A study's screening trials, summed up.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Tally {
    pub ok: u64,
    pub failed: BTreeMap<FailureKind, u64>,
    /// How many of the trials came from earlier studies.
    pub reused: u64,
    pub spent_ms: Millis,
    pub best: Option<Best>,
    /// How many of those that are ok were measured on a disturbed card.
    pub disturbed: u64,
    /// Where energy is measured: the trials that no other beats in both time and energy, the fastest first.
    pub front: Vec<FrontPoint>,
    pub last_gain: Option<Gain>,
    /// Of the default configuration. The finals replace it.
    pub default: Option<Outcome>,
}

impl Tally {
    /// Counts a trial.
    pub fn add(&mut self, Trial { config, outcome }: &Trial) {
        let timing = match outcome {
            Outcome::Failed(failure) => return *self.failed.entry(failure.kind).or_default() += 1,
            Outcome::Ok(timing) => timing,
        };
        let time_ms = timing.median();
        self.ok += 1;
        self.disturbed += u64::from(timing.disturbed.is_some());
        if self.best.as_ref().is_none_or(|best| time_ms < best.time_ms) {
            self.best = Some(Best { config: config.clone(), time_ms });
        }
        if let Some(energy_j) = timing.energy()
            && self.front.iter().all(|other| other.time_ms > time_ms || other.energy_j > energy_j)
        {
            self.front.retain(|other| other.time_ms < time_ms || other.energy_j < energy_j);
            let place = self.front.partition_point(|other| other.time_ms < time_ms);
            self.front.insert(place, FrontPoint { config: config.clone(), time_ms, energy_j });
        }
    }

    pub fn trials(&self) -> u64 {
        self.ok + self.failed.values().sum::<u64>()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Winner(Finals),
    /// Why there is none.
    NoWinner(String),
    /// Why it was ended early: cancelled, or done under another toolchain.
    Dropped(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Finals {
    pub winner: Trial,
    /// The other finalists.
    pub others: Vec<Trial>,
    /// RFC 3339, in UTC.
    pub date: String,
}

/// A screening trial as stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StoredTrial {
    /// Rises in the order of storing.
    pub number: i64,
    /// The UUID of the device that ran it. Empty for a reused trial.
    pub device: String,
    pub trial: Trial,
}
