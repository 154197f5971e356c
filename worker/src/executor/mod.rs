//! The process that holds a device's context and buffers, and runs users' kernels.

mod bench;
mod burst;
mod contest;
mod cuda;
mod energy;
#[allow(unsafe_code)]
mod host;
#[allow(unsafe_code)]
mod native;
#[allow(unsafe_code)]
mod opencl;
mod rig;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use serde::{Deserialize, Serialize};
use tunefleet_cuda::Binary;
use tunefleet_shared::Digest;
use tunefleet_shared::problem::{Geometry, Language, Passed, Problem};
use tunefleet_shared::trial::{Failure, Outcome};

use self::bench::Bench;
use self::contest::Contest;
pub(crate) use self::cuda::helper_build;
use self::rig::{Driver, Restore, Stop};
use crate::child::Parent;
use crate::opencl::Address;
use crate::sampling::Sampling;

/// One study's finals often come after the next study's first shards.
const LOADED_PROBLEMS: usize = 3;

/// The device that an executor opens.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Engine {
    /// By its UUID.
    Cuda(String),
    Opencl(Address),
    Host,
}

/// One launch of a built configuration.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Step {
    #[serde(serialize_with = "only_the_code")]
    pub binary: Arc<Binary>,
    pub geometry: Geometry,
    pub arguments: Vec<Passed>,
    pub symbols: Vec<(String, Passed)>,
    pub language: Language,
    pub returns: bool,
}

fn only_the_code<S: serde::Serializer>(binary: &Binary, serializer: S) -> Result<S::Ok, S::Error> {
    Binary { image: binary.image.clone(), symbol: binary.symbol.clone(), ..Binary::default() }
        .serialize(serializer)
}

/// A built configuration.
#[derive(Clone, Serialize, Deserialize)]
pub struct Candidate {
    pub(crate) steps: Vec<Step>,
    pub(crate) checker: Option<Step>,
}

impl Candidate {
    /// Equal for candidates that do the very same on the device.
    pub(crate) fn identity(&self) -> Digest {
        let steps = self.steps.iter().chain(&self.checker);
        Digest::of(&Vec::from_iter(steps.map(|step| {
            (
                Digest::of_bytes(&step.binary.image),
                &step.binary.symbol,
                step.geometry,
                &step.arguments,
                &step.symbols,
            )
        })))
    }

    pub(crate) fn libraries(&self) -> usize {
        self.steps.iter().chain(&self.checker).filter(|step| step.language.is_host_code()).count()
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub sampling: Sampling,
    /// A kernel may be launched on its own output.
    pub may_repeat: bool,
}

impl Rules {
    /// For one candidate, with its checked launches.
    pub(crate) fn most_launches(self) -> u32 {
        self.sampling.most_rounds() as u32 * burst::LAUNCHES + 8
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Starts the CUDA driver ahead of need.
    Wake,
    Open(Engine),
    /// Asks whether a problem is loaded.
    Has(Digest),
    Load {
        digest: Digest,
        problem: Arc<Problem>,
        data: BTreeMap<Digest, PathBuf>,
        helpers: Option<Arc<Binary>>,
    },
    Measure {
        problem: Digest,
        candidates: Vec<Candidate>,
        rules: Rules,
    },
    Save {
        problem: Digest,
        candidate: Candidate,
        files: Vec<(usize, PathBuf)>,
        limit: Duration,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Ready,
    NotLoaded,
    Measured(Vec<Outcome>),
    /// This candidate left the process unusable, perhaps only by `repeating` on its own output.
    Broken {
        culprit: usize,
        failure: Failure,
        repeating: bool,
    },
    /// The machine's fault.
    Fault(String),
}

#[derive(Default)]
struct Executor {
    driver: Option<Box<dyn Driver>>,
    /// The newest first.
    loaded: Vec<(Digest, Bench)>,
}

pub(crate) fn serve(parent: Parent) -> anyhow::Result<()> {
    let mut executor = Executor::default();
    parent
        .serve(|request| executor.answer(request).unwrap_or_else(|error| Reply::Fault(format!("{error:#}"))))
}

impl Executor {
    fn answer(&mut self, request: Request) -> anyhow::Result<Reply> {
        let bench = |digest| self.loaded.iter().find(|(loaded, _)| *loaded == digest).map(|(_, bench)| bench);
        match request {
            Request::Has(problem) if bench(problem).is_none() => return Ok(Reply::NotLoaded),
            Request::Has(_) => {}
            Request::Wake => cuda::wake()?,
            Request::Open(engine) => {
                self.driver = Some(match engine {
                    Engine::Cuda(uuid) => Box::new(cuda::Gpu::open(&uuid)?),
                    Engine::Opencl(address) => Box::new(opencl::Queue::open(address)?),
                    Engine::Host => Box::new(host::Processor),
                });
            }
            Request::Load { digest, problem, data, helpers } => {
                let driver = self.driver.as_deref().context("no device is open")?;
                let bytes = problem.buffers.iter().map(|buffer| 3 * buffer.initial.bytes()).sum();
                self.loaded.truncate(if driver.has_room_to_spare(bytes) { LOADED_PROBLEMS - 1 } else { 0 });
                self.loaded.insert(
                    0,
                    (digest, Bench::set_up(driver.allocate(&problem, helpers.as_deref())?, &problem, &data)?),
                );
            }
            Request::Measure { problem, candidates, rules } => {
                return Ok(bench(problem)
                    .map_or(Reply::NotLoaded, |bench| Contest { bench, rules }.run(&candidates)));
            }
            Request::Save { problem, candidate, files, limit } => {
                return Ok(match bench(problem).map(|bench| save(bench, candidate, &files, limit)) {
                    None => Reply::NotLoaded,
                    Some(Ok(())) => Reply::Ready,
                    Some(Err(Stop::Out(failure) | Stop::Fatal(failure))) => {
                        Reply::Broken { culprit: 0, failure, repeating: false }
                    }
                    Some(Err(Stop::Fault(reason))) => Reply::Fault(reason),
                });
            }
        }
        Ok(Reply::Ready)
    }
}

fn save(
    bench: &Bench,
    candidate: Candidate,
    files: &[(usize, PathBuf)],
    limit: Duration,
) -> Result<(), Stop> {
    // Unloading would wait for a kernel that hangs.
    let loaded = std::mem::ManuallyDrop::new(bench.rig.load(&[candidate]).remove(0).map_err(Stop::Out)?);
    bench.rig.restore(Restore::All)?;
    loaded.time(limit)?;
    for (buffer, path) in files {
        std::fs::write(path, bench.rig.read(*buffer)?)
            .map_err(|error| Stop::Fault(format!("{}: {error}", path.display())))?;
    }
    Ok(())
}
