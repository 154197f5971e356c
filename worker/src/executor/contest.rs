//! Checks and times candidates against each other.

use tunefleet_shared::trial::{Failure, Millis, Outcome, Timing};

use super::bench::{Bench, Checker};
use super::rig::{Loaded, Restore, Stop};
use super::sampling::{self, BURST, Samples};
use super::{Candidate, Reply, Rules};

pub(super) struct Contest<'a> {
    pub bench: &'a Bench,
    pub rules: Rules,
}

struct Entrant<'a> {
    /// Or why it is out.
    loaded: Result<(Box<dyn Loaded + 'a>, Option<Checker>), Failure>,
    samples: Samples,
    verified: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    /// From nothing but the captured data, and compared with the reference.
    Checked,
    Timed,
    /// Several launches without a restore between them, as an application's loop makes them.
    Burst,
}

impl Contest<'_> {
    pub(super) fn run(&self, candidates: &[Candidate]) -> Reply {
        let enter = |(loaded, candidate): (Result<_, Failure>, &Candidate)| Entrant {
            loaded: loaded
                .and_then(|loaded| Ok((loaded, candidate.checker.as_ref().map(Checker::load).transpose()?))),
            samples: Samples::default(),
            verified: false,
        };
        let mut entrants: Vec<_> =
            self.bench.rig.load(candidates).into_iter().zip(candidates).map(enter).collect();
        if let Err(reply) = self.hold_rounds(&mut entrants) {
            // Unloading a module would wait for a kernel that hangs.
            std::mem::forget(entrants);
            return reply;
        }
        // All are judged on the same kind of sample.
        let repeated =
            entrants.iter().all(|entrant| entrant.loaded.is_err() || entrant.samples.repeats_alike());
        let outcome = |Entrant { loaded, samples, verified }| {
            let samples_ms = if repeated { samples.repeated } else { samples.fresh };
            loaded.map_or_else(Outcome::Failed, |_| Outcome::Ok(Timing { samples_ms, verified }))
        };
        Reply::Measured(entrants.into_iter().map(outcome).collect())
    }

    /// The first and the last launch are checked: a race may show only now and then.
    fn hold_rounds(&self, entrants: &mut [Entrant]) -> Result<(), Reply> {
        let Rules { protocol, stage, may_repeat } = self.rules;
        self.round(entrants, 0, Turn::Checked, false)?;
        let firsts: Vec<_> = entrants.iter_mut().filter_map(|entrant| entrant.samples.fresh.pop()).collect();
        let bursts = may_repeat
            && self.bench.rig.can_feign()
            && firsts.iter().any(|&time| sampling::feels_the_cache(time));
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
            match self.take_turn(&mut entrants[position], turn) {
                Ok(()) => {}
                Err(Stop::Out(failure)) => entrants[position].loaded = Err(failure),
                Err(Stop::Fatal(failure)) => {
                    return Err(Reply::Broken { culprit: position, failure, repeating });
                }
                Err(Stop::Fault(reason)) => return Err(Reply::Fault(reason)),
            }
        }
        Ok(())
    }

    fn take_turn(&self, entrant: &mut Entrant<'_>, turn: Turn) -> Result<(), Stop> {
        let Entrant { loaded: Ok((loaded, checker)), samples, verified } = entrant else { return Ok(()) };
        let time_after = |restore: Option<Restore>| {
            restore.map_or(Ok(()), |how| self.bench.rig.restore(how))?;
            loaded.time(self.rules.protocol.timeout_ms.to_duration())
        };
        if turn == Turn::Burst {
            // The caches settle by the third launch. Both probes follow three, so that only their data differs.
            let three = |restore| {
                [Some(restore), None, None].into_iter().map(time_after).collect::<Result<Vec<_>, _>>()
            };
            samples.repeated.push(three(Restore::Written)?[2]);
            samples.stale.push(three(Restore::Feigned)?[0]);
        }
        if turn != Turn::Checked {
            samples.fresh.push(time_after(Some(Restore::Written))?);
            return Ok(());
        }
        *verified = self.bench.verifies(checker.as_ref())?;
        let time = time_after(Some(Restore::All))?;
        self.bench.check(checker.as_ref()).map(|()| samples.fresh.push(time))
    }
}
