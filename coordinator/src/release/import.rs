//! Takes wisdom files from elsewhere into a channel.

use tunefleet_shared::wire::{Channel, Import};
use tunefleet_shared::wisdom::{WisdomFile, file_name};
use tunefleet_shared::{counted, has_raw_bytes};

use super::Draft;
use crate::Coordinator;
use crate::access::Caller;
use crate::error::{Error, Result};

/// The longest name that common file systems take.
const MAX_FILE_NAME_BYTES: usize = 255;

impl Coordinator {
    pub(crate) async fn import(&self, caller: &Caller, channel: &Channel, import: &Import) -> Result<()> {
        caller.may_change(channel)?;
        let mut draft = Draft::lock(self, channel).await?;
        for text in &import.files {
            let imported = WisdomFile::open(text)?;
            let key = imported.key.clone();
            if file_name(&key).len() > MAX_FILE_NAME_BYTES || text.contains('\0') {
                return Err(Error::invalid("a wisdom file has a NUL in it, or a key too long to name it"));
            }
            if has_raw_bytes(text) {
                return Err(Error::invalid(format!(
                    "{} has lines that are not UTF-8, which a release cannot hold; convert or remove them",
                    file_name(&key)
                )));
            }
            let merged = match draft.file(&key).await? {
                Some(mut known) => {
                    known.absorb(&imported).map_err(|error| error.within(file_name(&key)))?;
                    known
                }
                None => imported,
            };
            draft.put(&key, Some(merged)).await?;
        }
        draft
            .release(&caller.did(format!("imported {}", counted(import.files.len(), "file"))), Vec::new())
            .await
            .map(drop)
    }
}
