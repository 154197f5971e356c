//! Takes back one job, one key or one record, and holds back nothing else.

use std::collections::BTreeSet;
use std::sync::Arc;

use tunefleet_shared::counted;
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::wire::{Channel, JobId, ReleaseName, Released, Undo};
use tunefleet_shared::wisdom::{Listing, WisdomFile, file_name};

use super::Draft;
use crate::Coordinator;
use crate::access::Caller;
use crate::db::{drafts, jobs, releases, schedules, studies};
use crate::error::{Error, Result};

/// A key's file in each of the releases that are kept, oldest first.
struct Versions {
    files: Vec<(i64, Option<Arc<WisdomFile>>)>,
}

impl Versions {
    /// The file as it was before the first release that `has_change`, or in the latest if none has.
    fn before(&self, has_change: impl Fn(&WisdomFile) -> bool) -> Result<Option<&WisdomFile>> {
        let first = self.files.iter().position(|(_, file)| file.as_deref().is_some_and(&has_change));
        let before = first.unwrap_or(self.files.len()).checked_sub(1).map(|at| &self.files[at]);
        let changed_in = first.map(|at| self.files[at].0);
        if changed_in.is_some_and(|release| release - 1 != before.map_or(0, |(release, _)| *release)) {
            return Err(Error::invalid(
                "the release before that change has been cleaned up; name a release with --key, or remove the records",
            ));
        }
        Ok(before.and_then(|(_, file)| file.as_deref()))
    }
}

/// The file without the records for which `is_of_job`, each replaced by the one that it had replaced.
fn without_job(
    mut file: WisdomFile,
    versions: &Versions,
    is_of_job: impl Fn(&Listing) -> bool,
) -> Result<Option<WisdomFile>> {
    if let Some(before) =
        versions.before(|old| old.records().any(&is_of_job))?.filter(|before| !before.is_like(&file))
    {
        if file.records().any(|record| !is_of_job(record) && !record.is_converted()) {
            return Err(Error::invalid(format!(
                "the parameters of `{}` have changed, and other jobs have tuned the new ones; roll back that key instead",
                file.key
            )));
        }
        return Ok(Some(before.clone()));
    }
    let undone: Vec<Listing> = file.records().filter(|record| is_of_job(record)).cloned().collect();
    file.retain_records(|record| !is_of_job(record));
    for record in undone {
        let before = versions.before(|old| old.exact(record.slot()).is_some_and(&is_of_job))?;
        if let Some(before) = before.filter(|before| before.is_like(&file))
            && let Some(replaced) = before.exact(record.slot())
        {
            file.take_record(before, replaced);
        }
    }
    Ok(Some(file))
}

impl Coordinator {
    pub(crate) async fn undo(&self, caller: &Caller, channel: &Channel, undo: &Undo) -> Result<Released> {
        caller.may_change(channel)?;
        match undo {
            Undo::Job(job) => self.undo_job(caller, channel, *job).await,
            Undo::Key { key, to } => self.restore_key(caller, channel, key, to.as_ref()).await,
            Undo::Remove { key, devices, sizes } => {
                self.remove_records(caller, channel, key, devices, sizes).await
            }
        }
    }

    async fn versions_of(&self, channel: &Channel, key: &str) -> Result<Versions> {
        let manifests = releases::since(&mut *self.db.connection().await?, channel, 0).await?;
        let mut files = Vec::new();
        for manifest in manifests {
            let file = match manifest.files.get(&file_name(key)) {
                Some(&digest) => Some(self.released_file(digest).await?),
                None => None,
            };
            files.push((manifest.release, file));
        }
        Ok(Versions { files })
    }

    async fn undo_job(&self, caller: &Caller, channel: &Channel, job: JobId) -> Result<Released> {
        let mut db = self.db.connection().await?;
        let own_channel = jobs::summary(&mut db, job).await?.channel;
        let all = studies::statuses(&mut db, job).await?;
        drop(db);
        // A record from another site or from a lost database can have the same job number.
        let problems = BTreeSet::from_iter(all.iter().map(|study| study.problem.to_string()));
        let is_of_job = |record: &Listing| {
            record.job() == Some(job.0)
                && record.noted("problem").is_some_and(|problem| problems.contains(problem))
        };
        let keys = BTreeSet::from_iter(all.iter().map(|study| study.key.as_str()));
        let mut histories = Vec::new();
        for &key in &keys {
            histories.push((key, self.versions_of(channel, key).await?));
        }
        let warnings = self.warn_of_schedules(channel, &keys).await?;

        let mut draft = Draft::lock(self, channel).await?;
        let mut is_undone = false;
        for (key, versions) in histories {
            if let Some(file) = draft.file(key).await?.filter(|file| file.records().any(is_of_job)) {
                draft.put_unless_empty(key, without_job(file, &versions, is_of_job)?).await?;
                is_undone = true;
            }
        }
        if !is_undone {
            let hint = if own_channel == *channel {
                String::new()
            } else {
                format!("; it is a job of `{own_channel}`")
            };
            return Err(Error::invalid(format!("the channel `{channel}` has no record of job {job}{hint}")));
        }
        draft.release(&caller.did(format!("rolled back job {job}")), warnings).await
    }

    async fn restore_key(
        &self,
        caller: &Caller,
        channel: &Channel,
        key: &str,
        to: Option<&ReleaseName>,
    ) -> Result<Released> {
        let versions = self.versions_of(channel, key).await?;
        let Some((_, latest)) =
            versions.files.last().filter(|_| versions.files.iter().any(|(_, file)| file.is_some()))
        else {
            return Err(Error::not_in(channel, format_args!("the key `{key}`")));
        };
        let text = |file: Option<&WisdomFile>| file.map(ToString::to_string);
        let restored = match (to, text(latest.as_deref())) {
            (Some(name), _) => {
                let number = self.manifest(channel, name).await?.release;
                versions
                    .files
                    .iter()
                    .find(|(release, _)| *release == number)
                    .and_then(|(_, file)| file.as_deref())
            }
            // The first release with today's bytes counts, so that a second rollback goes further back.
            (None, Some(latest)) => versions.before(|file| file.to_string() == latest)?,
            (None, None) => versions.files.iter().rev().find_map(|(_, file)| file.as_deref()),
        };
        let mut warnings = self.warn_of_schedules(channel, &BTreeSet::from([key])).await?;
        let mut draft = Draft::lock(self, channel).await?;
        if text(draft.file(key).await?.as_ref()) != text(latest.as_deref()) {
            warnings.push(format!("the winners of `{key}` that were held back are dropped too"));
        }
        if restored.is_none() {
            warnings.push(format!("that release had no key `{key}`, so the key is removed"));
        }
        draft.put(key, restored.cloned()).await?;
        let target = to.map(|name| format!(" to release {name}")).unwrap_or_default();
        draft.release(&caller.did(format!("rolled back the key `{key}`{target}")), warnings).await
    }

    async fn remove_records(
        &self,
        caller: &Caller,
        channel: &Channel,
        key: &str,
        devices: &[String],
        sizes: &[ProblemSize],
    ) -> Result<Released> {
        let warnings = self.warn_of_schedules(channel, &BTreeSet::from([key])).await?;
        let mut draft = Draft::lock(self, channel).await?;
        let file = drafts::file(&mut draft.tx, channel, key).await?.filter(|file| file.key == key);
        let mut file = file.ok_or_else(|| Error::not_in(channel, format_args!("the key `{key}`")))?;
        let is_named = |record: &Listing| {
            (devices.is_empty() || devices.contains(&record.device))
                && (sizes.is_empty() || sizes.contains(&record.problem_size))
        };
        let named: Vec<_> = file.records().filter(|record| is_named(record)).collect();
        if let Some(device) =
            devices.iter().find(|device| named.iter().all(|record| record.device != **device))
        {
            return Err(Error::invalid(format!(
                "`{key}` has no such record for a device called exactly `{device}`"
            )));
        }
        if let Some(size) = sizes.iter().find(|size| named.iter().all(|record| record.problem_size != **size))
        {
            return Err(Error::invalid(format!("`{key}` has no such record for the size {size}")));
        }
        let action = format!("removed {} of `{key}`", counted(named.len(), "record"));
        file.retain_records(|record| !is_named(record));
        draft.put_unless_empty(key, Some(file)).await?;
        draft.release(&caller.did(action), warnings).await
    }

    /// A schedule would soon bring back what is being taken away.
    async fn warn_of_schedules(&self, channel: &Channel, keys: &BTreeSet<&str>) -> Result<Vec<String>> {
        let all = schedules::all(&mut *self.db.connection().await?, Some(channel)).await?;
        let mut warnings = Vec::new();
        for row in all.iter().filter(|row| !row.paused) {
            for entry in &row.schedule.submission.entries {
                let key = &self.outline(entry.problem).await?.key;
                if keys.contains(key.as_str()) {
                    let name = &row.schedule.name;
                    warnings.push(format!("the schedule `{name}` tunes `{key}` again wherever it has no record, unless it is paused"));
                    break;
                }
            }
        }
        Ok(warnings)
    }
}
