//! Keeps the shared compile cache within its size.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::body::Bytes;
use tunefleet_shared::Digest;

use crate::Coordinator;
use crate::error::Result;
use crate::store::paths;

pub(crate) struct Binaries {
    limit: u64,
    /// The bytes written since the cache was last trimmed. It starts high, so that the first entry causes a trim.
    written: AtomicU64,
}

impl Binaries {
    pub(crate) fn new(limit: u64) -> Self {
        Self { limit, written: (limit / 10).into() }
    }
}

impl Coordinator {
    /// Stores an entry. Whenever a tenth of the size limit has been written, the oldest entries are removed to make
    /// room for the next tenth.
    pub(crate) async fn keep_binary(&self, key: Digest, entry: Bytes) -> Result<()> {
        let (Binaries { limit, written }, bytes) = (&self.binaries, entry.len() as u64);
        if bytes > limit / 10 {
            return Ok(());
        }
        self.store.put(&paths::binary(key), entry).await?;
        let count = |before: u64| Some(if before + bytes > limit / 10 { 0 } else { before + bytes });
        if written
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, count)
            .is_ok_and(|before| before + bytes > limit / 10)
        {
            let (mut all, mut total) = (self.store.list(&[paths::BINARIES]).await?, 0);
            all.sort_by_key(|object| Reverse(object.last_modified));
            for object in all {
                total += object.size;
                if total > limit - limit / 10 {
                    self.store.remove(&object.location).await?;
                }
            }
        }
        Ok(())
    }
}
