//! Checks and times candidates against each other.

use std::time::Duration;

use tunefleet_shared::trial::{Failure, Millis, Outcome, Stage, Timing};

use super::bench::{Bench, Checker};
use super::burst::{self, Samples};
use super::rig::{Loaded, Restore, Stop};
use super::{Candidate, Reply, Rules, energy};

pub(super) struct Contest<'a> {
    pub bench: &'a Bench,
    pub rules: Rules,
}

struct Entrant<'a> {
    /// Or why it is out.
    runner: Result<Runner<'a>, Failure>,
    /// It gets a turn in the next round.
    is_open: bool,
}

struct Runner<'a> {
    loaded: Box<dyn Loaded + 'a>,
    checker: Option<Checker>,
    /// Of the first launch, and whether that time is exact.
    first: (Millis, bool),
    samples: Samples,
    /// All but the samples.
    timing: Timing,
}

impl<'a> Contest<'a> {
    pub(super) fn run(&self, candidates: &[Candidate]) -> Reply {
        let enter = |(loaded, candidate): (Result<_, Failure>, &Candidate)| {
            let runner = loaded.and_then(|loaded| {
                let checker = candidate.checker.as_ref().map(Checker::load).transpose()?;
                Ok(Runner {
                    loaded,
                    checker,
                    first: Default::default(),
                    samples: Samples::default(),
                    timing: Timing::default(),
                })
            });
            Entrant { runner, is_open: true }
        };
        let mut entrants: Vec<_> =
            self.bench.rig.load(candidates).into_iter().zip(candidates).map(enter).collect();
        if let Err(reply) = self.hold_rounds(&mut entrants) {
            // Unloading a module would wait for a kernel that hangs.
            std::mem::forget(entrants);
            return reply;
        }
        let repeated = all_repeat_alike(&entrants);
        let timing = |Runner { loaded, samples, timing, .. }| {
            Outcome::Ok(Timing {
                samples_ms: samples.of_kind(repeated).into(),
                resources: loaded.resources(),
                ..timing
            })
        };
        Reply::Measured(
            entrants.into_iter().map(|entrant| entrant.runner.map_or_else(Outcome::Failed, timing)).collect(),
        )
    }

    /// The first and the last launch are checked: a race may show only now and then.
    fn hold_rounds(&self, entrants: &mut [Entrant<'a>]) -> Result<(), Reply> {
        let (Rules { sampling, may_repeat }, rig) = (self.rules, &self.bench.rig);
        round(entrants, 0, false, |runner| {
            rig.warm_up()?;
            runner.first = (self.checked(runner)?, runner.loaded.was_exact());
            Ok(())
        })?;
        let is_short = runners(entrants).any(|runner| burst::feels_the_cache(runner.first.0));
        if let [Entrant { runner: Ok(Runner { first: (time, true), samples, .. }), .. }] = entrants
            && if is_short { sampling.is_hopeless_at_once(*time) } else { sampling.is_hopeless(&[*time]) }
        {
            samples.fresh.push(*time);
            return Ok(());
        }
        let bursts = is_short && may_repeat && rig.can_feign() && !sampling.protocol.flush_l2;
        let (mut number, mut spent) = (0, Millis(0.0));
        while entrants.iter().any(Entrant::runs) {
            round(entrants, number, bursts, |runner| {
                self.sample(runner, bursts).map(|time| spent.0 += time.0)
            })?;
            let repeated = all_repeat_alike(entrants);
            let field = entrants.iter().filter(|entrant| entrant.is_open).flat_map(|entrant| &entrant.runner);
            let again = sampling
                .next_round(&Vec::from_iter(field.map(|runner| runner.samples.of_kind(repeated))), spent);
            entrants
                .iter_mut()
                .filter(|entrant| entrant.runs())
                .zip(again)
                .for_each(|(entrant, again)| entrant.is_open = again);
            number += 1;
        }

        // What cannot win need not be checked again.
        let repeated = all_repeat_alike(entrants);
        for entrant in entrants.iter_mut() {
            entrant.is_open = entrant
                .runner
                .as_ref()
                .is_ok_and(|runner| !sampling.is_hopeless(runner.samples.of_kind(repeated)));
        }
        let (readings, window) = if sampling.stage == Stage::Finals { (3, 450) } else { (1, 150) };
        for number in (0..readings).filter(|_| sampling.protocol.energy) {
            round(entrants, number, repeated, |runner| {
                self.read_energy(runner, repeated, Duration::from_millis(window))
            })?;
        }
        round(entrants, 0, bursts, |runner| self.checked(runner).map(drop))
    }

    fn time(&self, runner: &Runner<'_>, restore: Option<Restore>) -> Result<Millis, Stop> {
        restore.map_or(Ok(()), |how| self.bench.rig.restore(how))?;
        if self.rules.sampling.protocol.flush_l2 {
            self.bench.rig.flush_cache()?;
        }
        runner.loaded.time(self.rules.sampling.limit())
    }

    /// From nothing but the initial data, and compared with the reference.
    fn checked(&self, runner: &mut Runner<'_>) -> Result<Millis, Stop> {
        runner.timing.verified = self.bench.verifies(runner.checker.as_ref())?;
        let time = self.time(runner, Some(Restore::All))?;
        self.bench.check(runner.checker.as_ref()).map(|()| time)
    }

    /// Returns about how long it took the device.
    fn sample(&self, runner: &mut Runner<'_>, burst: bool) -> Result<Millis, Stop> {
        if burst {
            // The caches settle by the third launch. Both probes follow three, so that only their data differs.
            let restores = [Some(Restore::Written), None, None, Some(Restore::Feigned), None, None];
            let times = restores
                .into_iter()
                .map(|restore| self.time(runner, restore))
                .collect::<Result<Vec<_>, _>>()?;
            runner.samples.repeated.push(times[2]);
            runner.samples.stale.push(times[3]);
        }
        let time = self.time(runner, Some(Restore::Written))?;
        runner.samples.fresh.push(time);
        Ok(Millis(time.0 * if burst { burst::LAUNCHES.into() } else { 1.0 }))
    }

    /// What it takes to set up each launch is measured apart, and taken off.
    fn read_energy(&self, runner: &mut Runner<'_>, repeated: bool, window: Duration) -> Result<(), Stop> {
        let (rig, sampling) = (&*self.bench.rig, self.rules.sampling);
        let set_up = || match (repeated, sampling.protocol.flush_l2) {
            (true, _) => Ok(()),
            (false, false) => rig.restore(Restore::Written),
            (false, true) => rig.restore(Restore::Written).and_then(|()| rig.flush_cache()),
        };
        let overhead = if repeated {
            0.0
        } else {
            self.bench.set_up_joules(sampling.protocol.flush_l2, || energy::joules(rig, window, set_up))?
        };
        let total =
            energy::joules(rig, window, || set_up().and_then(|()| runner.loaded.queue(sampling.limit())))?;
        runner.timing.energy_j.push((total - overhead).max(0.0));
        Ok(())
    }
}

impl Entrant<'_> {
    fn runs(&self) -> bool {
        self.is_open && self.runner.is_ok()
    }
}

fn runners<'e, 'a>(entrants: &'e [Entrant<'a>]) -> impl Iterator<Item = &'e Runner<'a>> {
    entrants.iter().flat_map(|entrant| &entrant.runner)
}

/// All are judged on the same kind of sample.
fn all_repeat_alike(entrants: &[Entrant<'_>]) -> bool {
    runners(entrants).all(|runner| runner.samples.repeats_alike())
}

/// Gives each open entrant a turn. Each round starts with another.
fn round<'a>(
    entrants: &mut [Entrant<'a>],
    number: usize,
    repeating: bool,
    mut turn: impl FnMut(&mut Runner<'a>) -> Result<(), Stop>,
) -> Result<(), Reply> {
    for position in (0..entrants.len()).cycle().skip(number).take(entrants.len()) {
        let Entrant { runner: Ok(runner), is_open: true } = &mut entrants[position] else { continue };
        match turn(runner) {
            Ok(()) => {}
            Err(Stop::Out(failure)) => entrants[position].runner = Err(failure),
            Err(Stop::Fatal(failure)) => return Err(Reply::Broken { culprit: position, failure, repeating }),
            Err(Stop::Fault(reason)) => return Err(Reply::Fault(reason)),
        }
    }
    Ok(())
}
