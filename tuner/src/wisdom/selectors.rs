//! Reads wisdom together with its selectors, and exports both as a header.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, anyhow};
use tunefleet_shared::files;
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::selector::{self, SelectorFile, export};
use tunefleet_shared::space::Config;
use tunefleet_shared::wisdom::WisdomFile;

use super::WisdomSource;
use crate::Tuner;
use crate::connection::Connection;
use crate::error::{Error, OrBadInput, Result};

/// Wisdom files with their selectors.
pub struct LoadedWisdom(Vec<(WisdomFile, Option<SelectorFile>)>);

impl LoadedWisdom {
    /// Whether a key has a record of this very device and size, which was measured and not converted from other parameters.
    pub fn is_tuned(&self, key: &str, device: &str, size: ProblemSize) -> bool {
        let file = self.0.iter().map(|(file, _)| file).find(|file| file.key == key);
        file.and_then(|file| file.exact((device, size))).is_some_and(|record| !record.is_converted())
    }

    /// The parameters' names, and the exact record, else the selector's pick, else the nearest record.
    pub fn choose(&self, key: &str, device: &str, size: ProblemSize) -> Option<(&[String], Config)> {
        let (file, selector) = self.0.iter().find(|(file, _)| file.key == key)?;
        let (kind, record) = file.lookup(device, size)?;
        let selected = selector.as_ref().and_then(|selector| {
            selector.in_order_of(&file.parameters, selector.select(device, size, kind)?)
        });
        Some((&file.parameters, selected.unwrap_or_else(|| record.config.clone())))
    }
}

impl Tuner {
    /// The files of these keys, or of all if none is given, each with its selector if it has one that fits.
    pub(super) async fn read_with_selectors(
        &self,
        source: &WisdomSource,
        keys: &[String],
        connection: &Connection,
    ) -> Result<Vec<(WisdomFile, Option<SelectorFile>)>> {
        // A release that comes out meanwhile must not give its selectors to the older files.
        let release = self.release_of(source, connection).await?;
        let mut files = match &release {
            Some((client, manifest)) => super::released_files(client, manifest).await?,
            None => self.read_wisdom(source, connection).await?,
        };
        if let Some(key) = keys.iter().find(|key| files.iter().all(|file| file.key != **key)) {
            return Err(Error::BadInput(anyhow!(
                "{source} has no key `{key}`, so the application uses its default"
            )));
        }
        files.retain(|file| keys.is_empty() || keys.contains(&file.key));

        let mut kernels = Vec::new();
        for file in files {
            let name = selector::file_name(&file.key);
            let mut selector = None;
            if let WisdomSource::Path(path) = source {
                let folder = if path.is_dir() { path } else { files::folder_of(path) };
                selector = SelectorFile::read(folder, &file.key).or_bad_input()?;
            } else if let Some((client, manifest)) = &release
                && let Some(digest) = manifest.digest_of(&name)
            {
                let text = client.wisdom_file(manifest.release, &name, digest).await?;
                selector = Some(SelectorFile::parse(&text).context(name.clone())?);
            }
            if selector.take_if(|selector| !selector.fits(&file)).is_some() {
                self.events.warn(format_args!("{name} was made for other parameters, and is ignored"));
            }
            kernels.push((file, selector));
        }
        Ok(kernels)
    }

    /// Reads all keys once, for many look-ups.
    pub async fn load_wisdom(&self, source: &WisdomSource, connection: &Connection) -> Result<LoadedWisdom> {
        Ok(LoadedWisdom(self.read_with_selectors(source, &[], connection).await?))
    }

    /// Writes a header for C and C++ with the records and rules of these keys, or of all. Returns how many it has.
    pub async fn export_wisdom(
        &self,
        source: &WisdomSource,
        keys: &[String],
        path: &Path,
        connection: &Connection,
    ) -> Result<usize> {
        let kernels = self.read_with_selectors(source, keys, connection).await?;
        let header = export::header(&kernels).or_bad_input()?;
        header.warnings.iter().for_each(|warning| self.events.warn(warning));
        files::replace(path, |mut file| file.write_all(header.text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(kernels.len())
    }
}
