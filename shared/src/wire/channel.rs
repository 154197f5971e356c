//! Channels, which are named lines of releases, and the changes that users make to them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{JobId, ReleaseName};
use crate::problem::ProblemSize;
use crate::{Invalid, invalid};

/// A channel's name becomes one folder of the store. With each `/` escaped, this still fits in 255 bytes.
const MAX_NAME_BYTES: usize = 120;

/// Accepts what branches and tags are usually called, and nothing that a path or a shell would act on.
pub(super) fn check_label(what: &str, text: &str) -> Result<(), Invalid> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-+/".contains(&byte);
    let starts_well = text.starts_with(|first: char| first.is_ascii_alphanumeric());
    if !starts_well || text.len() > MAX_NAME_BYTES || !text.bytes().all(is_allowed) || text.contains("//") {
        invalid!(
            "`{text}` cannot name a {what}: use up to {MAX_NAME_BYTES} letters, digits and . _ - + /, \
             starting with a letter or a digit"
        );
    }
    Ok(())
}

/// A named line of releases, such as `production` or a branch's name.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct Channel(String);

impl Channel {
    const DEFAULT: &str = "default";

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_default(&self) -> bool {
        self.0 == Self::DEFAULT
    }

    /// What a command needs in order to act on this channel, with a space before it.
    pub fn as_option(&self) -> String {
        if self.is_default() { String::new() } else { format!(" --channel {self}") }
    }
}

impl Default for Channel {
    fn default() -> Self {
        Self(Self::DEFAULT.into())
    }
}

impl TryFrom<String> for Channel {
    type Error = Invalid;

    fn try_from(name: String) -> Result<Self, Invalid> {
        check_label("channel", &name).map(|()| Self(name))
    }
}

impl FromStr for Channel {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        name.to_owned().try_into()
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ChannelStatus {
    pub name: Channel,
    /// None before its first release.
    pub latest: Option<i64>,
    /// A rollback holds back further releases.
    pub held: bool,
}

/// Which records of another channel are released in this one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Promotion {
    pub from: Channel,
    /// Without this and `job`, the latest release is promoted.
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    pub release: Option<ReleaseName>,
    /// The winners of this job are promoted, even if it has published nothing.
    #[serde(default)]
    pub job: Option<JobId>,
    /// With none, all keys are promoted.
    #[serde(default)]
    pub keys: Vec<String>,
    /// An unverified record may replace a verified one.
    #[serde(default)]
    pub force: bool,
}

/// A change to some records of a channel, which holds back nothing else.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Undo {
    /// Each record of this job gives way to the one that it replaced.
    Job(JobId),
    /// A key's file becomes that of an earlier release, by default the one before its last change.
    Key {
        key: String,
        #[schema(value_type = Option<String>)]
        to: Option<ReleaseName>,
    },
    /// A key's records are removed: those of these exact device names and sizes, or all if none is named.
    Remove { key: String, devices: Vec<String>, sizes: Vec<ProblemSize> },
}

/// What became of a promotion or an undo.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Released {
    pub channel: Channel,
    /// The release that has the change. None while a rollback holds it back.
    pub release: Option<i64>,
    /// How many records were added, replaced or removed.
    pub changed: usize,
    /// What was left out or lost, and why.
    pub warnings: Vec<String>,
}

/// One line of the log of changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LogEntry {
    pub id: i64,
    /// RFC 3339, in UTC.
    pub date: String,
    /// None for a change to the whole fleet.
    pub channel: Option<Channel>,
    /// The name and number of the token that made it.
    pub owner: String,
    pub action: String,
    pub job: Option<JobId>,
    /// The release that it led to.
    pub release: Option<i64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branches_can_name_channels_and_paths_cannot() {
        for name in ["default", "feature/fft-2.1", "PR_7"] {
            assert_eq!(name.parse::<Channel>().unwrap().as_str(), name);
        }
        for name in ["", "..", "/etc", "-x", "a b", "a//b", "a%2Fb", "é", &"x".repeat(121)] {
            assert!(name.parse::<Channel>().is_err(), "{name}");
        }
    }
}
