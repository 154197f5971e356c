//! Checks and times candidates against each other.

use tunefleet_cuda::driver::{Context, DriverError};
use tunefleet_shared::trial::{Failure, FailureKind, Millis, Outcome, Timing};

use super::arrays::{Arrays, Verdict};
use super::helpers::{Helpers, Restore};
use super::loading::Loaded;
use super::sampling::{self, BURST, Samples};
use super::stopwatch::{Mishap, Stopwatch};
use super::{Reply, Rules};

pub(super) struct Contest<'a> {
    pub context: Context,
    pub helpers: &'a Helpers,
    pub stopwatch: &'a Stopwatch,
    pub arrays: &'a Arrays,
    pub rules: Rules,
}

struct Entrant {
    launches: Vec<Loaded>,
    samples: Samples,
    /// Why it is out.
    failure: Option<Failure>,
}

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    /// From nothing but the captured data, and compared with the reference.
    Checked,
    Timed,
    /// Several launches without a restore between them, as an application's loop makes them.
    Burst,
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
    pub(super) fn run(&self, loaded: Vec<Result<Vec<Loaded>, Failure>>) -> Reply {
        let enter = |loaded: Result<_, Failure>| Entrant {
            failure: loaded.as_ref().err().cloned(),
            launches: loaded.unwrap_or_default(),
            samples: Samples::default(),
        };
        let mut entrants: Vec<_> = loaded.into_iter().map(enter).collect();
        if let Err(reply) = self.hold_rounds(&mut entrants) {
            // Unloading a module would wait for a kernel that hangs.
            std::mem::forget(entrants);
            return reply;
        }
        // All are judged on the same kind of sample.
        let repeated =
            entrants.iter().all(|entrant| entrant.failure.is_some() || entrant.samples.repeats_alike());
        let outcome = |Entrant { samples, failure, .. }| {
            let samples_ms = if repeated { samples.repeated } else { samples.fresh };
            failure
                .map_or(Outcome::Ok(Timing { samples_ms, verified: self.arrays.verifies }), Outcome::Failed)
        };
        Reply::Measured(entrants.into_iter().map(outcome).collect())
    }

    /// The first and the last launch are checked: a race may show only now and then.
    fn hold_rounds(&self, entrants: &mut [Entrant]) -> Result<(), Reply> {
        let Rules { protocol, stage, may_repeat } = self.rules;
        self.round(entrants, 0, Turn::Checked, false)?;
        let firsts: Vec<_> = entrants.iter_mut().filter_map(|entrant| entrant.samples.fresh.pop()).collect();
        let bursts = may_repeat && firsts.iter().any(|&time| sampling::feels_the_cache(time));
        let round_ms =
            firsts.iter().map(|time| time.0).sum::<f64>() * if bursts { BURST.into() } else { 1.0 };
        let rounds = sampling::rounds(protocol, stage, Millis(round_ms)) as usize;
        // Without bursts, the last checked launch is a sample too.
        let (turn, unchecked) = if bursts { (Turn::Burst, rounds) } else { (Turn::Timed, rounds - 1) };
        for number in 0..unchecked {
            self.round(entrants, number, turn, bursts)?;
        }
        self.round(entrants, 0, Turn::Checked, bursts)?;
        entrants.iter_mut().for_each(|entrant| entrant.samples.fresh.truncate(rounds));
        Ok(())
    }

    /// Gives each entrant a turn. Each round starts with another.
    fn round(
        &self,
        entrants: &mut [Entrant],
        number: usize,
        turn: Turn,
        repeating: bool,
    ) -> Result<(), Reply> {
        for position in (0..entrants.len()).cycle().skip(number).take(entrants.len()) {
            let Entrant { launches, samples, failure: out @ None } = &mut entrants[position] else {
                continue;
            };
            match self.take_turn(launches, samples, turn) {
                Ok(()) => {}
                Err(Stop::Out(failure)) => *out = Some(failure),
                Err(Stop::Fatal(failure)) => {
                    return Err(Reply::Broken { culprit: position, failure, repeating });
                }
                Err(Stop::Fault(reason)) => return Err(Reply::Fault(reason)),
            }
        }
        Ok(())
    }

    fn take_turn(&self, launches: &[Loaded], samples: &mut Samples, turn: Turn) -> Result<(), Stop> {
        let Self { arrays, helpers, .. } = self;
        let limit = self.rules.protocol.timeout_ms.to_duration();
        let time_after = |prepared: Result<(), DriverError>| {
            let launch =
                || self.stopwatch.time(helpers, limit, || launches.iter().try_for_each(Loaded::launch));
            prepared
                .map_err(Mishap::from)
                .and_then(|()| launch())
                .map_err(|mishap| self.judge(mishap, launches))
        };
        if turn == Turn::Burst {
            // The caches settle by the third launch. Both probes follow three, so that only their data differs.
            let three = |restore| {
                [arrays.rewind(helpers, restore), Ok(()), Ok(())]
                    .into_iter()
                    .map(time_after)
                    .collect::<Result<Vec<_>, _>>()
            };
            samples.repeated.push(three(Restore::Real)?[2]);
            samples.stale.push(three(Restore::Feigned)?[0]);
        }
        if turn != Turn::Checked {
            samples.fresh.push(time_after(arrays.rewind(helpers, Restore::Real))?);
            return Ok(());
        }
        let time = time_after(arrays.reset(helpers))?;
        let wrong = |reason: &str| Failure::new(FailureKind::WrongOutput, reason);
        match arrays.check(helpers).map_err(|error| self.judge(error.into(), launches))? {
            Verdict::Right => samples.fresh.push(time),
            Verdict::Wrong(reason) => return Err(Stop::Out(wrong(&reason))),
            Verdict::Spoiled => return Err(Stop::Fatal(wrong("it wrote far outside its arrays"))),
        }
        Ok(())
    }

    fn judge(&self, mishap: Mishap, launches: &[Loaded]) -> Stop {
        // If another process has filled the device, any configuration would fail.
        let device_is_full = || self.context.free_bytes().is_ok_and(|free| free < 64 << 20);
        match mishap {
            Mishap::Refused(error) if error.is_out_of_memory() && device_is_full() => {
                Stop::Fault(error.to_string())
            }
            Mishap::Refused(error) => {
                let shapes: Vec<_> = launches.iter().map(|loaded| loaded.geometry.to_string()).collect();
                Stop::Out(Failure::new(
                    FailureKind::LaunchError,
                    format!("{error} for {}", shapes.join("; ")),
                ))
            }
            Mishap::Crashed(error) => Stop::Fatal(Failure::new(FailureKind::Crashed, error)),
            Mishap::StillRunning => {
                let limit = self.rules.protocol.timeout_ms.0 / 1e3;
                Stop::Fatal(Failure::new(
                    FailureKind::Timeout,
                    format!("a launch ran past the limit of {limit} s (--timeout)"),
                ))
            }
        }
    }
}
