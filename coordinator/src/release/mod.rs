//! Releases are created, never edited.
//!
//! Each change goes into its channel's *draft*, which is in the database. To publish the draft is to write its
//! files to the store, to move the channel's head, and then to refresh `latest/`. A coordinator may die between
//! any two of these steps, and the next sweep carries on.

mod adoption;
mod cleanup;
mod draft;
mod history;
mod import;
mod latest;
mod promotion;
mod rollback;
mod selectors;
mod tags;
mod undo;
mod webhook;

use std::collections::BTreeMap;

use serde_json::json;
use tunefleet_shared::Digest;
use tunefleet_shared::wire::{Cause, Channel, MANIFEST_FORMAT, Manifest};

pub(crate) use self::draft::Draft;
pub(crate) use self::webhook::Webhook;
use crate::Coordinator;
use crate::db::{self, Connection, channels, drafts, log, releases};
use crate::error::Result;
use crate::store::paths;

type Files = BTreeMap<String, Digest>;

/// Lets a test kill a debug build at one step of publishing, which it names in a file.
fn step(name: &str) {
    let armed = || std::fs::read_to_string(std::env::var_os("TUNEFLEET_TEST_DIE_AT")?).ok();
    if cfg!(debug_assertions) && armed().is_some_and(|at| at == name) {
        let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    }
}

async fn files_of(db: &mut Connection, channel: &Channel, release: i64) -> Result<Files> {
    Ok(releases::get(db, channel, release).await?.map(|manifest| manifest.files).unwrap_or_default())
}

/// A release that is about to be made. Its files are in the store.
struct NewRelease {
    number: i64,
    files: Files,
    selectors: Files,
    restores: Option<i64>,
    causes: Vec<Cause>,
}

impl Coordinator {
    /// Returns once the store has all of the channel's changes so far, unless a rollback holds them back.
    pub(crate) async fn publish(&self, channel: &Channel) -> Result<()> {
        while !self.try_release(channel).await? {}
        self.refresh_latest(channel).await
    }

    /// Returns false if the draft or the head has moved meanwhile.
    async fn try_release(&self, channel: &Channel) -> Result<bool> {
        let mut db = self.db.connection().await?;
        let head = channels::head(&mut db, channel).await?;
        if head.held || !head.edited {
            return Ok(true);
        }
        let previous = releases::get(&mut db, channel, head.latest).await?;
        let released = previous.as_ref().map(|manifest| manifest.files.clone()).unwrap_or_default();
        let files = drafts::hashes(&mut db, channel).await?;
        drop(db);
        step("merged");
        for (name, &digest) in files.iter().filter(|(name, digest)| released.get(*name) != Some(digest)) {
            let content = drafts::read(&mut *self.db.connection().await?, channel, name).await?;
            if Digest::of_bytes(content.as_bytes()) != digest {
                return Ok(false);
            }
            self.store.put(&paths::wisdom(digest), content.into()).await?;
            step("object");
        }
        let selectors = self.store_selectors(&files, previous.as_ref()).await?;
        let number = self.next_number(channel, head.latest).await?;

        let mut draft = Draft::lock(self, channel).await?;
        if draft.head.latest != head.latest
            || draft.head.held
            || drafts::hashes(&mut draft.tx, channel).await? != files
        {
            return Ok(false);
        }
        if files != released {
            let causes = log::unreleased(&mut draft.tx, channel).await?;
            self.append(&mut draft, NewRelease { number, files, selectors, restores: None, causes }).await?;
        }
        log::mark_released(&mut draft.tx, channel, draft.head.latest).await?;
        draft.head.edited = false;
        draft.commit().await?;
        step("head");
        Ok(true)
    }

    /// The first number after `latest` whose place in the store is free. If the store has releases that the
    /// database lacks, they are adopted, which moves the head.
    async fn next_number(&self, channel: &Channel, latest: i64) -> Result<i64> {
        let mut number = latest + 1;
        while self.store.fetch(&paths::manifest(channel, number)).await?.is_some() {
            number += 1;
        }
        self.adopt_releases(channel, (latest + 1..number).collect()).await?;
        Ok(number)
    }

    /// Adds the release, and moves the head to it.
    async fn append(&self, draft: &mut Draft<'_>, new: NewRelease) -> Result<Manifest> {
        let NewRelease { number: release, files, selectors, restores, causes } = new;
        let channel = draft.channel.clone();
        let date = db::date(db::now_ms(&mut draft.tx).await?);
        let manifest =
            Manifest { format: MANIFEST_FORMAT, release, date, restores, files, selectors, channel, causes };
        releases::insert(&mut draft.tx, &manifest).await?;
        draft.head.latest = release;
        tracing::info!(release, restores, channel = %draft.channel, "a release is made");
        let place = if draft.channel.is_default() { String::new() } else { format!(" in {}", draft.channel) };
        let text = format!("tunefleet release {release}{place}");
        let event = json!({"event": "release", "text": text, "channel": draft.channel, "manifest": manifest});
        self.announce(&mut draft.tx, event).await?;
        Ok(manifest)
    }
}
