//! Takes over releases that the store has and the database lacks, as after restoring an older database.

use std::collections::BTreeMap;

use tunefleet_shared::wire::Channel;

use super::Draft;
use crate::Coordinator;
use crate::db::{channels, releases, tags};
use crate::error::Result;
use crate::store::paths;

impl Coordinator {
    /// Looks through every channel of the store.
    pub(crate) async fn adopt_store(&self) -> Result<()> {
        let mut stored: BTreeMap<Channel, Vec<i64>> = BTreeMap::new();
        for object in self.store.list(&paths::OF_MANIFESTS).await? {
            if let Some((channel, release)) = paths::release_at(&object.location) {
                stored.entry(channel).or_default().push(release);
            }
        }
        for (channel, numbers) in stored {
            self.adopt_releases(&channel, numbers).await?;
            self.adopt_tags(&channel).await?;
        }
        Ok(())
    }

    /// Adopts those of these releases that are newer than the channel's latest.
    pub(super) async fn adopt_releases(&self, channel: &Channel, mut numbers: Vec<i64>) -> Result<()> {
        let latest = channels::head(&mut *self.db.connection().await?, channel).await?.latest;
        numbers.retain(|&number| number > latest);
        numbers.sort_unstable();
        let mut manifests = Vec::new();
        for number in numbers {
            manifests.extend(self.store.manifest(channel, number).await?);
        }
        let Some(newest) = manifests.last() else { return Ok(()) };
        manifests.iter().try_for_each(|manifest| manifest.validate())?;
        let rebase = self.prepare_rebase(channel, latest, &newest.files).await?;

        let mut draft = Draft::lock(self, channel).await?;
        // Another coordinator of this database has made these releases, or has adopted them.
        if draft.head.latest != latest {
            return Ok(());
        }
        for manifest in &manifests {
            releases::insert(&mut draft.tx, manifest).await?;
        }
        rebase.apply(&mut draft).await?;
        draft.head.latest = newest.release;
        draft.head.copied = 0;
        // Nothing was released after this rollback, so its hold may still be meant.
        draft.head.held = newest.restores.is_some();
        tracing::warn!(
            %channel,
            held = draft.head.held,
            "the database ends at release {latest} and the store at {}; the store's releases are adopted",
            newest.release
        );
        draft.commit().await
    }

    async fn adopt_tags(&self, channel: &Channel) -> Result<()> {
        let stored = self.store.tags(channel).await?;
        if stored.is_empty() {
            return Ok(());
        }
        let mut draft = Draft::lock(self, channel).await?;
        for (name, release) in stored {
            if releases::get(&mut draft.tx, channel, release).await?.is_some() {
                tags::insert(&mut draft.tx, channel, &name, release).await?;
            }
        }
        draft.commit().await
    }
}
