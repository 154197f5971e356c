//! Downloads a release into a folder.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use serde::Serialize;
use tunefleet_client::Client;
use tunefleet_coordinator::Bucket;
use tunefleet_shared::Digest;
use tunefleet_shared::counted;
use tunefleet_shared::device::has_words;
use tunefleet_shared::selector::name_beside;
use tunefleet_shared::wire::{Channel, Manifest, ReleaseName};
use tunefleet_shared::wisdom::{Folder, WisdomFile, file_name};

use crate::Tuner;
use crate::connection::Connection;
use crate::error::{Error, OrBadInput, Result};

pub struct PullOptions {
    pub connection: Connection,
    /// A folder or the URL of a bucket, which is read in place of asking the coordinator.
    pub store: Option<String>,
    /// A release of the connection's channel.
    pub release: ReleaseName,
    pub folder: PathBuf,
    /// With none, all keys are pulled.
    pub keys: Vec<String>,
    /// Only the records of devices with these words in their name are kept. With none, all are.
    pub devices: Vec<String>,
    /// Whether the folder's wisdom files that the release lacks are removed.
    pub prune: bool,
}

#[derive(Default, Serialize)]
pub struct Pulled {
    pub release: i64,
    /// The names of the files that were replaced.
    pub updated: Vec<String>,
    /// The names of the files that were up to date.
    pub current: Vec<String>,
    /// The names of the files that were pruned.
    pub removed: Vec<String>,
    /// The names of the selectors that the folder now has from the release.
    pub selectors: Vec<String>,
}

enum Origin {
    Server(Client),
    Store(Bucket),
}

impl Origin {
    async fn manifest(&self, channel: &Channel, release: &ReleaseName) -> anyhow::Result<Manifest> {
        let manifest = match self {
            Self::Server(client) => client.manifest(release).await?,
            Self::Store(bucket) => bucket.manifest(channel, release).await?,
        };
        manifest.validate()?;
        Ok(manifest)
    }

    async fn file(&self, release: i64, name: &str, digest: Digest) -> anyhow::Result<String> {
        Ok(match self {
            Self::Server(client) => client.wisdom_file(release, name, digest).await?,
            Self::Store(bucket) => bucket.file(digest).await?,
        })
    }

    async fn selector(
        &self,
        manifest: &Manifest,
        name: &str,
        folder: &Folder,
    ) -> anyhow::Result<SelectorChange> {
        let local = std::fs::read(folder.0.join(name)).unwrap_or_default();
        Ok(match manifest.digest_of(name) {
            None => SelectorChange::Remove,
            Some(digest) if Digest::of_bytes(&local) == digest => SelectorChange::Keep,
            Some(digest) => SelectorChange::Write(self.file(manifest.release, name, digest).await?),
        })
    }
}

/// What becomes of the selector beside a pulled file. One that the release lacks was made for other records.
enum SelectorChange {
    Keep,
    Write(String),
    Remove,
}

impl Tuner {
    /// Everything is fetched and checked before any file is replaced. If nothing matches, none is.
    pub async fn pull(&self, options: &PullOptions) -> Result<Pulled> {
        let origin = match &options.store {
            Some(text) => Origin::Store(
                Bucket::open(&text.parse().context("--store is not a valid URL").or_bad_input()?).await?,
            ),
            None => Origin::Server(options.connection.client()?),
        };
        let manifest = origin.manifest(&options.connection.channel, &options.release).await?;
        let release = manifest.release;
        if let Some(key) = options.keys.iter().find(|key| !manifest.files.contains_key(&file_name(key))) {
            return Err(Error::BadInput(anyhow!("release {release} has no key `{key}`")));
        }
        let is_wanted =
            |name: &str| options.keys.is_empty() || options.keys.iter().any(|key| file_name(key) == name);

        let mut pulled = Pulled { release, ..Pulled::default() };
        let mut fetched = Vec::new();
        let mut without_devices = Vec::new();
        for (name, &digest) in manifest.files.iter().filter(|(name, _)| is_wanted(name)) {
            if is_current(
                &std::fs::read(options.folder.join(name)).unwrap_or_default(),
                digest,
                &options.devices,
            ) {
                pulled.current.push(name.clone());
                continue;
            }
            match self.keep_devices(origin.file(release, name, digest).await?, digest, &options.devices)? {
                Some(text) => fetched.push((name, text)),
                None => without_devices.push(name),
            }
        }
        if fetched.is_empty() && pulled.current.is_empty() && !(options.prune && manifest.files.is_empty()) {
            let lack = match options.devices.is_empty() {
                true => "no files".into(),
                false => format!("no record for a device called {}", options.devices.join(" or ")),
            };
            return Err(Error::BadInput(anyhow!("release {release} has {lack}; no file was changed")));
        }
        let folder = Folder(options.folder.clone());
        let names = pulled.current.iter().chain(fetched.iter().map(|(name, _)| *name));
        let mut selectors = Vec::new();
        for name in names.map(|name| name_beside(name)) {
            selectors.push((origin.selector(&manifest, &name, &folder).await?, name));
        }
        for (change, name) in selectors {
            match change {
                SelectorChange::Remove => _ = folder.remove(&name).map_err(anyhow::Error::from)?,
                SelectorChange::Keep => pulled.selectors.push(name),
                SelectorChange::Write(text) => {
                    folder.replace(&name, text).map_err(anyhow::Error::from)?;
                    pulled.selectors.push(name);
                }
            }
        }
        for (name, text) in fetched {
            folder.replace(name, text).map_err(anyhow::Error::from)?;
            pulled.updated.push(name.clone());
        }
        for name in without_devices {
            self.events.warn(format_args!("{name} has no record for these devices, and is not pulled"));
        }
        let entries = std::fs::read_dir(&options.folder).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        for name in names.filter(|name| name.ends_with(".wisdom") && !manifest.files.contains_key(name)) {
            if options.prune {
                folder
                    .remove(&name)
                    .and_then(|_| folder.remove(&name_beside(&name)))
                    .map_err(anyhow::Error::from)?;
                pulled.removed.push(name);
            } else {
                self.events.warn(format_args!(
                    "{name} is not in release {release}, and is left as it is (--prune removes it)"
                ));
            }
        }
        pulled.removed.sort();
        Ok(pulled)
    }

    /// A file's text with only the records of these devices, or all of it if none is named. None if it has no such record.
    fn keep_devices(
        &self,
        text: String,
        source: Digest,
        devices: &[String],
    ) -> anyhow::Result<Option<String>> {
        let mut file = WisdomFile::open(&text)?;
        file.retain_records(|record| {
            devices.is_empty() || devices.iter().any(|words| has_words(&record.device, words))
        });
        let unverified = file.records().filter(|record| record.is_unverified()).count();
        if unverified > 0 {
            self.events.warn(format_args!("`{}` has {}", file.key, counted(unverified, "unverified record")));
        }
        if devices.is_empty() {
            return Ok(Some(text));
        }
        let text = file.to_string();
        Ok(file
            .records()
            .next()
            .map(|_| format!("{text}{}", closing_comment(text.as_bytes(), source, devices))))
    }
}

/// A file that was narrowed to some devices no longer has its release's digest. So it ends in a comment
/// with a digest of its contents, its source and the devices.
fn closing_comment(contents: &[u8], source: Digest, devices: &[String]) -> String {
    format!("# pulled for some devices: {}\n", Digest::of(&(Digest::of_bytes(contents), source, devices)))
}

fn is_current(local: &[u8], source: Digest, devices: &[String]) -> bool {
    if devices.is_empty() {
        return Digest::of_bytes(local) == source;
    }
    let comment_bytes = closing_comment(&[], source, devices).len();
    let (contents, end) = local.split_at(local.len().saturating_sub(comment_bytes));
    end == closing_comment(contents, source, devices).as_bytes()
}
