//! The devices of a fleet, and who may use it.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use utoipa::ToSchema;

use super::{JobId, TokenId};
use crate::device::Device;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FleetDevice {
    pub host: String,
    pub device: Device,
    /// A job of which it holds a shard.
    pub job: Option<JobId>,
    /// Why it gets no work.
    pub quarantine: Option<String>,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// Sees jobs, results, devices and metrics.
    Read,
    /// Also submits and cancels, and so runs code on the workers.
    Submit,
    /// Fetches problems and reports trials, and nothing else.
    Work,
    Admin,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NewToken {
    pub name: String,
    pub role: Role,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TokenInfo {
    pub id: TokenId,
    pub name: String,
    pub role: Role,
    /// RFC 3339, in UTC.
    pub created: String,
    pub revoked: bool,
}

/// Not `Debug`, so that it cannot slip into a log.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct CreatedToken {
    pub id: TokenId,
    /// Shown only this once.
    pub token: String,
}
