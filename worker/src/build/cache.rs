//! Keeps what has been compiled: on this machine's disk, and at the coordinator for other workers.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use anyhow::Context;
use tokio::task::spawn_blocking;
use tunefleet_client::Client;
use tunefleet_shared::problem::Binary;
use tunefleet_shared::trial::Failure;
use tunefleet_shared::{Digest, files};

use crate::eviction::evict;

/// Part of every key. It rises when the same key would no longer stand for the same entry.
pub(super) const VERSION: u32 = 3;

/// What a compiler has answered. This is the stored form of an entry.
pub(super) type Compiled = Result<Arc<Binary>, Failure>;

pub(super) struct Cache {
    folder: PathBuf,
    limit: u64,
    /// The bytes that were written since the last eviction.
    written: AtomicU64,
    coordinator: Option<Client>,
}

impl Cache {
    pub(super) fn open(folder: PathBuf, limit: u64, coordinator: Option<Client>) -> anyhow::Result<Self> {
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        // The count of written bytes starts at the limit, so that the first new entry causes an eviction.
        Ok(Self { folder, limit, written: limit.into(), coordinator })
    }

    /// An entry that is missing, damaged or out of reach is simply compiled again.
    pub(super) async fn get(&self, key: Digest) -> Option<Compiled> {
        let path = self.folder.join(key.to_string());
        let read = move || {
            let compiled = unseal(key, &fs::read(&path).ok()?)?;
            drop(File::open(&path).and_then(|file| file.set_modified(SystemTime::now())));
            Some(compiled)
        };
        if let Some(compiled) = spawn_blocking(read).await.ok()? {
            return Some(compiled);
        }
        let entry = self.coordinator.as_ref()?.binary(key).await.ok()?;
        let compiled = unseal(key, &entry)?;
        self.write(key, entry).await;
        Some(compiled)
    }

    pub(super) async fn put(&self, key: Digest, compiled: &Compiled) {
        let Some(entry) = seal(key, compiled) else { return };
        if let Some(coordinator) = &self.coordinator
            && let Err(error) = coordinator.share_binary(key, &entry).await
        {
            tracing::debug!(%error, "cannot share a binary");
        }
        self.write(key, entry).await;
    }

    /// After each tenth of the limit, the entries that were used longest ago make room for the next tenth.
    async fn write(&self, key: Digest, entry: Vec<u8>) {
        let folder = self.folder.clone();
        let limit = self.limit;
        let tenth = limit / 10;
        let is_due = self.written.fetch_add(entry.len() as u64, Ordering::Relaxed) >= tenth;
        if is_due {
            self.written.store(0, Ordering::Relaxed);
        }
        let write = move || {
            let mut partial = files::partial_file_in(&folder)?;
            partial.write_all(&entry)?;
            partial.persist(folder.join(key.to_string()))?;
            if is_due { evict(&folder, limit - tenth, &HashSet::new()) } else { Ok(()) }
        };
        if let Ok(Err(error)) = spawn_blocking(write).await {
            tracing::info!(%error, "cannot write to the compile cache");
        }
    }
}

/// Encodes an entry. It starts with a digest of the key and the contents, by which damage is noticed.
fn seal(key: Digest, compiled: &Compiled) -> Option<Vec<u8>> {
    let body = rmp_serde::to_vec_named(compiled).ok()?;
    Some([stamp(key, &body).as_bytes(), &body].concat())
}

fn unseal(key: Digest, entry: &[u8]) -> Option<Compiled> {
    let (stated, body) = entry.split_at_checked(64)?;
    rmp_serde::from_slice(body).ok().filter(|_| stated == stamp(key, body).as_bytes())
}

fn stamp(key: Digest, body: &[u8]) -> String {
    Digest::of(&(key, Digest::of_bytes(body))).to_string()
}
