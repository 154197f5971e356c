//! Builds, checks and times one configuration.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use tempfile::TempDir;
use tunefleet_shared::device::DeviceClass;
use tunefleet_shared::metric::Setting;
use tunefleet_shared::problem::{Binary, Buffer, Geometry, Input, Problem, ProblemSize};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{FailureKind, Protocol, Trial};
use tunefleet_shared::{FileError, files, npy, wisdom};
pub use tunefleet_worker::Listing;
use tunefleet_worker::{Inspection, LocalDevice, Task};

use crate::Tuner;
use crate::error::{Error, OrBadInput, Result};
use crate::inputs::{ReadOptions, Source};
use crate::job::with_needed_energy;
use crate::outputs::refuse_to_replace;

#[derive(Clone)]
pub struct RunOptions {
    pub reading: ReadOptions,
    /// As `NAME=VALUE,...`. Parameters that are left out take their defaults.
    pub config: String,
    /// Which of the source's sizes. By default it is the first.
    pub size: Option<ProblemSize>,
    /// Selectors of devices. The first that suits is used.
    pub devices: Vec<String>,
    pub protocol: Protocol,
    /// A folder for the arrays that the kernel may change, as `NAME.npy`.
    pub save: Option<PathBuf>,
}

pub struct Ran {
    pub problem: Problem,
    pub device: DeviceClass,
    pub trial: Trial,
    /// One for each launch, or none if it was not built.
    pub launches: Vec<(Arc<Binary>, Geometry)>,
}

impl Ran {
    /// The name and value of each of the problem's metrics.
    pub fn metrics(&self) -> Vec<(&str, Option<f64>)> {
        let Trial { config, outcome } = &self.trial;
        let parameters = &self.problem.space.names();
        let setting = Setting { parameters, size: self.problem.size, device: &self.device.attributes };
        self.problem
            .metrics
            .iter()
            .map(|metric| (metric.name.as_str(), metric.value(setting, config, outcome)))
            .collect()
    }
}

/// A valid configuration, with the device that is to run it.
struct Prepared {
    device: LocalDevice,
    task: Task,
    config: Config,
    protocol: Protocol,
    _references: Option<TempDir>,
}

impl Tuner {
    /// What kernels print goes to standard error.
    pub async fn run(&self, source: &Source, options: &RunOptions) -> Result<Ran> {
        let Prepared { device, task, config, protocol, _references } =
            self.prepare_run(source, options).await?;
        let Inspection { launches, outcome } = device.inspect(&task, &config, protocol).await?;
        let has_outputs = outcome.failure().is_none_or(|failure| failure.kind == FailureKind::WrongOutput);
        if let Some(folder) = options.save.as_ref().filter(|_| has_outputs) {
            let saved = self.save_arrays(&device, &task, &config, folder).await;
            saved.with_context(|| format!("cannot save to {}", folder.display()))?;
        }
        let device = device.device().class.clone();
        Ok(Ran { problem: task.problem().clone(), device, trial: Trial { config, outcome }, launches })
    }

    /// Only saves what one launch makes of the arrays. It checks and times nothing.
    pub async fn launch_once(&self, source: &Source, options: &RunOptions) -> Result<()> {
        let folder = options.save.as_ref().context("there is no folder to save to").or_bad_input()?;
        let Prepared { device, task, config, _references, .. } = self.prepare_run(source, options).await?;
        Ok(self.save_arrays(&device, &task, &config, folder).await?)
    }

    async fn prepare_run(&self, source: &Source, options: &RunOptions) -> Result<Prepared> {
        let (input, config) = self.read_one(source, options).or_bad_input()?;
        let mut inputs = [input];
        let device = self.open_devices_for(&inputs, &options.devices, true).await.or_bad_input()?.remove(0);
        let _references = self.machine.compute_foreign_references(&mut inputs).await.or_bad_input()?;
        if let Some(folder) = &options.save {
            let mut written = inputs[0].problem.buffers.iter().filter(|buffer| buffer.is_written());
            written
                .try_for_each(|buffer| refuse_to_replace(&saved_path(folder, buffer), &inputs, []))
                .or_bad_input()?;
        }
        let [input] = inputs;
        let class = device.device().class.clone();
        let domain =
            input.problem.domain(&class.attributes).map_err(|cause| FileError::new(&input.path, cause));
        if let Some(reason) = domain.or_bad_input()?.why_invalid(&config) {
            let config = config.describe(&input.problem.space.names());
            return Err(Error::BadInput(anyhow!("{config} is not valid on the {class}: {reason}")));
        }
        let protocol = with_needed_energy(options.protocol, [&input]);
        Ok(Prepared { device, task: input.into(), config, protocol, _references })
    }

    /// What the compiler would get for each launch. It needs no device.
    pub async fn list_source(&self, source: &Source, options: &RunOptions) -> Result<Vec<Listing>> {
        let (input, config) = self.read_one(source, options).or_bad_input()?;
        let devices = self.open_devices_for(std::slice::from_ref(&input), &options.devices, false).await;
        let typical = |_| tunefleet_worker::typical_class(input.problem.needs().backend);
        let class = devices.map_or_else(typical, |all| all[0].device().class.clone());
        Ok(self.machine.pool().list(&input.into(), &config, &class).await?)
    }

    fn read_one(&self, source: &Source, options: &RunOptions) -> anyhow::Result<(Input, Config)> {
        let inputs = options.reading.read(std::slice::from_ref(source), &self.events)?;
        let sizes: Vec<_> = inputs.iter().map(|input| input.problem.size.to_string()).collect();
        let input =
            inputs.into_iter().find(|input| options.size.is_none_or(|size| size == input.problem.size));
        let input = input.with_context(|| format!("--size: the file's sizes are {}", sizes.join(", ")))?;
        let config = input
            .problem
            .space
            .parse_config(&options.config)
            .map_err(|cause| FileError::new(&input.path, cause))?;
        Ok((input, config))
    }

    async fn save_arrays(
        &self,
        device: &LocalDevice,
        task: &Task,
        config: &Config,
        folder: &Path,
    ) -> anyhow::Result<()> {
        std::fs::create_dir_all(folder)?;
        files::remove_abandoned(folder);
        let raw = files::scratch_folder_in(folder)?;
        let buffers = &task.problem().buffers;
        let written = (0..buffers.len()).filter(|&at| buffers[at].is_written());
        let files: Vec<_> = written.map(|at| (at, raw.path().join(at.to_string()))).collect();
        device.save(task, config, files.clone()).await?;
        for (at, file) in files {
            let path = saved_path(folder, &buffers[at]);
            npy::write(&path, &buffers[at], &std::fs::read(file)?)?;
            self.events.note(format_args!("wrote {}", path.display()));
        }
        Ok(())
    }
}

fn saved_path(folder: &Path, Buffer { name, .. }: &Buffer) -> PathBuf {
    // A capture's arrays are called `argument 1 (float*)`.
    folder.join(wisdom::sanitize(name.split(" (").next().unwrap_or(name)) + ".npy")
}
