//! Takes a whole channel back to an earlier release, and holds back what follows.

use std::collections::BTreeSet;

use tunefleet_shared::wire::{Channel, Manifest, ReleaseName};
use tunefleet_shared::wisdom::WisdomFile;

use super::{Draft, Files, NewRelease, files_of};
use crate::Coordinator;
use crate::access::Caller;
use crate::db::log::{self, Effect};
use crate::db::{channels, drafts};
use crate::error::{Error, Result};

/// What a draft has changed since `released`, done again on top of `base`.
fn replayed(released: Option<&WisdomFile>, edited: WisdomFile, base: Option<&WisdomFile>) -> WisdomFile {
    let Some(released) = released.filter(|released| released.is_like(&edited)) else {
        return match base.filter(|base| base.is_like(&edited)) {
            Some(base) => with_records_of(base.clone(), &edited),
            None => edited,
        };
    };
    let mut changes = edited.clone();
    changes.retain_records(|record| !released.has_record(&edited, record));
    match base {
        Some(base) if base.is_like(&edited) => {
            let mut base = base.clone();
            base.retain_records(|record| {
                released.exact(record.slot()).is_none() || edited.exact(record.slot()).is_some()
            });
            with_records_of(base, &changes)
        }
        Some(base) if changes.records().next().is_none() => base.clone(),
        // The changes are for other parameters than the base has, so they take its place.
        _ => changes,
    }
}

fn with_records_of(mut file: WisdomFile, other: &WisdomFile) -> WisdomFile {
    other.records().for_each(|record| file.take_record(other, record));
    file
}

/// The files of the release that a draft stands on, and of the one that it is to stand on.
pub(super) struct Rebase {
    /// By name: the file as it is released, and the bytes that take its place.
    files: Vec<(String, Option<WisdomFile>, Option<String>)>,
    released: Files,
}

impl Rebase {
    /// Keeps the draft's unreleased changes.
    pub(super) async fn apply(self, draft: &mut Draft<'_>) -> Result<()> {
        let channel = draft.channel;
        let edited = drafts::hashes(&mut draft.tx, channel).await?;
        for (name, released, base) in self.files {
            if edited.get(&name) == self.released.get(&name) {
                match base {
                    Some(text) => drafts::write(&mut draft.tx, channel, &name, &text).await?,
                    None => drafts::remove(&mut draft.tx, channel, &name).await?,
                }
            } else if edited.contains_key(&name) {
                let own = WisdomFile::open(&drafts::read(&mut draft.tx, channel, &name).await?)?;
                let base = base.as_deref().map(WisdomFile::open).transpose()?;
                let key = own.key.clone();
                draft.put_unless_empty(&key, Some(replayed(released.as_ref(), own, base.as_ref()))).await?;
            }
        }
        draft.head.edited = true;
        Ok(())
    }
}

impl Coordinator {
    /// Reads what is needed to move a draft from the channel's release `from` onto these files.
    pub(super) async fn prepare_rebase(&self, channel: &Channel, from: i64, onto: &Files) -> Result<Rebase> {
        let mut db = self.db.connection().await?;
        let released = files_of(&mut db, channel, from).await?;
        drop(db);
        let mut files = Vec::new();
        for name in BTreeSet::from_iter(released.keys().chain(onto.keys())) {
            let (old, new) = (released.get(name), onto.get(name));
            if old == new {
                continue;
            }
            let old = match old {
                // A damaged object may be the very reason for a rollback. Without it, all of an edited file is kept.
                Some(&digest) => self.released_file(digest).await.ok().map(|file| WisdomFile::clone(&file)),
                None => None,
            };
            let new = match new {
                Some(&digest) => Some(self.store.wisdom(digest).await?),
                None => None,
            };
            files.push((name.clone(), old, new));
        }
        Ok(Rebase { files, released })
    }

    /// Makes a new release with an old one's bytes. Winners that are held back already stay so.
    pub(crate) async fn rollback(&self, caller: &Caller, channel: &Channel, to: i64) -> Result<Manifest> {
        caller.may_change(channel)?;
        let target = self.manifest(channel, &ReleaseName::Number(to)).await?;
        loop {
            let latest = channels::head(&mut *self.db.connection().await?, channel).await?.latest;
            let rebase = self.prepare_rebase(channel, latest, &target.files).await?;
            let number = self.next_number(channel, latest).await?;
            let mut draft = Draft::lock(self, channel).await?;
            if draft.head.latest != latest {
                continue;
            }
            rebase.apply(&mut draft).await?;
            draft.head.held = true;
            let cause = caller.did(format!("rolled back to release {to}"));
            log::add(&mut draft.tx, Some(channel), &cause, Effect::Release(number)).await?;
            let new = NewRelease {
                number,
                files: target.files,
                selectors: target.selectors,
                restores: Some(to),
                causes: vec![cause],
            };
            let manifest = self.append(&mut draft, new).await?;
            draft.commit().await?;
            return self.refresh_latest(channel).await.map(|()| manifest);
        }
    }

    pub(crate) async fn end_hold(&self, caller: &Caller, channel: &Channel) -> Result<()> {
        caller.may_change(channel)?;
        let mut draft = Draft::lock(self, channel).await?;
        if draft.head.latest == 0 && !channel.is_default() {
            return Err(Error::not_in(channel, "a release"));
        }
        if std::mem::take(&mut draft.head.held) {
            draft.note_edit(&caller.did("ended the hold")).await?;
        }
        draft.commit().await?;
        self.publish(channel).await
    }
}
