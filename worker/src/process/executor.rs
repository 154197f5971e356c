//! The child process that holds a device's context and buffers, and runs users' kernels.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use serde::{Deserialize, Serialize};
use tunefleet_measure::device::{Device, Restore};
use tunefleet_measure::{Abort, Bench, Candidate, Entrant, Fault, LoadedProblem, Rounds, Rules};
use tunefleet_shared::Digest;
use tunefleet_shared::device::BackendKind;
use tunefleet_shared::problem::{Binary, Problem};
use tunefleet_shared::trial::Outcome;

use super::journal::Journal;
use super::protocol::{Frame, Parent};
use crate::backends::{load_checker, registry};

/// This many problems stay on the device, since one study's finals often come after the next study's first shards.
const LOADED_PROBLEMS: usize = 3;
/// An array may be on the device three times: live, as its initial contents, and as its reference.
const COPIES_OF_AN_ARRAY: u64 = 3;

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    StartDriver {
        backend: BackendKind,
        address: Option<String>,
    },
    Open {
        backend: BackendKind,
        address: String,
        support: Option<Arc<Binary>>,
        /// False under a sanitizer, to which a guard would look like part of its array.
        has_guards: bool,
    },
    /// Asks whether a problem is loaded.
    Has(Digest),
    Load {
        digest: Digest,
        problem: Arc<Problem>,
        data: BTreeMap<Digest, PathBuf>,
    },
    Measure {
        problem: Digest,
        candidates: Vec<Candidate>,
        rules: Rules,
        /// Where to keep a [`Journal`].
        journal: PathBuf,
    },
    /// Launches a candidate once, and writes some buffers to these files.
    Save {
        problem: Digest,
        candidate: Candidate,
        files: Vec<(usize, PathBuf)>,
        limit: Duration,
    },
}

/// The answer to a request is one of these, or a [`Fault`].
#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Done,
    /// The request names a problem that must be loaded first.
    NotLoaded,
    Measured(Vec<Outcome>),
    /// The measuring loop was cut short, and the process is of no further use.
    Aborted(Abort),
}

#[derive(Default)]
struct Executor {
    device: Option<Box<dyn Device>>,
    /// The newest comes first.
    loaded: Vec<(Digest, LoadedProblem)>,
}

pub(super) fn serve(parent: Parent) -> anyhow::Result<()> {
    let mut executor = Executor::default();
    parent.serve(|request| Frame::of(&executor.answer(request)))
}

impl Executor {
    fn answer(&mut self, request: Request) -> Result<Reply, Fault> {
        match request {
            Request::StartDriver { backend, address } => {
                registry::get(backend)?.start_driver(address.as_deref())?
            }
            Request::Open { backend, address, support, has_guards } => {
                let device = self.device.insert(registry::get(backend)?.open(&address, support.as_deref())?);
                if !has_guards {
                    device.leave_out_guards();
                }
            }
            Request::Load { digest, problem, data } => self.load(digest, &problem, &data)?,
            Request::Has(problem) => return self.with_problem(problem, |_| Ok(Reply::Done)),
            Request::Measure { problem, candidates, rules, journal } => {
                return self.with_problem(problem, |loaded| {
                    measure(loaded, &candidates, rules, &Journal::create(&journal)?)
                });
            }
            Request::Save { problem, candidate, files, limit } => {
                return self.with_problem(problem, |loaded| save(loaded, candidate, &files, limit));
            }
        }
        Ok(Reply::Done)
    }

    fn with_problem(
        &self,
        digest: Digest,
        work: impl FnOnce(&LoadedProblem) -> Result<Reply, Fault>,
    ) -> Result<Reply, Fault> {
        match self.loaded.iter().find(|(loaded, _)| *loaded == digest) {
            Some((_, problem)) => work(problem),
            None => Ok(Reply::NotLoaded),
        }
    }

    fn load(
        &mut self,
        digest: Digest,
        problem: &Problem,
        data: &BTreeMap<Digest, PathBuf>,
    ) -> anyhow::Result<()> {
        let device = self.device.as_deref().context("no device is open")?;
        let bytes = problem.buffers.iter().map(|buffer| COPIES_OF_AN_ARRAY * buffer.initial.bytes()).sum();
        self.loaded.truncate(if device.has_room_to_spare(bytes) { LOADED_PROBLEMS - 1 } else { 0 });
        self.loaded.insert(0, (digest, LoadedProblem::load(device, problem, data)?));
        Ok(())
    }
}

fn measure(
    problem: &LoadedProblem,
    candidates: &[Candidate],
    rules: Rules,
    journal: &Journal,
) -> Result<Reply, Fault> {
    let mut entrants = Vec::new();
    for (kernels, candidate) in problem.on_device().load(candidates).into_iter().zip(candidates) {
        entrants.push(match kernels {
            Ok(kernels) => Ok(Entrant { kernels, checker: candidate.checker.as_ref().map(load_checker) }),
            Err(fault) => Err(fault.into_failure()?),
        });
    }
    match Rounds::run(Bench { witness: Some(journal), ..problem.bench() }, &entrants, rules) {
        Ok(outcomes) => Ok(Reply::Measured(outcomes)),
        Err(abort) => {
            // Unloading a module would wait for a kernel that hangs.
            std::mem::forget(entrants);
            Ok(Reply::Aborted(abort))
        }
    }
}

fn save(
    problem: &LoadedProblem,
    candidate: Candidate,
    files: &[(usize, PathBuf)],
    limit: Duration,
) -> Result<Reply, Fault> {
    let on_device = problem.on_device();
    // Unloading would wait for a kernel that hangs.
    let kernels = ManuallyDrop::new(on_device.load(&[candidate]).remove(0)?);
    on_device.restore(Restore::All)?;
    kernels.queue(limit)?;
    on_device.finish()?;
    for (buffer, path) in files {
        std::fs::write(path, on_device.read(*buffer)?).with_context(|| path.display().to_string())?;
    }
    drop(ManuallyDrop::into_inner(kernels));
    Ok(Reply::Done)
}
