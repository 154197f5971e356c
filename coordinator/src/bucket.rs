//! Reads releases straight from the object store, with no coordinator.

use anyhow::Context;
use tunefleet_shared::Digest;
use tunefleet_shared::wire::{Channel, Manifest, ReleaseName};

use crate::Location;
use crate::store::{Store, paths};

pub struct Bucket(Store);

impl Bucket {
    pub async fn open(location: &Location) -> anyhow::Result<Self> {
        if let Location::Path(folder) = location {
            anyhow::ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        }
        Store::open(location).await.map(Self)
    }

    pub async fn manifest(&self, channel: &Channel, release: &ReleaseName) -> anyhow::Result<Manifest> {
        let path = match release {
            ReleaseName::Latest => paths::latest_manifest(channel),
            ReleaseName::Number(number) => paths::manifest(channel, *number),
            ReleaseName::Tag(tag) => {
                let number = self.0.tags(channel).await?.remove(tag);
                paths::manifest(
                    channel,
                    number.with_context(|| format!("the channel `{channel}` has no tag `{tag}`"))?,
                )
            }
        };
        let bytes = self.0.fetch(&path).await?.with_context(|| format!("the store has no {path}"))?;
        serde_json::from_slice(&bytes).with_context(|| path.to_string())
    }

    pub async fn file(&self, digest: Digest) -> anyhow::Result<String> {
        Ok(self.0.wisdom(digest).await?)
    }
}
