//! Says which record an application would pick, for each device and size.

use std::collections::BTreeSet;

use anyhow::anyhow;
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::wisdom::{Listing, Match, WisdomFile};

use super::WisdomSource;
use crate::Tuner;
use crate::connection::Connection;
use crate::error::{Error, Result};

pub struct ExplainOptions {
    pub source: WisdomSource,
    /// By default all keys are explained.
    pub key: Option<String>,
    /// Exact device names. By default they are those of the records and, for a release, of the fleet.
    pub devices: Vec<String>,
    /// By default they are those of the records.
    pub sizes: Vec<ProblemSize>,
}

/// What an application's look-up finds.
pub struct Lookup {
    pub key: String,
    pub parameters: Vec<String>,
    pub size: ProblemSize,
    pub device: String,
    /// None if it falls back on its default.
    pub found: Option<(Match, Listing)>,
}

impl Tuner {
    pub async fn explain_wisdom(
        &self,
        options: &ExplainOptions,
        connection: &Connection,
    ) -> Result<Vec<Lookup>> {
        let mut files = self.read_wisdom(&options.source, connection).await?;
        files.retain(|file| options.key.as_ref().is_none_or(|key| *key == file.key));
        if let Some(key) = options.key.as_ref().filter(|_| files.is_empty()) {
            let source = &options.source;
            return Err(Error::BadInput(anyhow!(
                "{source} has no key `{key}`, so the application uses its default"
            )));
        }
        let mut devices = BTreeSet::from_iter(options.devices.iter().cloned());
        if devices.is_empty() {
            devices.extend(files.iter().flat_map(WisdomFile::records).map(|record| record.device.clone()));
            if matches!(options.source, WisdomSource::Release(..)) {
                match connection.client()?.devices().await {
                    Ok(fleet) => devices.extend(fleet.into_iter().map(|known| known.device.class.name)),
                    Err(error) => self.events.warn(format_args!("the fleet's devices are left out: {error}")),
                }
            }
        }
        let mut lookups = Vec::new();
        for file in &files {
            let recorded =
                file.records().map(|record| record.problem_size).filter(|_| options.sizes.is_empty());
            for size in options.sizes.iter().copied().chain(recorded).collect::<BTreeSet<_>>() {
                lookups.extend(devices.iter().map(|device| Lookup {
                    key: file.key.clone(),
                    parameters: file.parameters.clone(),
                    size,
                    device: device.clone(),
                    found: file.lookup(device, size).map(|(kind, record)| (kind, record.clone())),
                }));
            }
        }
        Ok(lookups)
    }
}
