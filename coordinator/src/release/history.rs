//! Reading releases.

use std::collections::BTreeSet;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::{StreamExt, TryStreamExt, stream};
use tunefleet_shared::Digest;
use tunefleet_shared::wire::{Channel, Manifest, ReleaseName, ReleaseSummary};
use tunefleet_shared::wisdom::WisdomFile;

use super::Files;
use crate::Coordinator;
use crate::db::{Connection, channels, releases, tags};
use crate::error::{Error, Result};

/// A cloud store takes tens of milliseconds to answer, so this many files are asked for at once.
const PARALLEL_READS: usize = 8;

pub(super) async fn resolve(db: &mut Connection, channel: &Channel, name: &ReleaseName) -> Result<Manifest> {
    let (number, what) = match name {
        ReleaseName::Latest => (channels::head(db, channel).await?.latest, "a release".into()),
        ReleaseName::Number(number) => (*number, format!("release {number}")),
        ReleaseName::Tag(tag) => {
            (tags::all(db, channel).await?.remove(tag).unwrap_or(0), format!("the tag `{tag}`"))
        }
    };
    releases::get(db, channel, number).await?.ok_or_else(|| Error::not_in(channel, what))
}

impl Coordinator {
    pub(crate) async fn manifest(&self, channel: &Channel, name: &ReleaseName) -> Result<Manifest> {
        resolve(&mut *self.db.connection().await?, channel, name).await
    }

    pub(crate) async fn read_files(&self, digests: Vec<Digest>) -> Result<Vec<Arc<WisdomFile>>> {
        stream::iter(digests)
            .map(|digest| self.released_file(digest))
            .buffered(PARALLEL_READS)
            .try_collect()
            .await
    }

    /// Newest first.
    pub(crate) async fn history(&self, channel: &Channel) -> Result<Vec<ReleaseSummary>> {
        let mut db = self.db.connection().await?;
        let head = channels::head(&mut db, channel).await?;
        let tags = tags::all(&mut db, channel).await?;
        let mut before = Files::new();
        let mut history = Vec::new();
        for Manifest { release, date, restores, files, causes, .. } in
            releases::since(&mut db, channel, 0).await?
        {
            let names = files.keys().chain(before.keys());
            let changed: BTreeSet<_> =
                names.filter(|name| files.get(*name) != before.get(*name)).cloned().collect();
            history.push(ReleaseSummary {
                release,
                date,
                restores,
                files: files.len(),
                changed: changed.into_iter().collect(),
                held: head.held && release == head.latest,
                tags: tags
                    .iter()
                    .filter(|(_, tagged)| **tagged == release)
                    .map(|(tag, _)| tag.clone())
                    .collect(),
                causes,
            });
            before = files;
        }
        history.reverse();
        Ok(history)
    }

    /// A `.tar.gz` of the files and the manifest, the same bytes every time.
    pub(crate) async fn archive(&self, manifest: &Manifest) -> Result<Vec<u8>> {
        let mut entries = vec![("manifest.json".to_owned(), serde_json::to_string_pretty(manifest)?)];
        for (name, &digest) in manifest.all_files() {
            entries.push((name.clone(), self.released_wisdom(digest).await?));
        }
        let time = manifest.date.parse().map_or(0, |date: jiff::Timestamp| date.as_second() as u64);
        let pack = move || {
            let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
            for (name, content) in entries {
                let mut header = tar::Header::new_gnu();
                header.set_size(content.len() as u64);
                header.set_mode(0o644);
                header.set_mtime(time);
                archive.append_data(&mut header, name, content.as_bytes())?;
            }
            archive.into_inner()?.finish()
        };
        tokio::task::spawn_blocking(pack)
            .await?
            .map_err(|error| Error::invalid(format!("cannot pack the release: {error}")))
    }
}
