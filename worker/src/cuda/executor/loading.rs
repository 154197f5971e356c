//! Loads candidates onto the device, with their arguments.

use std::sync::Arc;

use tunefleet_cuda::driver::{Context, DriverError, Kernel, Module};
use tunefleet_shared::problem::{Argument, Geometry, Launch, Problem};
use tunefleet_shared::trial::{Failure, FailureKind};

use super::arrays::Arrays;
use super::{Candidate, Step};

/// The most that a kernel's parameters can take together.
const MAX_PARAMETER_BYTES: usize = 32 << 10;

/// One launch, ready to go.
pub(super) struct Loaded {
    kernel: Kernel,
    pub geometry: Geometry,
    arguments: Vec<Vec<u8>>,
}

/// Loads all candidates side by side: for PTX, loading is compiling.
pub(super) fn load(
    context: Context,
    problem: &Problem,
    arrays: &Arrays,
    candidates: &[Candidate],
) -> Vec<Result<Vec<Loaded>, Failure>> {
    let load = move |candidate: &Candidate| -> Result<Vec<_>, String> {
        candidate.0.iter().map(|step| Module::load(context, &step.binary.image)).collect()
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
        let modules = modules.map_err(|log| Failure::new(FailureKind::CompileError, log))?;
        let steps = problem.launches.iter().zip(&candidate.0).zip(&modules);
        steps.map(|((launch, step), module)| Loaded::bind(arrays, launch, step, module)).collect()
    };
    candidates.iter().zip(modules).map(bind).collect()
}

impl Loaded {
    fn bind(arrays: &Arrays, launch: &Launch, step: &Step, module: &Arc<Module>) -> Result<Self, Failure> {
        let refused = |reason: String| Failure::new(FailureKind::LaunchError, reason);
        let kernel = module.kernel(&step.binary.symbol).map_err(|error| refused(error.to_string()))?;
        let mut arguments = Vec::new();
        for (position, argument) in launch.arguments.iter().enumerate() {
            let mut bytes = match argument {
                Argument::Scalar { bytes, .. } => bytes.clone(),
                Argument::Array { buffer, .. } => arrays.address(*buffer).to_le_bytes().into(),
            };
            match kernel.parameter_bytes(position) {
                Some(size) if size != bytes.len() => {
                    return Err(refused(format!(
                        "argument {position} has {} bytes, and the kernel takes {size}",
                        bytes.len()
                    )));
                }
                Some(_) => {}
                None => bytes.resize(MAX_PARAMETER_BYTES, 0),
            }
            arguments.push(bytes);
        }
        Ok(Self { kernel, geometry: step.geometry, arguments })
    }

    pub(super) fn launch(&self) -> Result<(), DriverError> {
        // SAFETY: the name expression is cast to these arguments' types, so their number is right.
        // `bind` has checked each size, or padded it to the largest possible.
        unsafe { self.kernel.launch(self.geometry, &self.arguments) }
    }
}
