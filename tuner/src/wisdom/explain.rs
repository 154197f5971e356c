//! Says which record an application would pick, for each device and size.

use std::collections::BTreeSet;

use serde::Serialize;
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::selector::Expectation;
use tunefleet_shared::space::Config;
use tunefleet_shared::wisdom::{Index, Listing, Match};

use super::WisdomSource;
use crate::Tuner;
use crate::connection::Connection;
use crate::error::Result;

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
    /// Present if the key's selector picks a configuration here.
    pub selection: Option<Selection>,
}

#[derive(Serialize)]
pub struct Selection {
    /// In the order of the look-up's parameters.
    pub config: Config,
    pub simulated: bool,
    pub expected: Option<Expectation>,
}

impl Tuner {
    pub async fn explain_wisdom(
        &self,
        options: &ExplainOptions,
        connection: &Connection,
    ) -> Result<Vec<Lookup>> {
        let kernels = self.read_with_selectors(&options.source, options.key.as_slice(), connection).await?;
        let mut devices = BTreeSet::from_iter(options.devices.iter().cloned());
        if devices.is_empty() {
            devices.extend(
                kernels.iter().flat_map(|(file, _)| file.records()).map(|record| record.device.clone()),
            );
            if matches!(options.source, WisdomSource::Release(..)) {
                match connection.client()?.devices().await {
                    Ok(fleet) => devices.extend(fleet.into_iter().map(|known| known.device.class.name)),
                    Err(error) => self.events.warn(format_args!("the fleet's devices are left out: {error}")),
                }
            }
        }
        let mut lookups = Vec::new();
        for (file, selector) in &kernels {
            let index = Index::new(file);
            let recorded =
                file.records().map(|record| record.problem_size).filter(|_| options.sizes.is_empty());
            for size in options.sizes.iter().copied().chain(recorded).collect::<BTreeSet<_>>() {
                for device in &devices {
                    let found = index.lookup(device, size);
                    let selection = found.zip(selector.as_ref()).and_then(|((kind, _), selector)| {
                        let config =
                            selector.in_order_of(&file.parameters, selector.select(device, size, kind)?)?;
                        let rule = selector.rule_for(device, kind)?;
                        Some(Selection { config, simulated: rule.simulated, expected: rule.expected })
                    });
                    lookups.push(Lookup {
                        key: file.key.clone(),
                        parameters: file.parameters.clone(),
                        size,
                        device: device.clone(),
                        found: found.map(|(kind, record)| (kind, record.clone())),
                        selection,
                    });
                }
            }
        }
        Ok(lookups)
    }
}
