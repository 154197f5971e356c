//! Loads candidates onto the device, with their arguments.

use std::sync::Arc;
use std::time::Duration;

use tunefleet_cuda::driver::{DriverError, Kernel, Module};
use tunefleet_measure::device::{Flush, Loaded};
use tunefleet_measure::{Candidate, Fault, Step};
use tunefleet_shared::counters::Counters;
use tunefleet_shared::device::Attribute;
use tunefleet_shared::problem::{Geometry, Language, PLAIN_SHARED_BYTES};
use tunefleet_shared::trial::{FailureKind, Millis, Resources};

use super::arguments::Binder;
use super::arrays::Arrays;
use super::host_code::Calls;
use super::modules::{Modules, is_nearly_full, needs_compiling};
use super::variables::Variables;
use crate::backends::OrCrashed;

/// The most that a kernel's parameters can take together.
const MAX_PARAMETER_BYTES: usize = 32 << 10;

/// Candidates that the driver must compile are loaded side by side.
pub(super) fn load<'a>(
    arrays: &'a Arrays,
    candidates: &[Candidate],
) -> Vec<Result<Box<dyn Loaded + 'a>, Fault>> {
    let modules = &*arrays.gpu.modules;
    let load = move |candidate: &Candidate| load_modules(modules, candidate);
    let is_slow = |candidate: &&Candidate| candidate.steps.iter().any(|step| needs_compiling(&step.binary));
    let modules: Vec<_> = match candidates.iter().filter(is_slow).count() {
        0 | 1 => candidates.iter().map(load).collect(),
        _ => std::thread::scope(|scope| {
            let threads: Vec<_> =
                candidates.iter().map(|candidate| scope.spawn(move || load(candidate))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|_| Err(Fault::machine("loading failed"))))
                .collect()
        }),
    };
    let bind = |(candidate, modules): (&Candidate, Result<Vec<_>, Fault>)| {
        let modules = modules?;
        if modules.is_empty() {
            return Ok(Box::new(Calls::load(arrays, candidate)?) as _);
        }
        let refused = |reason: String| Fault::config(FailureKind::LaunchError, reason);
        let mut binder = Binder::new(arrays);
        let launches = candidate
            .steps
            .iter()
            .zip(&modules)
            .map(|(step, module)| Launch::bind(&mut binder, step, module));
        let launches = launches.collect::<Result<_, _>>().map_err(refused)?;
        let variables = Variables::bind(&mut binder, &candidate.steps, &modules)
            .map_err(|error| refused(error.to_string()))?;
        // Triton's own benchmarks flush by writing. That ranks kernels differently where memory bounds them, and
        // Triton's users judge a winner by those benchmarks.
        let is_triton = candidate.steps.iter().any(|step| step.language == Language::Triton);
        let flush = if is_triton { Flush::ByWriting } else { Flush::ByReading };
        Ok(Box::new(Kernels { arrays, launches, variables, flush, _binder: binder }) as _)
    };
    candidates.iter().zip(modules).map(bind).collect()
}

/// A module for each step that is a kernel. Steps with equal code share one, and with it their variables. A
/// carve-out belongs to the loaded code, so it must be equal too.
fn load_modules(loaded: &Modules, candidate: &Candidate) -> Result<Vec<Arc<Module>>, Fault> {
    let mut modules: Vec<Arc<Module>> = Vec::new();
    for step in candidate.steps.iter().filter(|step| !step.language.is_host_code()) {
        let earlier = modules
            .iter()
            .zip(&candidate.steps)
            .find(|(_, other)| other.code == step.code && other.geometry.carveout == step.geometry.carveout);
        modules.push(match earlier {
            Some((module, _)) => module.clone(),
            None => loaded.get(step)?,
        });
    }
    Ok(modules)
}

struct Launch {
    kernel: Kernel,
    geometry: Geometry,
    arguments: Vec<Vec<u8>>,
}

impl Launch {
    fn bind(binder: &mut Binder<'_>, step: &Step, module: &Arc<Module>) -> Result<Self, String> {
        let kernel = module.kernel(&step.binary.symbol).map_err(|error| error.to_string())?;
        let mut geometry = step.geometry;
        if !step.is_plain_capture {
            geometry.cooperative = geometry.cooperative.or(step.binary.synchronizes_grid.then_some(true));
            kernel
                .configure(geometry)
                .map_err(|error| format!("the device cannot give the kernel {geometry}: {error}"))?;
        } else if let Some(bytes) =
            kernel.shared_bytes(geometry).ok().filter(|&bytes| bytes > PLAIN_SHARED_BYTES)
        {
            return Err(format!(
                "it needs {bytes} bytes of shared memory, and Kernel Launcher can give a block only 48 KiB"
            ));
        }
        let mut arguments = Vec::new();
        for (position, argument) in step.arguments.iter().enumerate() {
            let mut bytes =
                binder.bytes(argument).map_err(|error| format!("argument {position}: {error}"))?;
            match kernel.parameter_bytes(position) {
                Some(size) if size != bytes.len() => {
                    return Err(format!(
                        "argument {position} has {} bytes, and the kernel takes {size}",
                        bytes.len()
                    ));
                }
                Some(_) => {}
                None if position > 0 && kernel.parameter_bytes(0).is_some() => {
                    return Err(format!(
                        "the kernel takes {position} arguments, and gets {}",
                        step.arguments.len()
                    ));
                }
                None => bytes.resize(MAX_PARAMETER_BYTES, 0),
            }
            arguments.push(bytes);
        }
        if kernel.parameter_bytes(arguments.len()).is_some() {
            return Err(format!("the kernel takes more than the {} arguments that it gets", arguments.len()));
        }
        Ok(Self { kernel, geometry, arguments })
    }
}

struct Kernels<'a> {
    arrays: &'a Arrays,
    launches: Vec<Launch>,
    variables: Variables<'a>,
    flush: Flush,
    _binder: Binder<'a>,
}

impl Loaded for Kernels<'_> {
    fn time(&self, limit: Duration) -> Result<Millis, Fault> {
        self.time_train(1, limit)
    }

    /// Resetting variables is not the kernel's work and must not be timed, so such a kernel gets no train.
    fn time_train(&self, length: u32, limit: Duration) -> Result<Millis, Fault> {
        let length = if self.variables.need_resets() { 1 } else { length };
        let gpu = &self.arrays.gpu;
        self.variables.reset().or_crashed()?;
        let total =
            gpu.stopwatch.time(&gpu.helpers, limit, || (0..length).try_for_each(|_| self.queue_steps()))?;
        Ok(Millis(total.0 / f64::from(length)))
    }

    fn was_exact(&self) -> bool {
        self.arrays.gpu.stopwatch.was_exact()
    }

    fn flush(&self) -> Flush {
        self.flush
    }

    fn resources(&self) -> Option<Resources> {
        let threads =
            self.arrays.gpu.card.attributes.get(Attribute::MaxThreadsPerMultiprocessor).ok()? as u32;
        let each =
            self.launches.iter().filter_map(|launch| launch.kernel.resources(launch.geometry, threads).ok());
        each.reduce(|a, b| Resources {
            registers: a.registers.max(b.registers),
            spill_bytes: None,
            shared_bytes: a.shared_bytes.max(b.shared_bytes),
            occupancy: a.occupancy.min(b.occupancy),
        })
    }

    fn queue(&self, _: Duration) -> Result<(), Fault> {
        self.variables.reset().or_crashed()?;
        self.queue_steps()
    }

    fn count(&self, counters: &[String]) -> Result<Counters, Fault> {
        let reader = self.arrays.gpu.counter_reader()?;
        self.variables.reset().or_crashed()?;
        reader.count(counters, self.launches.len(), || self.queue_steps())
    }
}

impl Kernels<'_> {
    fn queue_steps(&self) -> Result<(), Fault> {
        let gpu = &self.arrays.gpu;
        let refused = |error: DriverError, geometry| {
            if error.is_out_of_memory() && is_nearly_full(gpu.context) {
                return Fault::machine(error);
            }
            Fault::config(FailureKind::LaunchError, format!("{error} for {geometry}"))
        };
        let launch = |(step, one): (usize, &Launch)| {
            self.variables.hand_over_to(step).or_crashed()?;
            // SAFETY: `bind` has checked the number and the sizes of the arguments where the driver can
            // tell, and else padded them. With too few there, this process dies and is replaced.
            unsafe { one.kernel.launch(one.geometry, &one.arguments) }.map_err(|e| refused(e, one.geometry))
        };
        self.launches.iter().enumerate().try_for_each(launch)
    }
}
