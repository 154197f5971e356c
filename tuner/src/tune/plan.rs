//! Works out what to tune on which device, and finds every fault in the input before anything runs.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{bail, ensure};
use tempfile::TempDir;
use tokio::task::block_in_place;
use tunefleet_shared::device::DeviceClass;
use tunefleet_shared::metric::Objective;
use tunefleet_shared::problem::{Input, Language};
use tunefleet_shared::wire::Selector;
use tunefleet_shared::wisdom::Folder;
use tunefleet_worker::{CompilePool, LocalDevice};

use super::{Conflict, TuneOptions};
use crate::Tuner;
use crate::embedded::Devices;
use crate::inputs::{self, ReadOptions, Source, replay};
use crate::job::JobItem;

pub(super) struct Plan {
    pub items: Vec<JobItem>,
    pub devices: Devices,
    /// Holds the outputs of references.
    _references: Option<TempDir>,
}

impl Plan {
    pub(super) async fn make(
        tuner: &Tuner,
        sources: &[Source],
        options: &TuneOptions,
        folder: &Folder,
    ) -> anyhow::Result<Self> {
        let events = &tuner.events;
        let replays = options.replay.devices()?;
        let is_simulated = !replays.is_empty();
        let reading = ReadOptions { space_is_enough: is_simulated, ..options.job.reading.clone() };
        // The driver and the compiler each take about as long to start as a capture's data files take to check.
        if !is_simulated && sources.iter().all(Source::may_be_capture) {
            tuner.machine.expect(Language::Captured.backend());
        }
        let mut inputs = block_in_place(|| match sources {
            [] if is_simulated => replay::recorded_problems(&replays, &reading, events),
            sources => reading.read(sources, events),
        })?;
        replay::keep_recorded_sizes(&mut inputs, &replays, events);
        inputs::keep_representatives(&mut inputs, options.job.max_sizes, events);
        let mut real = Vec::new();
        let mut references = None;
        if !is_simulated {
            real = tuner.open_devices_for(&inputs, &options.devices, false).await?;
            references = tuner.machine.compute_foreign_references(&mut inputs).await?;
        }
        let caveats =
            inputs.iter().flat_map(|input| real.iter().filter_map(|device| device.caveat(&input.problem)));
        BTreeSet::from_iter(caveats).iter().for_each(|caveat| events.warn(caveat));
        if options.job.sanitize {
            ensure!(!is_simulated, "--sanitize: a simulated device has no sanitizers");
        }
        folder.check_writable()?;
        if let Some(results) = &options.results {
            let recordings = options.replay.recordings.iter().map(|(_, path)| path);
            results.check_writable(&inputs, recordings.chain(&options.job.priors))?;
        }

        let mut items = Vec::new();
        let mut studies = 0;
        let mut files = BTreeMap::new();
        for item in options.job.items(inputs, &Selector::Classes(Vec::new()))? {
            let input = &item.input;
            let mut classes = if is_simulated {
                replay::classes_for(&replays, input)?
            } else {
                real_classes(&real, input)?
            };
            classes.iter().try_for_each(|class| inputs::count(input, &class.attributes, events).map(drop))?;
            let problem = &input.problem;
            let wisdom =
                match files.entry((problem.key.clone(), Objective::label(problem.objective.as_ref()))) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(place) => {
                        let file = place.insert(folder.read(problem)?);
                        file.damage().inspect(|damage| events.warn(damage));
                        file
                    }
                };
            classes.retain(|class| {
                let is_skipped = options.conflict == Conflict::Ignore
                    && wisdom.covers(&class.name, problem.size, class.is_simulated());
                if is_skipped {
                    events.note(format_args!("{} on {class}: skipped, since it has wisdom", problem.title()));
                }
                !is_skipped
            });
            if !classes.is_empty() {
                studies += classes.len();
                items.push(JobItem { devices: Selector::Classes(classes), ..item });
            }
        }
        options.results.iter().try_for_each(|file| file.check_holds(studies))?;
        Ok(Self { items, devices: Devices { replays, real }, _references: references })
    }

    /// Gives the other cores the configurations that an exhaustive search begins with, while one builds the default.
    pub(super) fn start_first_builds(&self, pool: &Arc<CompilePool>) {
        let Some(JobItem { input, devices: Selector::Classes(classes), .. }) = self.items.first() else {
            return;
        };
        let Some(class) = classes.first().filter(|class| !class.is_simulated()) else { return };
        let Ok(domain) = input.problem.domain(&class.attributes) else { return };
        // Captures have no default to wait for, and the workers of other back ends build for an open device.
        if input.problem.language() != Language::Cuda {
            return;
        }
        let positions = 0..domain.positions().min(pool.width() as u128 - 1);
        for config in positions.filter_map(|position| domain.at(position)).map(|point| domain.config(&point))
        {
            let pool = pool.clone();
            let task = input.clone().into();
            let class = class.clone();
            tokio::spawn(async move {
                drop(pool.check(&pool.in_environment(task, class.backend).await, &config, &class).await)
            });
        }
    }
}

/// The classes of those devices that can run a problem.
fn real_classes(devices: &[LocalDevice], input: &Input) -> anyhow::Result<Vec<DeviceClass>> {
    let all = devices.iter().map(|device| &device.device().class);
    let mut classes: Vec<DeviceClass> = Vec::new();
    for class in all.filter(|class| input.problem.needs().runs_on(class.backend)) {
        match classes.iter().find(|known| known.name == class.name) {
            None => classes.push(class.clone()),
            Some(known) if known == class => {}
            Some(_) => bail!(
                "two unlike devices are both called {class}, and wisdom cannot tell them apart; choose with --device"
            ),
        }
    }
    Ok(classes)
}
