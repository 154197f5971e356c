//! Checks and times candidates against each other.

use tunefleet_cuda::driver::{Context, Kernel, Module};
use tunefleet_shared::problem::{Argument, Geometry, Launch, Problem};
use tunefleet_shared::trial::{Failure, FailureKind, Millis, Outcome, Protocol, Stage, Timing};

use super::arrays::{Arrays, Verdict};
use super::helpers::Helpers;
use super::stopwatch::{Mishap, Stopwatch};
use super::{Candidate, Reply, Step, sampling};

/// The most that a kernel's parameters can take together.
const MAX_PARAMETER_BYTES: usize = 32 << 10;

pub(super) struct Contest<'a> {
    pub context: Context,
    pub helpers: &'a Helpers,
    pub stopwatch: &'a Stopwatch,
    pub problem: &'a Problem,
    pub arrays: &'a Arrays,
    pub protocol: Protocol,
    pub stage: Stage,
}

struct Loaded {
    kernel: Kernel,
    geometry: Geometry,
    arguments: Vec<Vec<u8>>,
}

struct Entrant {
    launches: Vec<Loaded>,
    /// Its samples so far, or why it is out.
    standing: Result<Vec<Millis>, Failure>,
}

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    /// From fresh buffers, and checked.
    First,
    Timed,
    /// Timed, and checked again: a race may show only now and then.
    Last,
}

enum Stop {
    /// The candidate is out.
    Out(Failure),
    /// The process is unusable too.
    Fatal(Failure),
    /// The machine's fault.
    Fault(String),
}

impl Contest<'_> {
    pub(super) fn run(&self, candidates: &[Candidate]) -> Reply {
        let mut entrants = self.enter(candidates);
        match self.hold_rounds(&mut entrants) {
            Ok(()) => {
                let timing = |samples_ms| Outcome::Ok(Timing { samples_ms, verified: self.arrays.verifies });
                Reply::Measured(
                    entrants.into_iter().map(|e| e.standing.map_or_else(Outcome::Failed, timing)).collect(),
                )
            }
            Err(reply) => {
                // Unloading a module would wait for a kernel that hangs.
                std::mem::forget(entrants);
                reply
            }
        }
    }

    /// Loads all candidates side by side: for PTX, loading is compiling.
    fn enter(&self, candidates: &[Candidate]) -> Vec<Entrant> {
        let context = self.context;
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
        let enter = |(candidate, modules): (&Candidate, Result<Vec<_>, String>)| {
            let modules = modules.map_err(|log| Failure::new(FailureKind::CompileError, log));
            let launches = modules.and_then(|modules| {
                let steps = self.problem.launches.iter().zip(&candidate.0).zip(&modules);
                steps.map(|((launch, step), module)| self.bind(launch, step, module)).collect()
            });
            match launches {
                Ok(launches) => Entrant { launches, standing: Ok(Vec::new()) },
                Err(failure) => Entrant { launches: Vec::new(), standing: Err(failure) },
            }
        };
        candidates.iter().zip(modules).map(enter).collect()
    }

    fn bind(&self, launch: &Launch, step: &Step, module: &std::sync::Arc<Module>) -> Result<Loaded, Failure> {
        let refused = |reason: String| Failure::new(FailureKind::LaunchError, reason);
        let kernel = module.kernel(&step.binary.symbol).map_err(|error| refused(error.to_string()))?;
        let mut arguments = Vec::new();
        for (position, argument) in launch.arguments.iter().enumerate() {
            let mut bytes = match argument {
                Argument::Scalar { bytes, .. } => bytes.clone(),
                Argument::Array { buffer, .. } => self.arrays.address(*buffer).to_le_bytes().into(),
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
        Ok(Loaded { kernel, geometry: step.geometry, arguments })
    }

    fn hold_rounds(&self, entrants: &mut [Entrant]) -> Result<(), Reply> {
        let first = self.round(entrants, 0, Turn::First)?;
        if sampling::warms_up(first) {
            self.round(entrants, 0, Turn::Timed)?;
        }
        entrants.iter_mut().flat_map(|entrant| &mut entrant.standing).for_each(Vec::clear);
        let rounds = sampling::rounds(self.protocol, self.stage, first);
        for round in 1..=rounds {
            self.round(entrants, round as usize, if round == rounds { Turn::Last } else { Turn::Timed })?;
        }
        Ok(())
    }

    /// Gives each entrant a turn, and returns their total time. Each round starts with another.
    fn round(&self, entrants: &mut [Entrant], number: usize, turn: Turn) -> Result<Millis, Reply> {
        let mut total = Millis(0.0);
        for position in (0..entrants.len()).cycle().skip(number).take(entrants.len()) {
            let Entrant { launches, standing } = &mut entrants[position];
            let Ok(samples) = standing else { continue };
            match self.take_turn(launches, turn) {
                Ok(time) => {
                    total.0 += time.0;
                    samples.push(time);
                }
                Err(Stop::Out(failure)) => *standing = Err(failure),
                Err(Stop::Fatal(failure)) => return Err(Reply::Broken { culprit: position, failure }),
                Err(Stop::Fault(reason)) => return Err(Reply::Fault(reason)),
            }
        }
        Ok(total)
    }

    fn take_turn(&self, launches: &[Loaded], turn: Turn) -> Result<Millis, Stop> {
        let Self { arrays, helpers, .. } = self;
        let prepare = || if turn == Turn::Timed { arrays.rewind(helpers) } else { arrays.reset(helpers) };
        // SAFETY: the name expression is cast to these arguments' types, so their number is right.
        // `bind` has checked each size, or padded it to the largest possible.
        let launch = |loaded: &Loaded| unsafe { loaded.kernel.launch(loaded.geometry, &loaded.arguments) };
        let limit = self.protocol.timeout_ms.to_duration();
        let timed = self.stopwatch.time(helpers, limit, prepare, || launches.iter().try_for_each(launch));
        let checked = timed.and_then(|time| {
            Ok((time, if turn == Turn::Timed { Verdict::Right } else { arrays.check(helpers)? }))
        });
        let wrong = |reason: &str| Failure::new(FailureKind::WrongOutput, reason);
        Err(match checked {
            Ok((time, Verdict::Right)) => return Ok(time),
            Ok((_, Verdict::Wrong(reason))) => Stop::Out(wrong(&reason)),
            Ok((_, Verdict::Spoiled)) => Stop::Fatal(wrong("it wrote far outside its arrays")),
            Err(Mishap::Refused(error)) if error.is_out_of_memory() && self.is_short_of_memory() => {
                Stop::Fault(error.to_string())
            }
            Err(Mishap::Refused(error)) => {
                let shapes: Vec<_> = launches.iter().map(|loaded| loaded.geometry.to_string()).collect();
                Stop::Out(Failure::new(
                    FailureKind::LaunchError,
                    format!("{error} for {}", shapes.join("; ")),
                ))
            }
            Err(Mishap::Crashed(error)) => Stop::Fatal(Failure::new(FailureKind::Crashed, error)),
            Err(Mishap::StillRunning) => {
                let reason = format!("a launch ran past the limit of {} s (--timeout)", limit.as_secs_f64());
                Stop::Fatal(Failure::new(FailureKind::Timeout, reason))
            }
        })
    }

    /// Another process has filled the device, and any configuration would fail.
    fn is_short_of_memory(&self) -> bool {
        self.context.free_bytes().is_ok_and(|free| free < 64 << 20)
    }
}
