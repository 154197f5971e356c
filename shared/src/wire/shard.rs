//! Leases and reports, between a worker and the coordinator.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{JobId, ShardId, StudyId};
use crate::device::Device;
use crate::space::Config;
use crate::trial::{MAX_REASON_BYTES, Millis, Protocol, Stage, Trial};
use crate::{Digest, is_default};

/// The most configurations in a shard, and trials in a report.
pub const MAX_SHARD: usize = 1024;

/// One lease of a shard. Each new lease has the next attempt number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Lease {
    pub shard: ShardId,
    pub attempt: i64,
}

/// Announces a device and extends its leases.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Heartbeat {
    pub host: String,
    pub device: Device,
    pub holding: Vec<Lease>,
    /// What was amiss with the device and its machine when the worker started.
    #[serde(default)]
    pub findings: Vec<super::Finding>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HeartbeatReply {
    /// When to send the next one.
    pub interval_ms: Millis,
    /// Held leases whose remaining work is no longer wanted.
    pub revoked: Vec<Lease>,
    /// Why the device gets no work.
    pub quarantine: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LeaseRequest {
    /// How many configurations the worker can compile at once.
    pub width: usize,
    /// The leases that the slot holds. Any other that it was given never arrived, and is taken back.
    pub holding: Vec<Lease>,
    /// Only work of this job.
    pub job: Option<JobId>,
    /// How long the coordinator may wait for work before it answers.
    pub wait_ms: Millis,
    /// The worker reports its [`Report::environment`], even for a shard without configurations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub surveys: bool,
}

/// The query of a lease request from a worker whose allocation will end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Allocation {
    pub time_left_ms: Option<Millis>,
    /// How many configurations it holds and has not measured.
    pub backlog: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Shard {
    pub lease: Lease,
    pub problem: Digest,
    pub protocol: Protocol,
    pub stage: Stage,
    pub configs: Vec<Config>,
    /// Workers have died on this shard, so it must not share a worker with another one.
    pub alone: bool,
    /// How long a trial may wait before it is reported.
    pub report_ms: Millis,
    #[serde(default)]
    pub brief: Brief,
}

/// What a worker should know of a shard's study.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Brief {
    pub study: Option<StudyId>,
    /// The best time so far.
    pub best_ms: Option<Millis>,
    /// Time is the objective, so slow configurations need few samples.
    pub is_race: bool,
    /// A configuration to time with the shard, which tells a slow card from slow configurations.
    pub yardstick: Option<Config>,
    /// The search learns from results, so work should not be taken far ahead.
    pub learns: bool,
    /// The shard's one configuration is about to win, and must first run under the sanitizers.
    #[serde(skip_serializing_if = "is_default")]
    pub sanitize: bool,
    /// The hardware counters to read for each configuration that runs correctly.
    #[serde(skip_serializing_if = "is_default")]
    pub counters: Vec<String>,
}

/// Sending a report twice changes nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Report {
    /// The device's UUID: a report may outlive its slot.
    pub device: String,
    pub lease: Lease,
    pub trials: Vec<Trial>,
    /// The device time that these trials took, waiting for the compiler included.
    pub spent_ms: Millis,
    /// The device could not go on with the shard, through no fault of a configuration.
    pub fault: Option<String>,
    /// A digest of all outside the problem that reaches its compiler and its kernel on this machine, such as
    /// system headers and environment variables. Trials are reused only where it is the same.
    #[serde(default, skip_serializing_if = "is_default")]
    pub environment: Option<Digest>,
    /// Crashes and wrong outputs that are no answer to the shard: the yardstick's, or those of finals
    /// that were cut short.
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Vec<Trial>,
    /// Configurations that this machine could not build, say for lack of a compiler.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped: Vec<Skipped>,
}

impl Report {
    /// A report on a lease that says nothing yet.
    pub fn empty(device: &str, lease: Lease) -> Self {
        Self {
            device: device.to_owned(),
            lease,
            trials: Vec::new(),
            spent_ms: Millis(0.0),
            fault: None,
            environment: None,
            evidence: Vec::new(),
            skipped: Vec::new(),
        }
    }
}

/// A configuration that has no trial, through the fault of a machine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Skipped {
    pub config: Config,
    pub reason: String,
}

impl Skipped {
    /// It keeps the first line of the reason.
    pub fn new(config: Config, reason: &str) -> Self {
        let headline = reason.lines().next().unwrap_or_default();
        Self { config, reason: headline[..headline.floor_char_boundary(MAX_REASON_BYTES)].replace('\0', "") }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReportReply {
    /// Leases whose remaining work is no longer wanted.
    pub revoked: Vec<Lease>,
}
