//! Removes old releases, and the objects that nothing needs. Whatever tunefleet did not write is left alone.

use std::collections::{BTreeMap, HashSet};

use object_store::ObjectMeta;
use object_store::path::Path;
use tunefleet_shared::Digest;
use tunefleet_shared::counted;
use tunefleet_shared::selector::name_beside;
use tunefleet_shared::wire::{Channel, Cleanup, Manifest, Retention};
use tunefleet_shared::wisdom::Listing;

use super::Draft;
use crate::Coordinator;
use crate::access::Caller;
use crate::db::log::{self, Effect};
use crate::db::{self, channels, drafts, jobs, releases, schedules, tags, uploads};
use crate::error::Result;
use crate::store::paths;

const DAY_MS: i64 = 86_400_000;

/// An upload ends once it has stalled for a minute, so a file that has not grown for this long has no writer.
const ABANDONED_UPLOAD: std::time::Duration = std::time::Duration::from_secs(600);

/// One run of the clean-up.
struct Sweep<'a> {
    coordinator: &'a Coordinator,
    rule: &'a Retention,
    began_ms: i64,
    /// What is younger than this stays.
    oldest_ms: i64,
    needed: HashSet<Path>,
    /// Each channel's latest release when its releases were looked at.
    heads: BTreeMap<Channel, i64>,
}

impl Coordinator {
    pub(crate) async fn clean_up(&self, caller: &Caller, rule: &Retention) -> Result<Cleanup> {
        caller.may_change_the_fleet()?;
        let began_ms = db::now_ms(&mut *self.db.connection().await?).await?;
        // The objects are listed first, so that whatever is written from here on is safe.
        let mut objects = self.store.list(&paths::OF_MANIFESTS).await?;
        objects.extend(self.store.list(&paths::OF_CONTENTS).await?);
        self.adopt_store().await?;
        let oldest_ms = began_ms - i64::from(rule.keep_days) * DAY_MS;
        let mut sweep = Sweep {
            coordinator: self,
            rule,
            began_ms,
            oldest_ms,
            needed: HashSet::new(),
            heads: BTreeMap::new(),
        };

        let mut cleanup =
            Cleanup { releases: Vec::new(), other_channels: BTreeMap::new(), objects: Vec::new(), bytes: 0 };
        let all = channels::all(&mut *self.db.connection().await?).await?;
        for channel in all.into_iter().map(|status| status.name) {
            let removed = sweep.remove_releases(&channel).await?;
            if channel.is_default() {
                cleanup.releases = removed;
            } else if !removed.is_empty() {
                cleanup.other_channels.insert(channel.to_string(), removed);
            }
        }
        sweep.find_needed_data().await?;
        sweep.find_problems_of_selectors().await?;
        for object in objects {
            if sweep.remove_if_unused(&object).await? {
                cleanup.objects.push(object.location.to_string());
                cleanup.bytes += object.size;
            }
        }
        for (path, bytes) in self.store.remove_unfinished(ABANDONED_UPLOAD, rule.dry_run) {
            cleanup.objects.push(path);
            cleanup.bytes += bytes;
        }
        if !rule.dry_run {
            let releases =
                cleanup.releases.len() + cleanup.other_channels.values().map(Vec::len).sum::<usize>();
            let cause = caller.did(format!(
                "cleaned up {} and {}",
                counted(releases, "release"),
                counted(cleanup.objects.len(), "object")
            ));
            log::add(&mut *self.db.connection().await?, rule.channel.as_ref(), &cause, Effect::None).await?;
        }
        Ok(cleanup)
    }
}

impl Sweep<'_> {
    /// Returns the numbers of those that go, and notes what the others need.
    async fn remove_releases(&mut self, channel: &Channel) -> Result<Vec<i64>> {
        let mut draft = Draft::lock(self.coordinator, channel).await?;
        self.heads.insert(channel.clone(), draft.head.latest);
        self.needed.extend(drafts::hashes(&mut draft.tx, channel).await?.into_values().map(paths::wisdom));
        let tagged: HashSet<_> = tags::all(&mut draft.tx, channel).await?.into_values().collect();
        let is_concerned = self.rule.channel.as_ref().is_none_or(|only| only == channel);
        let mut removed = Vec::new();
        for (newer, manifest) in
            releases::since(&mut draft.tx, channel, 0).await?.into_iter().rev().enumerate()
        {
            let is_old = newer >= self.rule.keep.max(1) && manifest.date <= db::date(self.oldest_ms);
            if is_concerned && is_old && !tagged.contains(&manifest.release) {
                releases::remove(&mut draft.tx, channel, manifest.release).await?;
                removed.push(manifest.release);
            } else {
                self.needed.insert(paths::manifest(channel, manifest.release));
                self.needed.extend(manifest.all_files().map(|(_, &digest)| paths::wisdom(digest)));
            }
        }
        if !self.rule.dry_run {
            draft.commit().await?;
        }
        removed.reverse();
        Ok(removed)
    }

    /// Notes the problems and data of schedules, and of jobs that have yet to measure or to publish.
    async fn find_needed_data(&mut self) -> Result<()> {
        let mut db = self.coordinator.db.connection().await?;
        let mut submissions: Vec<_> =
            schedules::all(&mut db, None).await?.into_iter().map(|row| row.schedule.submission).collect();
        let mut unfinished = jobs::running(&mut db).await?;
        unfinished.extend(jobs::with_awaited_winners(&mut db).await?.into_iter().map(|(job, _)| job));
        for job in unfinished {
            submissions.push(jobs::submission(&mut db, job).await?);
        }
        drop(db);
        for submission in &submissions {
            self.needed.extend(self.coordinator.uploads_of(submission).await?.into_iter().map(paths::blob));
        }
        Ok(())
    }

    /// Notes the problems, without their data, that the latest selectors rest on. The next selectors need them too.
    async fn find_problems_of_selectors(&mut self) -> Result<()> {
        for (channel, &latest) in &self.heads {
            let manifest =
                releases::get(&mut *self.coordinator.db.connection().await?, channel, latest).await?;
            let Some(Manifest { files, selectors, .. }) = manifest else { continue };
            for (_, digest) in
                files.into_iter().filter(|(name, _)| selectors.contains_key(&name_beside(name)))
            {
                let file = self.coordinator.released_file(digest).await?;
                self.needed.extend(file.records().filter_map(Listing::problem).map(paths::blob));
            }
        }
        Ok(())
    }

    /// Returns whether the object goes.
    async fn remove_if_unused(&self, object: &ObjectMeta) -> Result<bool> {
        let Coordinator { store, db, .. } = self.coordinator;
        let path = &object.location;
        if self.needed.contains(path) || object.last_modified.timestamp_millis() > self.oldest_ms {
            return Ok(false);
        }
        let digest = path.filename().and_then(|name| name.parse::<Digest>().ok());
        if let Some(digest) = digest.filter(|&digest| *path == paths::blob(digest)) {
            let mut tx = db.begin().await?;
            let is_claimed = uploads::lock_and_check(&mut tx, digest, self.began_ms).await?;
            if !is_claimed && !self.rule.dry_run {
                store.remove(path).await?;
                uploads::remove(&mut tx, digest).await?;
                tx.commit().await?;
            }
            return Ok(!is_claimed);
        }
        let is_ours = match paths::release_at(path) {
            Some((channel, release)) => {
                self.heads.get(&channel).is_some_and(|&latest| release < latest)
                    && store.manifest(&channel, release).await?.is_some()
            }
            None => digest.is_some_and(|digest| *path == paths::wisdom(digest)),
        };
        if is_ours && !self.rule.dry_run {
            store.remove(path).await?;
        }
        Ok(is_ours)
    }
}
