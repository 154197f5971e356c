//! Pools, from which the coordinator gets workers.

use serde::{Deserialize, Serialize};
use strum::{Display, FromRepr};
use utoipa::ToSchema;

use crate::device::Device;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PoolStatus {
    pub name: String,
    /// Such as `Slurm, partition gpu`.
    pub engine: String,
    pub max_workers: usize,
    /// One of each class that it offers. None until its first worker has come.
    pub devices: Vec<Device>,
    /// Oldest first.
    pub requests: Vec<PoolRequest>,
    /// Why it last got no worker, in the engine's words.
    pub error: Option<String>,
}

/// One worker that was asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PoolRequest {
    /// Of the Slurm job or the Kubernetes Job.
    pub name: String,
    pub stage: RequestStage,
    /// What the engine says of it.
    pub note: String,
}

/// How far a request has come. It never goes back. The database stores each stage by its position here.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display, FromRepr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RequestStage {
    /// The engine has not confirmed it.
    Asking,
    Queued,
    /// Its worker has announced its devices.
    Connected,
    /// Its worker has taken a shard.
    Working,
    Withdrawn,
}

impl PoolStatus {
    /// How many of its requests are at one of these stages.
    pub fn count(&self, stages: std::ops::RangeInclusive<RequestStage>) -> usize {
        self.requests.iter().filter(|request| stages.contains(&request.stage)).count()
    }

    /// The requests whose worker has not come yet.
    pub fn queued(&self) -> usize {
        self.count(RequestStage::Asking..=RequestStage::Queued)
    }

    pub fn workers(&self) -> usize {
        self.count(RequestStage::Connected..=RequestStage::Working)
    }
}
