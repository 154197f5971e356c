//! Keeps the store's manifests and `latest/` in step with the database.

use std::collections::BTreeSet;

use axum::body::Bytes;
use object_store::path::Path;
use tunefleet_shared::Digest;
use tunefleet_shared::wire::{Channel, Manifest};

use super::step;
use crate::Coordinator;
use crate::db::{channels, drafts, releases};
use crate::error::{Error, Result};
use crate::store::paths;

impl Coordinator {
    /// Has the next refresh compare every file of `latest/` with the database, and not only those that should have
    /// changed.
    pub(crate) async fn distrust_latest(&self) -> Result<()> {
        let mut db = self.db.connection().await?;
        for channel in channels::all(&mut db).await? {
            channels::set_copied(&mut db, &channel.name, 0).await?;
        }
        Ok(())
    }

    pub(super) async fn refresh_latest(&self, channel: &Channel) -> Result<()> {
        loop {
            let mut db = self.db.connection().await?;
            let head = channels::head(&mut db, channel).await?;
            if head.copied == head.latest {
                return Ok(());
            }
            let manifests = releases::since(&mut db, channel, head.copied).await?;
            drop(db);
            let (Some(first), Some(last)) = (manifests.first(), manifests.last()) else { return Ok(()) };
            for manifest in manifests.iter().filter(|manifest| manifest.release > head.copied) {
                self.copy_manifest(manifest).await?;
            }
            if head.copied == 0 {
                self.copy_tags(channel).await?;
            }
            step("manifest");
            // Another coordinator may have begun to copy any release since the last known copy.
            let is_in_place = |name: &str, digest: &Digest| {
                first.release == head.copied
                    && manifests.iter().all(|manifest| manifest.digest_of(name) == Some(*digest))
            };
            for (name, digest) in last.all_files().filter(|(name, digest)| !is_in_place(name, digest)) {
                match self.released_bytes(channel, name, *digest).await {
                    Ok(content) => self.repair(&paths::latest(channel, name), content).await?,
                    // The database has no copy of a selector, and its loss must not hold the wisdom back.
                    Err(Error::NotFound(_)) if last.selectors.contains_key(name) => {
                        tracing::warn!(name, %channel, "the store has lost a selector; retune its key");
                    }
                    Err(error) => return Err(error),
                }
                step("file");
            }
            let once_released: BTreeSet<_> =
                manifests.iter().flat_map(Manifest::all_files).map(|(name, _)| name).collect();
            for name in once_released.into_iter().filter(|name| last.digest_of(name).is_none()) {
                self.store.remove(&paths::latest(channel, name)).await?;
            }
            self.repair(&paths::latest_manifest(channel), serde_json::to_vec_pretty(last)?.into()).await?;
            step("latest");
            channels::set_copied(&mut *self.db.connection().await?, channel, last.release).await?;
            tracing::info!(release = last.release, %channel, "latest/ is up to date");
        }
    }

    /// Writes a manifest that is missing or damaged. Builds may have pinned a sound one, so that is never replaced.
    async fn copy_manifest(&self, manifest: &Manifest) -> Result<()> {
        let path = paths::manifest(&manifest.channel, manifest.release);
        match self.store.manifest(&manifest.channel, manifest.release).await? {
            None => self.store.put(&path, serde_json::to_vec_pretty(manifest)?.into()).await?,
            Some(stored) if stored.files != manifest.files => {
                tracing::error!(
                    "{path} differs from the database's release, and is left; do two databases share this store?"
                )
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// From the database if it still has these bytes, which also mends a lost or damaged object.
    async fn released_bytes(&self, channel: &Channel, name: &str, digest: Digest) -> Result<Bytes> {
        let content = Bytes::from(drafts::read(&mut *self.db.connection().await?, channel, name).await?);
        if Digest::of_bytes(&content) != digest {
            return Ok(self.store.wisdom(digest).await?.into());
        }
        self.repair(&paths::wisdom(digest), content.clone()).await.map(|()| content)
    }

    /// A released file. If the store's copy is lost or damaged and the database still has these bytes, it is mended.
    /// The caller must hold no connection.
    pub(crate) async fn released_wisdom(&self, digest: Digest) -> Result<String> {
        let missing = match self.store.wisdom(digest).await {
            Err(missing @ Error::NotFound(_)) => missing,
            other => return other,
        };
        let original = drafts::with_hash(&mut *self.db.connection().await?, digest).await?.ok_or(missing)?;
        self.store.put(&paths::wisdom(digest), original.clone().into()).await?;
        Ok(original)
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
