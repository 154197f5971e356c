//! Reads releases straight from the object store, with no coordinator.

use anyhow::Context;
use tunefleet_shared::Digest;
use tunefleet_shared::wire::Manifest;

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

    /// Without a number, the latest.
    pub async fn manifest(&self, release: Option<i64>) -> anyhow::Result<Manifest> {
        let path = paths::manifest(release);
        let bytes = self.0.fetch(&path).await?.with_context(|| format!("the store has no {path}"))?;
        serde_json::from_slice(&bytes).with_context(|| path.to_string())
    }

    pub async fn file(&self, digest: Digest) -> anyhow::Result<String> {
        Ok(self.0.wisdom(digest).await?)
    }
}
