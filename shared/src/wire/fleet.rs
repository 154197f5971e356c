//! The devices of a fleet, and who may use it.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use utoipa::ToSchema;

use super::{Channel, Finding, JobId, TokenId, check_label};
use crate::device::Device;
use crate::{Invalid, invalid, is_default};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FleetDevice {
    pub host: String,
    pub device: Device,
    /// A job of which it holds a shard.
    pub job: Option<JobId>,
    /// Why it gets no work.
    pub quarantine: Option<String>,
    /// An operator has taken it out of service, and it is not at fault.
    #[serde(default)]
    pub drained: bool,
    /// What was amiss when its worker started.
    #[serde(default)]
    pub findings: Vec<Finding>,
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

/// What a token may not do, although its role would allow it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TokenLimits {
    /// It changes only these channels, or any if none is named. A name that ends in `*` stands for all that start so.
    pub channels: Vec<String>,
    pub max_priority: Option<i32>,
    /// RFC 3339.
    pub expires: Option<String>,
}

impl TokenLimits {
    pub fn allows(&self, channel: &Channel) -> bool {
        let matches = |pattern: &String| match pattern.strip_suffix('*') {
            Some(start) => channel.as_str().starts_with(start),
            None => channel.as_str() == pattern,
        };
        self.channels.is_empty() || self.channels.iter().any(matches)
    }

    /// Refuses limits that would have no effect.
    pub fn validate(&self, role: Role) -> Result<(), Invalid> {
        if matches!(role, Role::Read | Role::Work)
            && (!self.channels.is_empty() || self.max_priority.is_some())
        {
            invalid!(
                "channels and priorities limit what a token submits or changes, which a `{role}` token does not"
            );
        }
        self.channels
            .iter()
            .try_for_each(|name| check_label("channel", name.strip_suffix('*').unwrap_or(name)))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NewToken {
    pub name: String,
    pub role: Role,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: TokenLimits,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TokenInfo {
    pub id: TokenId,
    pub name: String,
    pub role: Role,
    /// RFC 3339, in UTC.
    pub created: String,
    pub revoked: bool,
    #[serde(default)]
    pub limits: TokenLimits,
    #[serde(default)]
    pub expired: bool,
}

/// The token with which a request was made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OwnToken {
    pub name: String,
    pub role: Role,
    pub limits: TokenLimits,
}

/// Not `Debug`, so that it cannot slip into a log.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct CreatedToken {
    pub id: TokenId,
    /// Shown only this once.
    pub token: String,
}
