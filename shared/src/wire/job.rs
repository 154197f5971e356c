//! Jobs, as users submit and follow them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use utoipa::ToSchema;

use super::{Channel, JobId, JobOutcome, StudyCounts, StudyStatus};
use crate::device::{Device, DeviceClass, Needs};
use crate::space::Config;
use crate::trial::{Millis, Protocol};
use crate::{Digest, is_default};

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
    Counters,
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
    /// Present if a searcher outside the coordinator proposes the configurations, in the place of the strategy. Once it
    /// has been silent for this long, the study goes into its finals.
    #[serde(default, skip_serializing_if = "is_default")]
    pub searcher_timeout_ms: Option<Millis>,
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
    /// the record that an application would pick from the coordinator's wisdom.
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

/// The file that a problem came from, as its submitter named it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct InputName {
    pub problem: Digest,
    pub path: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobSettings {
    pub search: Search,
    pub protocol: Protocol,
    /// Measure again what is already stored.
    #[serde(default)]
    pub remeasure: bool,
    /// A winner must also pass the sanitizers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sanitize: bool,
    /// An unverified winner may replace a verified record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force: bool,
    /// The counters that the problems name are read only in the finals, and not for every trial.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counts_only_finalists: bool,
    /// The winner and the default are profiled, to say what bounds them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub profile: bool,
}

/// Where a job's winners go, and on what condition.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Publishing {
    pub channel: Channel,
    /// The winners are compared with the channel's records, which stay as they are.
    pub no_publish: bool,
    /// If a winner is more than this many percent slower than the channel's record, nothing is published.
    pub fail_if_slower: Option<f64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Submission {
    pub entries: Vec<Entry>,
    pub settings: JobSettings,
    /// Higher goes first. Jobs of one priority take turns.
    #[serde(default)]
    pub priority: i32,
    /// A submission joins an equal running job only if this is equal too.
    #[serde(default)]
    pub scope: Option<Digest>,
    /// By default a job is named after its first key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub publishing: Publishing,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Submitted {
    pub job: JobId,
    /// An equal job was still running, and this is that job.
    pub resumed: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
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
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub channel: Channel,
    /// The name and number of the token that submitted it, or that added its schedule.
    #[serde(default)]
    pub owner: Option<String>,
    /// Known once it has finished.
    #[serde(default)]
    pub outcome: Option<JobOutcome>,
    #[serde(default)]
    pub counts: Option<StudyCounts>,
    /// The channel's first release that has all of its winners so far.
    #[serde(default)]
    pub release: Option<i64>,
    /// Why its winners are in no release.
    #[serde(default)]
    pub withheld: Option<Withheld>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Withheld {
    /// It was submitted with `no_publish`.
    NoPublish,
    /// A winner was slower than `fail_if_slower` allows.
    Slower,
    /// It was cancelled before `fail_if_slower` could be checked for all of its winners.
    Incomplete,
    /// A rollback holds back its channel's releases.
    Held,
}

impl Withheld {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::NoPublish => "it was submitted with --no-publish",
            Self::Slower => "a winner is slower than --fail-if-slower allows",
            Self::Incomplete => "it was cancelled before --fail-if-slower could be checked",
            Self::Held => "a rollback holds back its channel, until `tunefleet wisdom rollback --resume`",
        }
    }
}

impl JobSummary {
    /// Such as `running`, `finished, all good` or `finished, some failed, 2 slower`.
    pub fn state_in_words(&self) -> String {
        let mut words = vec![self.state.to_string()];
        let slower = self.counts.map_or(0, |counts| counts.slower);
        let outcome = self.outcome.filter(|&outcome| outcome != JobOutcome::AllGood || slower == 0);
        words.extend(outcome.map(|outcome| outcome.to_string()));
        words.extend((slower > 0).then(|| format!("{slower} slower")));
        words.join(", ")
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobStatus {
    pub job: JobSummary,
    pub settings: JobSettings,
    #[serde(default)]
    pub publishing: Publishing,
    /// Why work is not moving, and what would move it.
    pub waiting: Vec<String>,
    /// What is amiss with the connected workers that could take part.
    #[serde(default)]
    pub findings: Vec<super::WorkerFinding>,
    pub studies: Vec<StudyStatus>,
}
