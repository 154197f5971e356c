//! Keeps the store's manifests and `latest/` in step with the database.

use std::collections::BTreeSet;

use axum::body::Bytes;
use object_store::path::Path;
use tunefleet_shared::Digest;

use super::step;
use crate::Coordinator;
use crate::db::{releases, wisdom};
use crate::error::Result;
use crate::store::paths;

impl Coordinator {
    /// Has the next refresh compare everything.
    pub(crate) async fn distrust_latest(&self) -> Result<()> {
        releases::set_copied(&mut *self.db.connection().await?, 0).await
    }

    pub(super) async fn refresh_latest(&self) -> Result<()> {
        loop {
            let mut db = self.db.connection().await?;
            let head = releases::head(&mut db).await?;
            if head.copied == head.latest {
                return Ok(());
            }
            let manifests = releases::since(&mut db, head.copied).await?;
            drop(db);
            let (Some(first), Some(last)) = (manifests.first(), manifests.last()) else { return Ok(()) };
            for manifest in manifests.iter().filter(|manifest| manifest.release > head.copied) {
                self.repair(
                    &paths::manifest(Some(manifest.release)),
                    serde_json::to_vec_pretty(manifest)?.into(),
                )
                .await?;
            }
            step("manifest");
            // Another coordinator may have begun to copy any release since the last known copy.
            let is_in_place = |name, digest| {
                first.release == head.copied && manifests.iter().all(|m| m.files.get(name) == Some(digest))
            };
            for (name, digest) in last.files.iter().filter(|(name, digest)| !is_in_place(*name, *digest)) {
                self.repair(&paths::latest(name), self.released_file(name, *digest).await?).await?;
                step("file");
            }
            let once_released: BTreeSet<_> =
                manifests.iter().flat_map(|manifest| manifest.files.keys()).collect();
            for name in once_released.into_iter().filter(|name| !last.files.contains_key(*name)) {
                self.store.remove(&paths::latest(name)).await?;
            }
            self.repair(&paths::manifest(None), serde_json::to_vec_pretty(last)?.into()).await?;
            step("latest");
            releases::set_copied(&mut *self.db.connection().await?, last.release).await?;
            tracing::info!(release = last.release, "latest/ is up to date");
        }
    }

    /// From the database if it still has these bytes, which also mends a lost or damaged object.
    async fn released_file(&self, name: &str, digest: Digest) -> Result<Bytes> {
        let content = Bytes::from(wisdom::read(&mut *self.db.connection().await?, name).await?);
        if Digest::of_bytes(&content) != digest {
            return Ok(self.store.wisdom(digest).await?.into());
        }
        self.repair(&paths::wisdom(digest), content.clone()).await.map(|()| content)
    }

    /// An object that is right keeps its date, so that mirrors do not fetch it again.
    async fn repair(&self, path: &Path, content: Bytes) -> Result<()> {
        if self.store.fetch(path).await?.as_ref() == Some(&content) {
            Ok(())
        } else {
            self.store.put(path, content).await
        }
    }
}
