//! Manifests and tags as the store has them. With these, the store alone is enough to read every release.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tunefleet_shared::wire::{Channel, Manifest};

use super::{Store, paths};
use crate::error::Result;

/// The version of the stored form of a channel's tags.
const TAGS_FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct StoredTags {
    format: u32,
    tags: BTreeMap<String, i64>,
}

impl Store {
    /// None if the object is missing, or is no manifest of that release.
    pub(crate) async fn manifest(&self, channel: &Channel, release: i64) -> Result<Option<Manifest>> {
        let bytes = self.fetch(&paths::manifest(channel, release)).await?;
        let manifest = bytes.and_then(|bytes| serde_json::from_slice::<Manifest>(&bytes).ok());
        Ok(manifest.filter(|manifest| manifest.release == release && manifest.channel == *channel))
    }

    /// A damaged object counts as none, since the database's tags then replace it.
    pub(crate) async fn tags(&self, channel: &Channel) -> Result<BTreeMap<String, i64>> {
        let bytes = self.fetch(&paths::tags(channel)).await?;
        let stored = bytes.and_then(|bytes| serde_json::from_slice::<StoredTags>(&bytes).ok());
        Ok(stored.map(|stored| stored.tags).unwrap_or_default())
    }

    pub(crate) async fn put_tags(&self, channel: &Channel, tags: BTreeMap<String, i64>) -> Result<()> {
        if self.tags(channel).await? == tags {
            return Ok(());
        }
        let text = serde_json::to_vec_pretty(&StoredTags { format: TAGS_FORMAT, tags })?;
        self.put(&paths::tags(channel), text.into()).await
    }
}
