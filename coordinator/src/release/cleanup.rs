//! Removes old releases, and the objects that nothing needs.

use std::collections::HashSet;

use tunefleet_shared::wire::{Cleanup, Retention};

use crate::Coordinator;
use crate::db::{self, jobs, releases, schedules, wisdom};
use crate::error::Result;
use crate::store::paths;

impl Coordinator {
    pub(crate) async fn clean_up(&self, rule: &Retention) -> Result<Cleanup> {
        // Listed first: whatever is written from here on is safe.
        let objects = self.store.list(&paths::COLLECTED).await?;
        let mut tx = self.db.begin().await?;
        releases::lock_head(&mut tx).await?;
        let oldest_ms = db::now_ms(&mut tx).await? - i64::from(rule.keep_days) * 86_400_000;
        let all = releases::since(&mut tx, 0).await?;
        let candidates = &all[..all.len().saturating_sub(rule.keep.max(1))];
        let (old, kept) =
            all.split_at(candidates.partition_point(|manifest| manifest.date <= db::date(oldest_ms)));

        let mut needed: HashSet<_> =
            wisdom::hashes(&mut tx).await?.into_values().map(paths::wisdom).collect();
        needed.extend(kept.iter().flat_map(|manifest| manifest.files.values().copied().map(paths::wisdom)));
        needed.extend(kept.iter().map(|manifest| paths::manifest(Some(manifest.release))));
        let mut submissions: Vec<_> =
            schedules::all(&mut tx).await?.into_iter().map(|row| row.schedule.submission).collect();
        for job in jobs::running(&mut tx).await? {
            submissions.push(jobs::submission(&mut tx, job).await?);
        }
        for manifest in old.iter().filter(|_| !rule.dry_run) {
            releases::remove(&mut tx, manifest.release).await?;
        }
        tx.commit().await?;
        for submission in &submissions {
            needed.extend(
                self.data_of(submission)
                    .await?
                    .into_iter()
                    .chain(submission.entries.iter().map(|e| e.problem))
                    .map(paths::blob),
            );
        }

        let mut cleanup = Cleanup {
            releases: old.iter().map(|manifest| manifest.release).collect(),
            objects: Vec::new(),
            bytes: 0,
        };
        for object in objects
            .iter()
            .filter(|o| !needed.contains(&o.location) && o.last_modified.timestamp_millis() <= oldest_ms)
        {
            if !rule.dry_run {
                self.store.remove(&object.location).await?;
            }
            cleanup.objects.push(object.location.to_string());
            cleanup.bytes += object.size;
        }
        Ok(cleanup)
    }
}
