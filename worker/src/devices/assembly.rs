//! Turns a configuration into a candidate: its binaries, with all that it takes to launch them.

use std::sync::{Arc, LazyLock};

use quick_cache::sync::Cache;
use tunefleet_measure::{Candidate, Fault, Step};
use tunefleet_shared::problem::{Argument, Binary, Language, Launch};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{FailureKind, Stage};
use tunefleet_shared::{Digest, Invalid};

use crate::backends::{Backend, FinalsCode, FoundDevice, TargetDevice, registry};
use crate::build::CompilePool;
use crate::build::fit::Fit;
use crate::task::Task;

/// What a back end has read from this many binaries is kept. Each size of a kernel uses the same ones, and reading one
/// takes as long as a short trial.
const REMEMBERED_BINARIES: usize = 10_000;

/// What a binary's code keeps from one launch to the next. [`Step`] describes both fields.
#[derive(Clone, Copy)]
struct Statefulness {
    leaves_state: bool,
    is_reusable: bool,
}

/// It fails if what has been compiled is certain not to be what the problem asks for.
pub(super) async fn assemble(
    pool: &CompilePool,
    found: &FoundDevice,
    task: &Task,
    config: &Config,
    stage: Stage,
) -> Result<Candidate, Fault> {
    let problem = &task.problem;
    let mut binaries = Vec::new();
    for launch in problem.launches.iter().chain(&problem.checker) {
        binaries.push(pool.build(task, launch, config, target_of(found)).await?);
    }
    let (of_kernels, of_checker) = binaries.split_at(problem.launches.len());
    let fit = Fit::new(problem, config, &found.device.class.attributes)?;
    let of_call = |(launch, binary): (&Launch, &Arc<Binary>)| fit.of_call(launch, binary);
    let mut mismatches = match task.is_reference {
        true => problem.launches.iter().zip(of_kernels).flat_map(of_call).collect(),
        false => fit.of_kernels(of_kernels),
    };
    mismatches.extend(problem.checker.iter().zip(of_checker).flat_map(of_call));
    if let Some(mismatch) = mismatches.into_iter().find(|mismatch| mismatch.is_certain) {
        return Err(Fault::config(FailureKind::CompileError, mismatch.text));
    }

    let backend = registry::get(found.device.class.backend)?;
    let finals_code = backend.finals_code(problem.language(), &found.device.toolchain);

    let mut steps = Vec::new();
    for (launch, mut binary) in problem.launches.iter().chain(&problem.checker).zip(binaries) {
        if stage == Stage::Finals && finals_code == FinalsCode::Portable && !binary.portable_image.is_empty()
        {
            binary = Arc::new(Binary { image: binary.portable_image.clone(), ..Binary::clone(&binary) });
        }
        steps.push(
            step(backend, launch, binary, &fit)
                .map_err(|error| Fault::config(FailureKind::LaunchError, error))?,
        );
    }
    let checker = problem.checker.as_ref().and_then(|_| steps.pop());
    Ok(Candidate { steps, checker, precision: fit.precision })
}

fn step(backend: &dyn Backend, launch: &Launch, binary: Arc<Binary>, fit: &Fit<'_>) -> Result<Step, Invalid> {
    let pass = |argument: &Argument| argument.pass(fit.scope, fit.config, &fit.buffers);
    let symbols = launch.symbols.iter().map(|(name, argument)| Ok((name.clone(), pass(argument)?)));
    let code = Digest::of_bytes(&binary.image);
    let Statefulness { leaves_state, is_reusable } = statefulness(backend, launch.language, code, &binary);
    backend.complete(Step {
        code,
        leaves_state,
        is_reusable: is_reusable && launch.symbols.is_empty(),
        binary,
        geometry: launch.geometry(fit.scope, fit.config)?,
        arguments: launch.arguments.iter().map(pass).collect::<Result<_, _>>()?,
        symbols: symbols.collect::<Result<_, Invalid>>()?,
        language: launch.language,
        is_plain_capture: launch.is_plain_capture(),
        returns: launch.returns,
    })
}

/// `code` is the digest of the binary's image.
fn statefulness(backend: &dyn Backend, language: Language, code: Digest, binary: &Binary) -> Statefulness {
    static KNOWN: LazyLock<Cache<Digest, Statefulness>> = LazyLock::new(|| Cache::new(REMEMBERED_BINARIES));
    let key = Digest::of(&(language, code));
    KNOWN.get(&key).unwrap_or_else(|| {
        let read = Statefulness {
            leaves_state: backend.leaves_state(language, binary),
            is_reusable: backend.is_reusable(binary),
        };
        KNOWN.insert(key, read);
        read
    })
}

pub(super) fn target_of(found: &FoundDevice) -> TargetDevice<'_> {
    TargetDevice { class: &found.device.class, address: Some(&found.address) }
}
