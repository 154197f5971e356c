//! Schedules, which keep a set of problems tuned.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::{JobId, JobSummary, Submission};
use crate::device::DeviceClass;
use crate::problem::ProblemSize;
use crate::trial::Millis;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Schedule {
    pub name: String,
    pub submission: Submission,
    pub cron: Option<String>,
    /// An IANA name, for `cron`.
    pub time_zone: String,
    /// With `cron`, age counts only at its times.
    pub max_age_ms: Option<Millis>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScheduleStatus {
    pub schedule: Schedule,
    pub paused: bool,
    /// The next time of `cron`: RFC 3339, in UTC.
    pub next: Option<String>,
    pub last_job: Option<JobId>,
    /// The name and number of the token that last added it.
    #[serde(default)]
    pub owner: Option<String>,
    #[serde(default)]
    pub last_job_summary: Option<JobSummary>,
    /// One for each entry of the submission.
    #[serde(default)]
    pub problems: Vec<ScheduledProblem>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScheduledProblem {
    pub key: String,
    pub problem_size: ProblemSize,
    /// The file that it was last submitted from.
    pub path: Option<String>,
    /// The channel has a newer version of its kernel, so it is not tuned.
    pub superseded: bool,
}

impl ScheduleStatus {
    /// Says which keys it has stopped tuning, if any.
    pub fn superseded_warning(&self) -> Option<String> {
        let superseded = self.problems.iter().filter(|problem| problem.superseded);
        let keys = Vec::from_iter(superseded.map(|problem| problem.key.as_str()).collect::<BTreeSet<_>>());
        (!keys.is_empty()).then(|| {
            format!(
                "the schedule `{}` leaves out {}, of which the channel has a newer version; add it again from the new files",
                self.schedule.name,
                keys.join(", ")
            )
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
pub enum Staleness {
    #[strum(serialize = "never tuned on this device")]
    NewDevice,
    #[strum(serialize = "the driver or compiler has changed")]
    Toolchain,
    #[strum(serialize = "older than the age limit")]
    Age,
    #[strum(serialize = "not tuned since the last cron time")]
    Cron,
    #[strum(serialize = "asked for")]
    Asked,
    #[strum(serialize = "its record has been removed, rolled back or converted")]
    LostRecord,
    #[strum(serialize = "its last study failed")]
    Failed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StaleStudy {
    pub key: String,
    pub problem_size: ProblemSize,
    pub device: DeviceClass,
    pub reason: Staleness,
    /// Device time, judged by earlier studies of the problem or else by the budget.
    pub estimate_ms: Option<Millis>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct RunRequest {
    pub dry_run: bool,
    /// Also what is not stale.
    pub all: bool,
    /// Only what failed last time.
    pub failed: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScheduleRun {
    pub stale: Vec<StaleStudy>,
    pub job: Option<JobId>,
}
