//! Downloads a release into a folder.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use serde::Serialize;
use tunefleet_client::Client;
use tunefleet_coordinator::Bucket;
use tunefleet_shared::Digest;
use tunefleet_shared::device::has_words;
use tunefleet_shared::wire::Manifest;
use tunefleet_shared::wisdom::{Folder, WisdomFile, file_name};

use crate::Tuner;
use crate::connection::Connection;
use crate::error::{Error, OrBadInput, Result};

pub struct PullOptions {
    pub connection: Connection,
    /// A folder or the URL of a bucket, which is read in place of asking the coordinator.
    pub store: Option<String>,
    /// By default it is the latest.
    pub release: Option<i64>,
    pub folder: PathBuf,
    /// With none, all keys are pulled.
    pub keys: Vec<String>,
    /// Only the records of devices with these words in their name are kept. With none, all are.
    pub devices: Vec<String>,
}

#[derive(Serialize)]
pub struct Pulled {
    pub release: i64,
    /// The names of the files that were replaced.
    pub updated: Vec<String>,
    /// The names of the files that were up to date.
    pub current: Vec<String>,
}

enum Origin {
    Server(Client),
    Store(Bucket),
}

impl Origin {
    async fn manifest(&self, release: Option<i64>) -> anyhow::Result<Manifest> {
        let manifest = match self {
            Self::Server(client) => client.manifest(release).await?,
            Self::Store(bucket) => bucket.manifest(release).await?,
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
}

impl Tuner {
    /// Everything is fetched and checked before any file is replaced.
    pub async fn pull(&self, options: &PullOptions) -> Result<Pulled> {
        let origin = match &options.store {
            Some(text) => Origin::Store(
                Bucket::open(&text.parse().context("--store is not a valid URL").or_bad_input()?).await?,
            ),
            None => Origin::Server(options.connection.client()?),
        };
        let manifest = origin.manifest(options.release).await?;
        let release = manifest.release;
        if let Some(key) = options.keys.iter().find(|key| !manifest.files.contains_key(&file_name(key))) {
            return Err(Error::BadInput(anyhow!("release {release} has no key `{key}`")));
        }
        let is_wanted =
            |name: &str| options.keys.is_empty() || options.keys.iter().any(|key| file_name(key) == name);

        let mut pulled = Pulled { release, updated: Vec::new(), current: Vec::new() };
        let mut fetched = Vec::new();
        for (name, &digest) in manifest.files.iter().filter(|(name, _)| is_wanted(name)) {
            if is_current(
                &std::fs::read(options.folder.join(name)).unwrap_or_default(),
                digest,
                &options.devices,
            ) {
                pulled.current.push(name.clone());
            } else {
                let text = origin.file(release, name, digest).await?;
                fetched.push((name, self.keep_devices(text, digest, &options.devices)?));
            }
        }
        let folder = Folder(options.folder.clone());
        for (name, text) in fetched {
            folder.replace(name, text).map_err(anyhow::Error::from)?;
            pulled.updated.push(name.clone());
        }
        let entries = std::fs::read_dir(&options.folder).into_iter().flatten().flatten();
        for name in entries.filter_map(|entry| entry.file_name().into_string().ok()) {
            if name.ends_with(".wisdom") && !manifest.files.contains_key(&name) {
                self.events.warn(format_args!("{name} is not in release {release}, and is left as it is"));
            }
        }
        Ok(pulled)
    }

    /// A file's text with only the records of these devices, or all of it if none is named.
    fn keep_devices(&self, text: String, source: Digest, devices: &[String]) -> anyhow::Result<String> {
        if devices.is_empty() {
            return Ok(text);
        }
        let mut file = WisdomFile::open(&text)?;
        file.retain_devices(|name| devices.iter().any(|words| has_words(name, words)));
        if file.records().next().is_none() {
            self.events.warn(format_args!("`{}` has no record for these devices", file.key));
        }
        let text = file.to_string();
        Ok(format!("{text}{}", closing_comment(text.as_bytes(), source, devices)))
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
