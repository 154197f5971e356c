//! The process that holds a device's context and buffers, and runs users' kernels.

mod bench;
mod contest;
mod cuda;
#[allow(unsafe_code)]
mod host;
#[allow(unsafe_code)]
mod native;
#[allow(unsafe_code)]
mod opencl;
mod rig;
pub(crate) mod sampling;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use serde::{Deserialize, Serialize};
use tunefleet_cuda::Binary;
use tunefleet_shared::Digest;
use tunefleet_shared::problem::{Geometry, Language, Passed, Problem};
use tunefleet_shared::trial::{Failure, Outcome, Protocol, Stage};

use self::bench::Bench;
use self::contest::Contest;
pub(crate) use self::cuda::helper_build;
use self::rig::{Driver, Restore, Stop};
use crate::child::Parent;
use crate::opencl::Address;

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
    pub binary: Arc<Binary>,
    pub geometry: Geometry,
    pub arguments: Vec<Passed>,
    pub symbols: Vec<(String, Passed)>,
    pub language: Language,
    pub returns: bool,
}

/// A built configuration.
#[derive(Clone, Serialize, Deserialize)]
pub struct Candidate {
    pub(crate) steps: Vec<Step>,
    pub(crate) checker: Option<Step>,
}

impl Candidate {
    pub(crate) fn libraries(&self) -> usize {
        self.steps.iter().chain(&self.checker).filter(|step| step.language.is_host_code()).count()
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub protocol: Protocol,
    pub stage: Stage,
    /// A kernel may be launched on its own output.
    pub may_repeat: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Open { engine: Engine, helpers: Option<Arc<Binary>> },
    Load { digest: Digest, problem: Box<Problem>, data: BTreeMap<Digest, PathBuf> },
    Measure { problem: Digest, candidates: Vec<Candidate>, rules: Rules },
    Save { problem: Digest, candidate: Candidate, files: Vec<(usize, PathBuf)>, limit: Duration },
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
            Request::Open { engine, helpers } => {
                self.driver = Some(match engine {
                    Engine::Cuda(uuid) => {
                        Box::new(cuda::Gpu::open(&uuid, &*helpers.context("the helpers are missing")?)?)
                    }
                    Engine::Opencl(address) => Box::new(opencl::Queue::open(address)?),
                    Engine::Host => Box::new(host::Processor),
                });
            }
            Request::Load { digest, problem, data } => {
                let driver = self.driver.as_deref().context("no device is open")?;
                let bytes = problem.buffers.iter().map(|buffer| 3 * buffer.initial.bytes()).sum();
                self.loaded.truncate(if driver.has_room_to_spare(bytes) { LOADED_PROBLEMS - 1 } else { 0 });
                self.loaded.insert(0, (digest, Bench::set_up(driver, &problem, &data)?));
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
