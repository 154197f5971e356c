//! Reading releases.

use std::collections::BTreeSet;

use flate2::Compression;
use flate2::write::GzEncoder;
use tunefleet_shared::wire::{Manifest, ReleaseSummary};

use super::Files;
use crate::Coordinator;
use crate::db::releases;
use crate::error::{Error, Result};

impl Coordinator {
    /// Without a number, the latest.
    pub(crate) async fn manifest(&self, release: Option<i64>) -> Result<Manifest> {
        let mut db = self.db.connection().await?;
        let number = release.unwrap_or(releases::head(&mut db).await?.latest);
        let missing =
            || Error::NotFound(release.map_or("a release".into(), |number| format!("release {number}")));
        releases::get(&mut db, number).await?.ok_or_else(missing)
    }

    /// Newest first.
    pub(crate) async fn history(&self) -> Result<Vec<ReleaseSummary>> {
        let mut db = self.db.connection().await?;
        let (head, mut before, mut history) = (releases::head(&mut db).await?, Files::new(), Vec::new());
        for Manifest { release, date, restores, files, .. } in releases::since(&mut db, 0).await? {
            let changed: BTreeSet<_> = files
                .keys()
                .chain(before.keys())
                .filter(|name| files.get(*name) != before.get(*name))
                .cloned()
                .collect();
            let held = head.held && release == head.latest;
            history.push(ReleaseSummary {
                release,
                date,
                restores,
                files: files.len(),
                changed: changed.into_iter().collect(),
                held,
            });
            before = files;
        }
        history.reverse();
        Ok(history)
    }

    /// A `.tar.gz` of the files and the manifest, the same bytes every time.
    pub(crate) async fn archive(&self, manifest: &Manifest) -> Result<Vec<u8>> {
        let mut entries = vec![("manifest.json".to_owned(), serde_json::to_string_pretty(manifest)?)];
        for (name, &digest) in &manifest.files {
            entries.push((name.clone(), self.store.wisdom(digest).await?));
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
