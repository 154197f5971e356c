//! Releases: immutable sets of wisdom files.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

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
}

impl Manifest {
    /// Names from a server or a bucket become paths.
    pub fn validate(&self) -> Result<(), Invalid> {
        if self.format != MANIFEST_FORMAT {
            invalid!("the release has format {}; upgrade tunefleet to read it", self.format);
        }
        match self.files.keys().find(|name| sanitize(name) != **name || !name.ends_with(".wisdom")) {
            Some(name) => invalid!("the release has a file called `{name}`, which is no wisdom file's name"),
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
    /// This many of the newest releases stay, and at least one.
    pub keep: usize,
    /// So does everything younger than this.
    pub keep_days: u32,
    pub dry_run: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cleanup {
    pub releases: Vec<i64>,
    /// Paths in the store.
    pub objects: Vec<String>,
    pub bytes: u64,
}
