//! Releases are created, never edited: write the objects, move the head, then refresh `latest/`.

mod cleanup;
mod history;
mod latest;
mod webhook;

use std::collections::BTreeMap;

use serde_json::json;
use tunefleet_shared::Digest;
use tunefleet_shared::wire::{Import, MANIFEST_FORMAT, Manifest};
use tunefleet_shared::wisdom::{WisdomFile, file_name};

pub(crate) use self::webhook::Webhook;
use crate::Coordinator;
use crate::db::{self, Connection, releases, wisdom};
use crate::error::{Error, Result};
use crate::store::paths;

type Files = BTreeMap<String, Digest>;

/// Lets a test kill a debug build at one step of publishing, which it names in a file.
fn step(name: &str) {
    let armed = || std::fs::read_to_string(std::env::var_os("TUNEFLEET_TEST_DIE_AT")?).ok();
    if cfg!(debug_assertions) && armed().is_some_and(|at| at == name) {
        let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    }
}

async fn files_of(db: &mut Connection, release: i64) -> Result<Files> {
    Ok(releases::get(db, release).await?.map(|manifest| manifest.files).unwrap_or_default())
}

/// Whether a release is still to be made, or to be copied to `latest/`.
pub(crate) async fn is_pending(db: &mut Connection) -> Result<bool> {
    let head = releases::head(db).await?;
    Ok(head.copied != head.latest
        || (!head.held && files_of(db, head.latest).await? != wisdom::hashes(db).await?))
}

impl Coordinator {
    /// Returns once the store has all winners so far, unless a rollback holds them back.
    pub(crate) async fn publish(&self) -> Result<()> {
        while !self.try_release().await? {}
        self.refresh_latest().await
    }

    /// Returns false if wisdom or the head has moved meanwhile.
    async fn try_release(&self) -> Result<bool> {
        let mut db = self.db.connection().await?;
        let head = releases::head(&mut db).await?;
        let (old, new) = (files_of(&mut db, head.latest).await?, wisdom::hashes(&mut db).await?);
        drop(db);
        if head.held || old == new {
            return Ok(true);
        }
        step("merged");
        for (name, &digest) in new.iter().filter(|(name, digest)| old.get(*name) != Some(digest)) {
            let content = wisdom::read(&mut *self.db.connection().await?, name).await?;
            if Digest::of_bytes(content.as_bytes()) != digest {
                return Ok(false);
            }
            self.store.put(&paths::wisdom(digest), content.into()).await?;
            step("object");
        }
        let mut tx = self.db.begin().await?;
        let current = releases::lock_head(&mut tx).await?.latest == head.latest;
        if current {
            self.append(&mut tx, head.latest, new, None).await?;
        }
        tx.commit().await?;
        step("head");
        Ok(current)
    }

    /// The caller holds the head's lock, and the files are in the store.
    async fn append(
        &self,
        db: &mut Connection,
        latest: i64,
        files: Files,
        restores: Option<i64>,
    ) -> Result<Manifest> {
        let date = db::date(db::now_ms(db).await?);
        let manifest = Manifest { format: MANIFEST_FORMAT, release: latest + 1, date, restores, files };
        releases::append(db, &manifest).await?;
        tracing::info!(release = manifest.release, restores, "a release is made");
        let text = format!("tunefleet release {}", manifest.release);
        self.announce(db, json!({"event": "release", "text": text, "manifest": manifest})).await?;
        Ok(manifest)
    }

    /// Makes a new release with an old one's bytes, and holds back what follows.
    pub(crate) async fn rollback(&self, to: i64) -> Result<Manifest> {
        let target = self.manifest(Some(to)).await?;
        let mut contents = Vec::new();
        for (name, &digest) in &target.files {
            contents.push((name, self.store.wisdom(digest).await?));
        }
        let mut tx = self.db.begin().await?;
        let head = releases::lock_head(&mut tx).await?;
        wisdom::clear(&mut tx).await?;
        for (name, content) in contents {
            wisdom::write(&mut tx, name, &content).await?;
        }
        releases::set_held(&mut tx, true).await?;
        let manifest = self.append(&mut tx, head.latest, target.files, Some(target.release)).await?;
        tx.commit().await?;
        self.refresh_latest().await.map(|()| manifest)
    }

    pub(crate) async fn end_hold(&self) -> Result<()> {
        releases::set_held(&mut *self.db.connection().await?, false).await?;
        self.publish().await
    }

    pub(crate) async fn import(&self, import: &Import) -> Result<()> {
        let mut tx = self.db.begin().await?;
        releases::lock_head(&mut tx).await?;
        for text in &import.files {
            let mut file = WisdomFile::open(text)?;
            let name = file_name(&file.key);
            if name.len() > 255 || text.contains('\0') {
                return Err(Error::invalid("a wisdom file has a NUL in it, or a key too long to name it"));
            }
            let known = wisdom::read(&mut tx, &name).await?;
            if !known.is_empty() {
                let other = std::mem::replace(&mut file, WisdomFile::open(&known)?);
                file.absorb(&other).map_err(|error| error.within(&name))?;
            }
            file.sort();
            wisdom::write(&mut tx, &name, &file.to_string()).await?;
        }
        tx.commit().await?;
        self.publish().await
    }
}
