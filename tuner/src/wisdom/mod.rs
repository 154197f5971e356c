//! Reads, compares, merges and downloads wisdom.

mod explain;
mod pull;
mod selectors;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use tunefleet_client::Client;
use tunefleet_shared::FileError;
use tunefleet_shared::wire::{Channel, Import, Manifest, ReleaseName};
use tunefleet_shared::wisdom::{self, Change, Folder, WisdomFile};

pub use self::explain::{ExplainOptions, Lookup, Selection};
pub use self::pull::{PullOptions, Pulled};
pub use self::selectors::LoadedWisdom;
use crate::Tuner;
use crate::connection::Connection;
use crate::error::{Error, OrBadInput, Result};

/// Where wisdom is read from.
#[derive(Debug, Clone, PartialEq)]
pub enum WisdomSource {
    /// A wisdom file, or a folder of them.
    Path(PathBuf),
    /// A release of the coordinator, by default in the connection's channel.
    Release(Option<Channel>, ReleaseName),
}

impl From<&str> for WisdomSource {
    /// A number or `latest` is a release, and a folder of such a name is written `./3`. Unless there is such a path,
    /// `@TAG` is a release too, and `CHANNEL@RELEASE` is one of another channel.
    fn from(text: &str) -> Self {
        let qualified = || {
            let (channel, release) = text.split_once('@').filter(|_| !Path::new(text).exists())?;
            let channel = Some(channel).filter(|name| !name.is_empty()).map(str::parse).transpose().ok()?;
            Some(Self::Release(channel, release.parse().ok()?))
        };
        match text.parse() {
            Ok(release @ (ReleaseName::Number(_) | ReleaseName::Latest)) => Self::Release(None, release),
            _ => qualified().unwrap_or_else(|| Self::Path(text.into())),
        }
    }
}

impl fmt::Display for WisdomSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => write!(f, "{}", path.display()),
            Self::Release(Some(channel), release) => write!(f, "{channel}@{release}"),
            Self::Release(None, release) => release.fmt(f),
        }
    }
}

impl Tuner {
    pub async fn read_wisdom(
        &self,
        source: &WisdomSource,
        connection: &Connection,
    ) -> Result<Vec<WisdomFile>> {
        match (source, self.release_of(source, connection).await?) {
            (WisdomSource::Path(path), _) => self.read_wisdom_path(path).or_bad_input(),
            (_, Some((client, manifest))) => released_files(&client, &manifest).await,
            (_, None) => Ok(Vec::new()),
        }
    }

    /// The manifest of a source that is a release, with a client for its channel.
    async fn release_of(
        &self,
        source: &WisdomSource,
        connection: &Connection,
    ) -> Result<Option<(Client, Manifest)>> {
        let WisdomSource::Release(channel, release) = source else { return Ok(None) };
        let client = connection.client()?.in_channel(channel.as_ref().unwrap_or(&connection.channel).clone());
        let manifest = client.manifest(release).await?;
        Ok(Some((client, manifest)))
    }

    /// The records that differ. Without `old`, it is the release before the latest.
    pub async fn diff_wisdom(
        &self,
        old: Option<WisdomSource>,
        new: &WisdomSource,
        connection: &Connection,
    ) -> Result<Vec<Change>> {
        let old = match old {
            Some(old) => Some(old),
            None => connection
                .client()?
                .history()
                .await?
                .get(1)
                .map(|before| WisdomSource::Release(None, ReleaseName::Number(before.release))),
        };
        let old_files = match old {
            Some(source) => self.read_wisdom(&source, connection).await?,
            None => Vec::new(),
        };
        Ok(wisdom::diff(&old_files, &self.read_wisdom(new, connection).await?))
    }

    /// Merges wisdom files into a folder or, without one, into the coordinator's. Returns how many there were.
    pub async fn merge_wisdom(
        &self,
        paths: &[PathBuf],
        into: Option<&Path>,
        connection: &Connection,
    ) -> Result<usize> {
        let mut files = Vec::new();
        for path in paths {
            files.extend(self.read_wisdom_path(path).or_bad_input()?);
        }
        if files.is_empty() {
            return Err(Error::BadInput(anyhow!("there is no .wisdom file among the inputs")));
        }
        match into {
            Some(folder) => {
                files.iter().try_for_each(|file| Folder(folder.into()).absorb(file)).or_bad_input()?
            }
            None => {
                connection
                    .client()?
                    .import(&Import { files: files.iter().map(ToString::to_string).collect() })
                    .await?
            }
        }
        Ok(files.len())
    }

    fn read_wisdom_path(&self, path: &Path) -> std::result::Result<Vec<WisdomFile>, FileError> {
        let files =
            if path.is_dir() { Folder(path.into()).read_all()? } else { vec![wisdom::read_file(path)?] };
        files.iter().filter_map(WisdomFile::damage).for_each(|damage| self.events.warn(damage));
        Ok(files)
    }
}

async fn released_files(client: &Client, manifest: &Manifest) -> Result<Vec<WisdomFile>> {
    let mut files = Vec::new();
    for (name, &digest) in &manifest.files {
        let text = client.wisdom_file(manifest.release, name, digest).await?;
        files.push(WisdomFile::open(&text).map_err(anyhow::Error::from)?);
    }
    Ok(files)
}
