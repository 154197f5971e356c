//! The coordinator's view of studies and devices. The database stores these types, and the policies decide on them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};
use tunefleet_shared::device::{Device, DeviceClass, Needs, Reach, Toolchain};
use tunefleet_shared::metric::{Metric, Objective, Setting};
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::space::{Config, Count};
use tunefleet_shared::trial::{Millis, Trial};
use tunefleet_shared::wire::{Channel, Delivery, JobId, JobSettings, Phase, StudyId, Tally, Verdict};
use tunefleet_shared::{Digest, Estimate};

/// What is fixed when a study is created.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Spec {
    pub problem: Digest,
    pub key: String,
    pub size: ProblemSize,
    pub parameters: Vec<String>,
    pub class: DeviceClass,
    pub toolchain: Toolchain,
    pub platform: Digest,
    pub context: Digest,
    pub space: Count,
    pub settings: JobSettings,
    /// Earlier studies may hold trials that this one can take over.
    pub reuses: bool,
    #[serde(default)]
    pub reach: Reach,
    #[serde(default)]
    pub metrics: Vec<Metric>,
    #[serde(default)]
    pub objective: Option<Objective>,
    #[serde(default)]
    pub channel: Channel,
}

/// As much of a problem as tells its records from those of other versions of its kernel.
pub(crate) struct ProblemOutline {
    pub key: String,
    pub size: ProblemSize,
    pub parameters: Vec<String>,
    /// Covers the code and the parameters' values, and not the data.
    pub version: Digest,
    pub needs: Needs,
}

impl Spec {
    /// Equal for all studies of one key with the same parameters.
    pub(crate) fn kernel(&self) -> Digest {
        Digest::of(&(&self.key, BTreeSet::from_iter(&self.parameters)))
    }

    /// A trial's value of the objective, of which lower is better.
    pub(crate) fn cost(&self, trial: &Trial) -> Option<Estimate> {
        let setting =
            Setting { parameters: &self.parameters, size: self.size, device: &self.class.attributes };
        let costs =
            Objective::costs(self.objective.as_ref(), setting, &trial.config, trial.outcome.timing()?);
        (!costs.is_empty()).then(|| Estimate::of(costs))
    }
}

/// What changes, always under the study's lock.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Progress {
    pub tally: Tally,
    /// Configurations put into screening shards.
    pub proposed: u64,
    /// What a searcher outside has proposed, and is not in a shard yet.
    pub proposals: VecDeque<Config>,
    /// Whether the search has nothing more to propose.
    pub exhausted: bool,
    pub open_shards: u64,
    pub waiting_shards: u64,
    /// Whether a limit of time, a target or a lack of gains has ended the screening.
    pub out_of_time: bool,
    /// The configuration that each card times to show its own speed. It is set only if the default, which usually
    /// serves, has failed.
    pub yardstick: Option<Config>,
    /// By device UUID: how many shards it gave up since its last trial, and why.
    pub faults: BTreeMap<String, (u32, String)>,
    /// By device UUID: the points for its failures that another device did not have.
    #[serde(rename = "strikes")]
    pub blame_points: BTreeMap<String, u32>,
    /// Finals with failures, and their device, while another device repeats them.
    #[serde(rename = "doubted_finals")]
    pub finals_to_recheck: Option<(String, Vec<Trial>)>,
    pub finals_rounds: usize,
    /// Finalists that failed in earlier finals, or that an earlier job saw fail.
    pub disqualified: Vec<Trial>,
    /// The environments that its devices have reported. Earlier trials are reused if they are of the first.
    pub environments: Vec<Option<Digest>>,
    /// What the application runs today, according to its wisdom.
    pub incumbent: Option<Config>,
    /// A device could not build the default configuration.
    pub default_was_skipped: bool,
    /// The finals, with their winner first, while that runs under the sanitizers.
    pub awaiting_sanitizers: Option<Vec<Trial>>,
    /// The finals, with their winner first, while that is profiled.
    pub awaiting_profile: Option<Vec<Trial>>,
    /// How many would-be winners the sanitizers have rejected.
    pub sanitizer_rejections: usize,
    pub verdict: Option<Verdict>,
    /// What joins its finals from the exchange on: the winners of the job's other studies, and its own earlier one.
    pub guests: Vec<Config>,
    /// Present while the exchange lasts.
    pub verdict_before_exchange: Option<Verdict>,
    /// Its winner waits for the job's next release.
    pub awaits_delivery: bool,
    pub delivery: Option<Delivery>,
}

impl Progress {
    pub(crate) fn phase(&self) -> Phase {
        match (&self.verdict, self.finals_rounds) {
            (Some(_), _) => Phase::Finished,
            (None, 0) => Phase::Screening,
            (None, _) => Phase::Finals,
        }
    }

    /// Device time per trial, once there is one.
    pub(crate) fn pace(&self) -> Option<Millis> {
        let tally = &self.tally;
        Some(tally.trials() - tally.reused)
            .filter(|&measured| measured > 0)
            .map(|measured| Millis(tally.spent_ms.0 / measured as f64))
    }

    /// Whether it has a shard to lease, or can cut one.
    pub(crate) fn has_work(&self) -> bool {
        self.verdict.is_none() && (self.waiting_shards > 0 || !self.exhausted)
    }
}

/// As much of a study as decides which others its job needs.
pub(crate) struct Enrolled {
    pub id: StudyId,
    pub entry: usize,
    pub class: DeviceClass,
    pub platform: Digest,
    pub open: bool,
    /// A study that is open and has won is in its exchange.
    pub won: bool,
}

/// A job that may have work for a device.
pub(crate) struct Offer {
    pub job: JobId,
    pub priority: i64,
    /// When one of its studies that may have work last gave out a shard.
    pub served_ms: i64,
}

/// All studies of one problem on one platform, in one channel.
pub(crate) struct Past {
    pub class: DeviceClass,
    pub platform: Digest,
    pub last_job: JobId,
    /// The last job with a usable winner, or 0.
    pub last_won: JobId,
    /// The last job whose winner became the channel's record, or 0.
    pub last_merged: JobId,
    /// When the newest of these jobs' kernels were handed to the coordinator.
    pub kernels_ms: i64,
    /// When the last of these studies ended. `None` while one is open.
    pub ended_ms: Option<i64>,
    /// The device time of the longest of these studies.
    pub spent_ms: i64,
}

/// The healthy devices of one class and toolchain.
pub(crate) struct Platform {
    pub digest: Digest,
    /// One of the devices that may run the most, such as host code.
    pub device: Device,
    pub devices: usize,
}
