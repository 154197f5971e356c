//! The selectors that are released beside the wisdom files.

use tunefleet_shared::Digest;
use tunefleet_shared::selector::{self, SelectorFile};
use tunefleet_shared::wire::{Channel, Manifest};

use super::Files;
use crate::Coordinator;
use crate::db::{channels, releases};
use crate::error::{Error, Result};
use crate::store::paths;

impl Coordinator {
    /// Stores the selectors for these wisdom files, which are in the store. A file that is as in the `previous` release
    /// keeps its selector.
    pub(super) async fn store_selectors(&self, files: &Files, previous: Option<&Manifest>) -> Result<Files> {
        let mut selectors = Files::new();
        for (wisdom_name, &digest) in files {
            let name = selector::name_beside(wisdom_name);
            if let Some(previous) =
                previous.filter(|previous| previous.files.get(wisdom_name) == Some(&digest))
            {
                selectors.extend(previous.selectors.get(&name).map(|&digest| (name, digest)));
                continue;
            }
            let file = self.released_file(digest).await?;
            if let Some(selector) = self.make_selector(&file, None).await? {
                let text = selector.encode();
                let digest = Digest::of_bytes(text.as_bytes());
                self.store.put(&paths::wisdom(digest), text.into()).await?;
                selectors.insert(name, digest);
            }
        }
        Ok(selectors)
    }

    /// A key's selector in the channel's latest release, unless it is lost or damaged.
    pub(crate) async fn released_selector(
        &self,
        channel: &Channel,
        key: &str,
    ) -> Result<Option<SelectorFile>> {
        let mut db = self.db.connection().await?;
        let latest = channels::head(&mut db, channel).await?.latest;
        let manifest = releases::get(&mut db, channel, latest).await?;
        drop(db);
        let Some(digest) = manifest.and_then(|manifest| manifest.digest_of(&selector::file_name(key))) else {
            return Ok(None);
        };
        match self.store.wisdom(digest).await {
            Ok(text) => Ok(SelectorFile::parse(&text).ok()),
            Err(Error::NotFound(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
