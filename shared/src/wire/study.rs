//! Studies, as users follow them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use super::{JobId, Search, StudyId};
use crate::device::{DeviceClass, Toolchain};
use crate::metric::{Metric, Objective, Setting};
use crate::problem::ProblemSize;
use crate::profile::Profile;
use crate::space::{Config, Count};
use crate::trial::{FailureKind, Millis, Outcome, Trial};
use crate::wisdom::Merge;
use crate::{Digest, Estimate};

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

    /// The profile of the winner and, if it has one, that of the default.
    pub fn profiles(&self) -> Option<(Profile, Option<Profile>)> {
        let profile = |outcome: &Outcome| Profile::of(outcome.timing().filter(|timing| timing.profiled)?);
        Some((profile(&self.finals()?.winner.outcome)?, self.tally.default.as_ref().and_then(profile)))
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

    /// How much of its budget is used, by whichever limit is nearer.
    pub fn fraction_done(&self, search: &Search) -> f64 {
        let by_time = search.time_ms.map_or(0.0, |limit| self.tally.spent_ms.0 / limit.0);
        let planned = search.most_trials(self.space.configurations).max(1);
        by_time.max(self.tally.trials() as f64 / planned as f64).min(1.0)
    }

    /// The device time that its screening still needs. Unknown until it has measured something.
    pub fn work_left(&self, search: &Search) -> Option<Millis> {
        let Tally { spent_ms, reused, .. } = self.tally;
        let measured = Some(self.tally.trials().saturating_sub(reused)).filter(|&measured| measured > 0)?;
        let trials = search.most_trials(self.space.configurations).saturating_sub(self.tally.trials().into());
        let budget =
            search.time_ms.filter(|_| !search.until_all).map_or(f64::MAX, |limit| limit.0 - spent_ms.0);
        Some(Millis((trials as f64 * spent_ms.0 / measured as f64).min(budget).max(0.0)))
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

    /// Of the winner over what the application ran before, if that came from wisdom.
    pub fn speedup_over_incumbent(&self) -> Option<f64> {
        Some(self.tally.incumbent.as_ref()?.outcome.time()?.0 / self.finals()?.winner.outcome.time()?.0)
    }
}

/// What became of a winner.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    pub file: String,
    pub merge: Merge,
    /// The time, or the value of another objective, of the channel's last record for this device and size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<f64>,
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ErrorFrontPoint {
    pub config: Config,
    pub time_ms: Millis,
    pub output_error: f64,
}

/// Adds a point to a front unless another is as good in both its `costs`, and drops those that it beats.
fn add_to_front<P>(front: &mut Vec<P>, point: P, costs: fn(&P) -> (f64, f64)) {
    let (time, other_cost) = costs(&point);
    if front.iter().map(costs).all(|rival| rival.0 > time || rival.1 > other_cost) {
        front.retain(|rival| costs(rival).0 < time || costs(rival).1 < other_cost);
        let place = front.partition_point(|rival| costs(rival).0 < time);
        front.insert(place, point);
    }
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
    /// Where errors are recorded: the same for time and error.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub error_front: Vec<ErrorFrontPoint>,
    pub last_gain: Option<Gain>,
    /// Of the default configuration. The finals replace it.
    pub default: Option<Outcome>,
    /// What the application ran before this study, if wisdom told it to, as it did in the finals.
    pub incumbent: Option<Trial>,
    /// How many configurations no machine could build. They have no trials.
    pub skipped: u64,
    /// Why the last of those was skipped.
    pub skip_reason: Option<String>,
    /// Why counters were first missing from a trial, or from the finals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_counters_are_missing: Option<String>,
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
        if let Some(energy_j) = timing.energy() {
            let point = FrontPoint { config: config.clone(), time_ms, energy_j };
            add_to_front(&mut self.front, point, |point| (point.time_ms.0, point.energy_j));
        }
        if let Some(output_error) = timing.output_error {
            let point = ErrorFrontPoint { config: config.clone(), time_ms, output_error };
            add_to_front(&mut self.error_front, point, |point| (point.time_ms.0, point.output_error));
        }
    }

    /// Takes back the count of a trial that is being replaced. The caller finds the new best.
    pub fn remove(&mut self, Trial { config, outcome }: &Trial) {
        match outcome {
            Outcome::Failed(failure) => {
                self.failed.entry(failure.kind).and_modify(|count| *count -= 1);
                self.failed.retain(|_, count| *count > 0);
            }
            Outcome::Ok(timing) => {
                self.ok -= 1;
                self.disturbed -= u64::from(timing.disturbed.is_some());
                self.best.take_if(|best| best.config == *config);
                self.front.retain(|point| point.config != *config);
                self.error_front.retain(|point| point.config != *config);
            }
        }
    }

    pub fn trials(&self) -> u64 {
        self.ok + self.failed.values().sum::<u64>()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "nearly every verdict is a winner")]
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
