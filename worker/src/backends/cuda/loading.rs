//! Loads candidates onto the device, with their arguments.

use std::sync::Arc;
use std::time::Duration;

use tunefleet_cuda::driver::{DriverError, Kernel, Module};
use tunefleet_measure::device::Loaded;
use tunefleet_measure::{Candidate, Fault, Step};
use tunefleet_shared::device::Attribute;
use tunefleet_shared::problem::{Geometry, Passed};
use tunefleet_shared::trial::{FailureKind, Millis, Resources};

use super::arrays::Arrays;
use crate::backends::host::function::Function;

/// The most that a kernel's parameters can take together.
const MAX_PARAMETER_BYTES: usize = 32 << 10;
/// With less free memory than this, it is not one kernel's stack that does not fit.
const NEARLY_FULL_BYTES: u64 = 64 << 20;

/// Loads all candidates side by side: for PTX, loading is compiling.
pub(super) fn load<'a>(
    arrays: &'a Arrays,
    candidates: &[Candidate],
) -> Vec<Result<Box<dyn Loaded + 'a>, Fault>> {
    let context = arrays.gpu.context;
    let load = move |candidate: &Candidate| -> Result<Vec<_>, String> {
        let kernels = candidate.steps.iter().filter(|step| !step.language.is_host_code());
        kernels.map(|step| Module::load(context, &step.binary.image)).collect()
    };
    let modules: Vec<_> = match candidates {
        [alone] => vec![load(alone)],
        _ => std::thread::scope(|scope| {
            let threads: Vec<_> =
                candidates.iter().map(|candidate| scope.spawn(move || load(candidate))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|_| Err("loading failed".into())))
                .collect()
        }),
    };
    let bind = |(candidate, modules): (&Candidate, Result<Vec<_>, String>)| {
        let modules = modules.map_err(|log| Fault::config(FailureKind::CompileError, log))?;
        if modules.is_empty() {
            let calls =
                candidate.steps.iter().map(|step| Ok((Function::load(step)?, step.arguments.clone())));
            return Ok(Box::new(Calls { arrays, functions: calls.collect::<Result<_, Fault>>()? }) as _);
        }
        let launches =
            candidate.steps.iter().zip(&modules).map(|(step, module)| Launch::bind(arrays, step, module));
        let launches = launches
            .collect::<Result<_, _>>()
            .map_err(|reason| Fault::config(FailureKind::LaunchError, reason))?;
        Ok(Box::new(Kernels { arrays, launches }) as _)
    };
    candidates.iter().zip(modules).map(bind).collect()
}

struct Launch {
    kernel: Kernel,
    geometry: Geometry,
    arguments: Vec<Vec<u8>>,
}

impl Launch {
    fn bind(arrays: &Arrays, step: &Step, module: &Arc<Module>) -> Result<Self, String> {
        let kernel = module.kernel(&step.binary.symbol).map_err(|error| error.to_string())?;
        for (name, passed) in &step.symbols {
            match passed {
                Passed::Bytes(bytes) => module.set_variable(name, bytes)?,
                Passed::Buffer(at) => {
                    module.set_variable(name, &arrays.initial(*at).map_err(|error| error.to_string())?)?
                }
                Passed::Local(_) | Passed::Expected(_) => {
                    return Err(format!("`{name}` is no number or array"));
                }
            }
        }
        let mut arguments = Vec::new();
        for (position, argument) in step.arguments.iter().enumerate() {
            let mut bytes = match argument {
                Passed::Bytes(bytes) => bytes.clone(),
                Passed::Buffer(at) => arrays.address(*at).to_le_bytes().into(),
                Passed::Local(_) | Passed::Expected(_) => {
                    return Err(format!("argument {position} is no number or array"));
                }
            };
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
        Ok(Self { kernel, geometry: step.geometry, arguments })
    }
}

struct Kernels<'a> {
    arrays: &'a Arrays,
    launches: Vec<Launch>,
}

impl Loaded for Kernels<'_> {
    fn time(&self, limit: Duration) -> Result<Millis, Fault> {
        self.arrays.gpu.stopwatch.time(&self.arrays.gpu.helpers, limit, || self.queue(limit))
    }

    fn was_exact(&self) -> bool {
        self.arrays.gpu.stopwatch.was_exact()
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
        let gpu = &self.arrays.gpu;
        let refused = |error: DriverError, geometry| {
            // If another process has filled the device, any configuration would fail.
            if error.is_out_of_memory() && gpu.context.free_bytes().is_ok_and(|free| free < NEARLY_FULL_BYTES)
            {
                return Fault::machine(error);
            }
            Fault::config(FailureKind::LaunchError, format!("{error} for {geometry}"))
        };
        let launch = |one: &Launch| {
            // SAFETY: `bind` has checked the number and the sizes of the arguments where the driver can
            // tell, and else padded them. With too few there, this process dies and is replaced.
            unsafe { one.kernel.launch(one.geometry, &one.arguments) }.map_err(|e| refused(e, one.geometry))
        };
        self.launches.iter().try_for_each(launch)
    }
}

/// Host code that launches its own kernels. It is timed until the device has finished them.
struct Calls<'a> {
    arrays: &'a Arrays,
    functions: Vec<(Function, Vec<Passed>)>,
}

impl Loaded for Calls<'_> {
    fn time(&self, limit: Duration) -> Result<Millis, Fault> {
        let context = self.arrays.gpu.context;
        let finish =
            move || context.enter().and_then(|()| context.synchronize()).map_err(|error| error.to_string());
        let times = self.functions.iter().map(|(function, arguments)| {
            Ok(function.time(arguments, |at| self.arrays.address(at), limit, finish)?.0)
        });
        times.sum::<Result<_, _>>().map(Millis)
    }
}
