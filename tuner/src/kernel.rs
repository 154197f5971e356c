//! Builds a problem's kernel as its wisdom says, for a program that launches it by itself.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use tunefleet_shared::problem::{Binary, Extensions, Geometry, Input, Language, Problem, ProblemSize};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Stage;
use tunefleet_worker::{LocalDevice, Task, WorkerDevice};

use crate::Tuner;
use crate::error::{Error, OrBadInput, Result};
use crate::inputs::{ReadOptions, Source};
use crate::wisdom::LoadedWisdom;

/// A problem's one CUDA kernel, on one device.
pub struct Kernel {
    tuner: Tuner,
    input: Input,
    device: LocalDevice,
}

pub struct Built {
    pub config: Config,
    pub binary: Arc<Binary>,
    pub geometry: Geometry,
}

impl Tuner {
    /// `device` is the device's position, the start of its UUID, or words of its name.
    pub async fn open_kernel(&self, source: &Source, device: &str) -> Result<Kernel> {
        let mut inputs =
            ReadOptions::default().read(std::slice::from_ref(source), &self.events).or_bad_input()?;
        inputs.truncate(1);
        let is_plain = match &inputs[0].problem.launches[..] {
            [only] => {
                matches!(only.language, Language::Cuda | Language::Captured)
                    && only.symbols.is_empty()
                    && only.extensions == Extensions::default()
            }
            _ => false,
        };
        if !is_plain {
            return Err(Error::BadInput(anyhow!(
                "{}: only a single CUDA kernel without symbols, clusters, a carve-out or a cooperative launch can be handed over",
                inputs[0].path.display()
            )));
        }
        let device =
            self.open_devices_for(&inputs, &[device.to_owned()], false).await.or_bad_input()?.remove(0);
        Ok(Kernel { tuner: self.clone(), input: inputs.remove(0), device })
    }
}

impl Kernel {
    pub fn problem(&self) -> &Problem {
        &self.input.problem
    }

    /// Builds what the wisdom picks at this size. It takes the default if there is nothing that is valid there.
    pub async fn build(&self, wisdom: &LoadedWisdom, size: ProblemSize) -> Result<Built> {
        let problem = Problem { size, ..self.input.problem.clone() };
        let class = &self.device.device().class;
        let domain = problem.domain(&class.attributes).or_bad_input()?;
        let title = problem.title();
        let chosen = wisdom.choose(&problem.key, &class.name, size).and_then(|(names, config)| {
            let value = |name: &String| config.0.get(names.iter().position(|own| own == name)?).cloned();
            let own = problem.space.names().iter().map(value).collect::<Option<_>>().map(Config);
            let valid = own.filter(|own| domain.point(own).is_some());
            if valid.is_none() {
                self.tuner.events.warn(format_args!(
                    "{title}: the wisdom's {} is not valid here, so the default runs",
                    config.describe(names)
                ));
            }
            valid
        });
        let config = chosen.unwrap_or_else(|| problem.space.default_config());
        if let Some(reason) = domain.why_invalid(&config) {
            return Err(Error::BadInput(anyhow!(
                "{title}: the default configuration is not valid: {reason}"
            )));
        }
        let task = Task::from(Input { problem, ..self.input.clone() });
        let candidate = self.device.build(&task, &config, Stage::Screening).await.context(title)?;
        let step = &candidate.steps[0];
        Ok(Built { config, binary: step.binary.clone(), geometry: step.geometry })
    }
}
