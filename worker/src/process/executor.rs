//! The child process that holds a device's context and buffers, and runs users' kernels.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use serde::{Deserialize, Serialize};
use tunefleet_measure::device::{Device, Flush, Restore};
use tunefleet_measure::{Abort, Bench, Candidate, Entrant, Fault, LoadedProblem, Rounds, Rules};
use tunefleet_shared::Digest;
use tunefleet_shared::counters::Counters;
use tunefleet_shared::device::BackendKind;
use tunefleet_shared::problem::{Binary, Precision, Problem};
use tunefleet_shared::trial::Outcome;

use super::journal::Journal;
use super::protocol::{Frame, Parent};
use crate::backends::{load_checker, registry};

/// This many problems stay on the device, since one study's finals often come after the next study's first shards.
pub(crate) const LOADED_PROBLEMS: usize = 4;
/// A problem whose precision is tuned stays in up to this many, so that trials in a row need not load their data anew.
const LOADED_PRECISIONS: usize = 9;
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
        /// Those that must all be loaded at once.
        precisions: Vec<Precision>,
    },
    Measure {
        problem: Digest,
        candidates: Vec<Candidate>,
        rules: Rules,
        /// Where to keep a [`Journal`].
        journal: PathBuf,
    },
    /// Launches a candidate on its initial data, and reads hardware counters.
    Count {
        problem: Digest,
        candidate: Candidate,
        counters: Vec<String>,
        has_cold_cache: bool,
    },
    /// Launches a candidate once, and writes some buffers to these files.
    Save {
        problem: Digest,
        candidate: Candidate,
        files: Vec<(usize, PathBuf)>,
        limit: Duration,
    },
}

impl Request {
    /// The precisions in which it needs its problem, each once.
    pub(super) fn precisions(&self) -> Vec<Precision> {
        let candidates = match self {
            Self::Measure { candidates, .. } => &candidates[..],
            Self::Save { candidate, .. } | Self::Count { candidate, .. } => std::slice::from_ref(candidate),
            _ => return vec![Precision::default()],
        };
        let mut distinct = Vec::new();
        for Candidate { precision, .. } in candidates {
            if !distinct.contains(precision) {
                distinct.push(precision.clone());
            }
        }
        distinct
    }
}

/// The answer to a request is one of these, or a [`Fault`].
#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Done,
    /// The request names a problem that must be loaded first.
    NotLoaded,
    Measured(Vec<Outcome>),
    Counted(Counters),
    /// The measuring loop was cut short, and the process is of no further use.
    Aborted(Abort),
}

#[derive(Default)]
struct Executor {
    device: Option<Box<dyn Device>>,
    /// The newest comes first.
    loaded: Vec<(Digest, Precision, LoadedProblem)>,
}

pub(super) fn serve(parent: Parent) -> anyhow::Result<()> {
    let mut executor = Executor::default();
    parent.serve(|request| Frame::of(&executor.answer(request)))
}

impl Executor {
    fn answer(&mut self, request: Request) -> Result<Reply, Fault> {
        let needed = request.precisions();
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
            Request::Load { digest, problem, data, precisions } => {
                self.load(digest, &problem, &data, &precisions)?
            }
            Request::Has(problem) => return self.with_problem(problem, &needed, |_| Ok(Reply::Done)),
            Request::Measure { problem, candidates, rules, journal } => {
                return self.with_problem(problem, &needed, |loaded| {
                    measure(loaded, &candidates, rules, &Journal::create(&journal)?)
                });
            }
            Request::Count { problem, candidate, counters, has_cold_cache } => {
                return self.with_problem(problem, &needed, |loaded| {
                    count(loaded[0].1, candidate, &counters, has_cold_cache).map(Reply::Counted)
                });
            }
            Request::Save { problem, candidate, files, limit } => {
                let reply = self
                    .with_problem(problem, &needed, |loaded| save(loaded[0].1, candidate, &files, limit))?;
                // A reference runs once, and must not push out a problem whose finals are still to come.
                if let Reply::Done = reply {
                    self.loaded.retain(|(digest, ..)| *digest != problem);
                }
                return Ok(reply);
            }
        }
        Ok(Reply::Done)
    }

    fn find(&self, digest: Digest, precision: &Precision) -> Option<&LoadedProblem> {
        self.loaded
            .iter()
            .find(|(problem, loaded_in, _)| *problem == digest && loaded_in == precision)
            .map(|(.., loaded)| loaded)
    }

    /// `work` gets the problem in each of these precisions.
    fn with_problem(
        &self,
        digest: Digest,
        precisions: &[Precision],
        work: impl FnOnce(&[(&Precision, &LoadedProblem)]) -> Result<Reply, Fault>,
    ) -> Result<Reply, Fault> {
        let all: Option<Vec<_>> =
            precisions.iter().map(|precision| Some((precision, self.find(digest, precision)?))).collect();
        all.map_or(Ok(Reply::NotLoaded), |all| work(&all))
    }

    fn load(
        &mut self,
        digest: Digest,
        problem: &Problem,
        data: &BTreeMap<Digest, PathBuf>,
        precisions: &[Precision],
    ) -> anyhow::Result<()> {
        let device = self.device.as_deref().context("no device is open")?;
        let bytes = problem.buffers.iter().map(|buffer| COPIES_OF_AN_ARRAY * buffer.initial.bytes()).sum();
        let most = if problem.has_tuned_precision() { LOADED_PRECISIONS } else { LOADED_PROBLEMS };
        for precision in precisions {
            if self.find(digest, precision).is_some() {
                continue;
            }
            let room = if device.has_room_to_spare(bytes) { most - 1 } else { 0 };
            let mut seen = 0;
            self.loaded.retain(|(other, loaded_in, _)| {
                seen += 1;
                seen <= room || (*other == digest && precisions.contains(loaded_in))
            });
            self.loaded.insert(
                0,
                (digest, precision.clone(), LoadedProblem::load(device, problem, precision, data)?),
            );
        }
        Ok(())
    }
}

/// `problems` has the arrays for each of the candidates' precisions.
fn measure(
    problems: &[(&Precision, &LoadedProblem)],
    candidates: &[Candidate],
    rules: Rules,
    journal: &Journal,
) -> Result<Reply, Fault> {
    let Some((_, first)) = problems.first() else { return Ok(Reply::Measured(Vec::new())) };
    let mut numbered = Vec::new();
    for (precision, problem) in problems {
        let (positions, group): (Vec<_>, Vec<_>) = candidates
            .iter()
            .cloned()
            .enumerate()
            .filter(|(_, candidate)| candidate.precision == **precision)
            .unzip();
        for (position, kernels) in positions.into_iter().zip(problem.on_device().load(&group)) {
            let checker =
                candidates[position].checker.as_ref().map(load_checker).or_else(|| problem.socket_checker());
            numbered.push(match kernels {
                Ok(kernels) => (position, Ok(Entrant { kernels, checker, bench: Some(problem.bench()) })),
                Err(fault) => (position, Err(fault.into_failure()?)),
            });
        }
    }
    numbered.sort_by_key(|(position, _)| *position);
    let entrants: Vec<_> = numbered.into_iter().map(|(_, entrant)| entrant).collect();
    match Rounds::run(Bench { witness: Some(journal), ..first.bench() }, &entrants, rules) {
        Ok(outcomes) => Ok(Reply::Measured(outcomes)),
        Err(abort) => {
            // Unloading a module would wait for a kernel that hangs.
            std::mem::forget(entrants);
            Ok(Reply::Aborted(abort))
        }
    }
}

fn count(
    problem: &LoadedProblem,
    candidate: Candidate,
    counters: &[String],
    has_cold_cache: bool,
) -> Result<Counters, Fault> {
    let on_device = problem.on_device();
    // After a fault the process is ended, and unloading might wait for the profiler.
    let kernels = ManuallyDrop::new(on_device.load(&[candidate]).remove(0)?);
    on_device.restore(Restore::All)?;
    if has_cold_cache {
        // Writing back would count as the kernel's own traffic.
        on_device.flush_cache(Flush::ByReading)?;
    }
    on_device.finish()?;
    let counted = kernels.count(counters)?;
    drop(ManuallyDrop::into_inner(kernels));
    Ok(counted)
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
        std::fs::write(path, problem.read_as_declared(*buffer)?)
            .with_context(|| path.display().to_string())?;
    }
    drop(ManuallyDrop::into_inner(kernels));
    Ok(Reply::Done)
}
