//! A transaction on one channel. Its draft, releases and tags change only through it.

use tunefleet_shared::wire::{Cause, Channel, Released};
use tunefleet_shared::wisdom::{self, WisdomFile, file_name};

use crate::Coordinator;
use crate::db::channels::{self, Head};
use crate::db::log::{self, Effect};
use crate::db::{Transaction, drafts};
use crate::error::Result;

/// Dropping it undoes its changes.
pub(crate) struct Draft<'a> {
    coordinator: &'a Coordinator,
    pub channel: &'a Channel,
    pub tx: Transaction,
    /// It is saved with the transaction.
    pub head: Head,
    changed_records: usize,
}

impl<'a> Draft<'a> {
    pub(crate) async fn lock(coordinator: &'a Coordinator, channel: &'a Channel) -> Result<Self> {
        let mut tx = coordinator.db.begin().await?;
        let head = channels::lock(&mut tx, channel).await?;
        Ok(Self { coordinator, channel, tx, head, changed_records: 0 })
    }

    /// The file in which this key's records belong.
    pub(crate) async fn file(&mut self, key: &str) -> Result<Option<WisdomFile>> {
        drafts::file(&mut self.tx, self.channel, key).await
    }

    /// Replaces the key's file, or removes it.
    pub(crate) async fn put(&mut self, key: &str, mut file: Option<WisdomFile>) -> Result<()> {
        self.changed_records += wisdom::diff(self.file(key).await?.as_slice(), file.as_slice()).len();
        match &mut file {
            Some(file) => {
                file.sort();
                drafts::write(&mut self.tx, self.channel, &file_name(key), &file.to_string()).await
            }
            None => drafts::remove(&mut self.tx, self.channel, &file_name(key)).await,
        }
    }

    /// Like [`Draft::put`], but a file that has lost its last record is removed.
    pub(super) async fn put_unless_empty(&mut self, key: &str, file: Option<WisdomFile>) -> Result<()> {
        self.put(key, file.filter(|file| file.records().next().is_some())).await
    }

    /// Makes this a cause of the channel's next release. Returns its place in the log.
    pub(crate) async fn note_edit(&mut self, cause: &Cause) -> Result<i64> {
        self.head.edited = true;
        log::add(&mut self.tx, Some(self.channel), cause, Effect::Unreleased).await
    }

    pub(crate) async fn commit(mut self) -> Result<()> {
        channels::save(&mut self.tx, self.channel, self.head).await?;
        Ok(self.tx.commit().await?)
    }

    /// Commits a user's edit and publishes it.
    pub(super) async fn release(mut self, cause: &Cause, mut warnings: Vec<String>) -> Result<Released> {
        let entry = self.note_edit(cause).await?;
        let Self { coordinator, channel, changed_records, head, .. } = self;
        self.commit().await?;
        coordinator.publish(channel).await?;
        if head.held {
            let option = channel.as_option();
            warnings.push(format!(
                "a rollback holds this back, until `tunefleet wisdom rollback --resume{option}`"
            ));
        }
        let logged = log::list(&mut *coordinator.db.connection().await?, None, entry, 1).await?;
        let release = logged.first().and_then(|entry| entry.release);
        Ok(Released { channel: channel.clone(), release, changed: changed_records, warnings })
    }
}
