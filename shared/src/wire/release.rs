//! Releases: immutable sets of wisdom files.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Channel, JobId, check_label};
use crate::wisdom::sanitize;
use crate::{Digest, Invalid, invalid};

/// The version of the stored form of a manifest.
pub const MANIFEST_FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Manifest {
    pub format: u32,
    pub release: i64,
    /// RFC 3339, in UTC.
    pub date: String,
    /// Set if this release is a rollback to that one.
    pub restores: Option<i64>,
    /// The SHA-256 of each file, by name.
    pub files: BTreeMap<String, Digest>,
    /// The same for the selectors beside them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub selectors: BTreeMap<String, Digest>,
    #[serde(default, skip_serializing_if = "Channel::is_default")]
    pub channel: Channel,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
}

/// Something that has gone into a release.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cause {
    pub action: String,
    /// The name and number of the token behind it.
    pub owner: String,
    pub job: Option<JobId>,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.owner, self.action)
    }
}

/// How users name a release: `latest`, a number or a tag.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum ReleaseName {
    #[default]
    Latest,
    Number(i64),
    Tag(String),
}

impl FromStr for ReleaseName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.parse() {
            Ok(number) => Ok(Self::Number(number)),
            Err(_) if text.eq_ignore_ascii_case("latest") => Ok(Self::Latest),
            Err(_) => check_label("release", text).map(|()| Self::Tag(text.into())),
        }
    }
}

impl TryFrom<String> for ReleaseName {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl From<ReleaseName> for String {
    fn from(name: ReleaseName) -> Self {
        name.to_string()
    }
}

impl fmt::Display for ReleaseName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Latest => f.write_str("latest"),
            Self::Number(number) => number.fmt(f),
            Self::Tag(tag) => f.write_str(tag),
        }
    }
}

/// A name for a release, which clean-up then keeps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Tag {
    pub name: String,
    #[schema(value_type = String)]
    pub release: ReleaseName,
}

impl Manifest {
    /// The wisdom files and then the selectors.
    pub fn all_files(&self) -> impl Iterator<Item = (&String, &Digest)> {
        self.files.iter().chain(&self.selectors)
    }

    /// The digest of a wisdom file or a selector.
    pub fn digest_of(&self, name: &str) -> Option<Digest> {
        self.files.get(name).or(self.selectors.get(name)).copied()
    }

    /// Names from a server or a bucket become paths.
    pub fn validate(&self) -> Result<(), Invalid> {
        if self.format != MANIFEST_FORMAT {
            invalid!("the release has format {}; upgrade tunefleet to read it", self.format);
        }
        let mut names = self
            .files
            .keys()
            .map(|name| (name, ".wisdom"))
            .chain(self.selectors.keys().map(|name| (name, ".selector")));
        match names.find(|(name, ending)| sanitize(name) != **name || !name.ends_with(ending)) {
            Some((name, _)) => {
                invalid!("the release has a file called `{name}`, which is no wisdom file's name")
            }
            None => Ok(()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReleaseSummary {
    pub release: i64,
    pub date: String,
    pub restores: Option<i64>,
    pub files: usize,
    /// The files that differ from the release before.
    pub changed: Vec<String>,
    /// Nothing is published after it until the hold is released.
    pub held: bool,
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default)]
    pub causes: Vec<Cause>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rollback {
    pub to: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Import {
    /// The text of each wisdom file. All are taken, or none.
    pub files: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Retention {
    /// This many of each channel's newest releases stay, and at least one.
    pub keep: usize,
    /// Releases and data that are younger than this many days stay too.
    pub keep_days: u32,
    pub dry_run: bool,
    /// Only this channel loses releases. By default all do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<Channel>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cleanup {
    /// Those of the channel `default`.
    pub releases: Vec<i64>,
    #[serde(default)]
    pub other_channels: BTreeMap<String, Vec<i64>>,
    /// Paths in the store.
    pub objects: Vec<String>,
    pub bytes: u64,
}
