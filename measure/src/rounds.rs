//! The measuring loop: it checks a group of candidates, and times them against each other.
//!
//! Each candidate's first launch is checked. Then come rounds of timed launches, for as long as the
//! [`Sampling`] rules ask. The last launch is checked too, since a race may show only now and then.

use std::cell::Cell;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tunefleet_shared::trial::{Failure, FailureKind, Millis, Outcome, Stage, Timing};

use crate::burst::{self, BURST, BurstLaunch, SINGLE_LAUNCH, SampleKind, Samples};
use crate::device::{Checker, DeviceBuffers, Loaded, Restore};
use crate::testimony::{Abort, Repetition, Witness};
use crate::{Fault, Sampling, Verifier};

/// How often and for how long the energy counter is read. It moves about ten times a second, so a
/// shorter window could miss it, and the finals need three readings for an estimate of their spread.
const SCREENING_ENERGY_READINGS: (usize, Duration) = (1, Duration::from_millis(150));
const FINAL_ENERGY_READINGS: (usize, Duration) = (3, Duration::from_millis(450));
/// An upper limit on a candidate's launches outside the rounds, which are those that are checked.
const MAX_CHECKED_LAUNCHES: usize = 8;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Rules {
    pub sampling: Sampling,
    /// Whether a kernel may be launched on its own output, as it is in a burst.
    pub may_repeat: bool,
}

impl Rules {
    /// The most launches that one candidate can get, with a train as one.
    pub fn most_launches(self) -> usize {
        self.sampling.most_rounds() * BURST.len() + MAX_CHECKED_LAUNCHES
    }
}

/// A problem's arrays, with what it takes to check them.
#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub buffers: &'a dyn DeviceBuffers,
    pub verifier: &'a Verifier,
    pub set_up_energy: &'a SetUpEnergy,
    /// Present where the process may die before the rounds can say what they have seen.
    pub witness: Option<&'a dyn Witness>,
}

/// The joules that it takes to ready a problem's arrays for a launch. They are measured once.
#[derive(Default)]
pub struct SetUpEnergy {
    with_warm_cache: Cell<Option<f64>>,
    with_flush: Cell<Option<f64>>,
}

/// A loaded candidate, with its checker.
pub struct Entrant<'a> {
    pub kernels: Box<dyn Loaded + 'a>,
    pub checker: Option<Box<dyn Checker>>,
    /// Present if it need not run on the group's arrays, since each precision has its own.
    pub bench: Option<Bench<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    FirstCheck,
    Sampling { round: usize },
    LastCheck,
    Over,
}

/// What is known so far of one candidate.
#[derive(Default)]
struct Record {
    failure: Option<Failure>,
    /// Whether it has all the turns that it will get in this phase.
    is_resting: bool,
    /// Present while its turn could fail only because it is launched on its own output.
    repetition: Option<Repetition>,
    first_launch: Millis,
    first_launch_was_exact: bool,
    samples: Samples,
    /// All of its result but the samples.
    timing: Timing,
}

impl Record {
    fn is_open(&self) -> bool {
        self.failure.is_none() && !self.is_resting
    }
}

/// The state of the measuring loop. It advances in steps, so that an application can run between them.
pub struct Rounds {
    rules: Rules,
    records: Vec<Record>,
    phase: Phase,
    uses_bursts: bool,
    /// The device time of the rounds so far.
    spent: Millis,
}

impl Rounds {
    /// Measures a group from start to end, and gives an outcome for each candidate. A candidate
    /// that could not be loaded is given as its failure.
    ///
    /// After an [`Abort`] a kernel may still be running, and dropping the entrants would wait for it.
    pub fn run(
        bench: Bench<'_>,
        entrants: &[Result<Entrant<'_>, Failure>],
        rules: Rules,
    ) -> Result<Vec<Outcome>, Abort> {
        let mut rounds = Self::new(entrants.len(), rules);
        while !rounds.is_over() {
            rounds.step(bench, entrants)?;
        }
        Ok(rounds.outcomes())
    }

    pub fn new(candidates: usize, rules: Rules) -> Self {
        let records = std::iter::repeat_with(Record::default).take(candidates).collect();
        Self { rules, records, phase: Phase::FirstCheck, uses_bursts: false, spent: Millis(0.0) }
    }

    pub fn is_over(&self) -> bool {
        self.phase == Phase::Over
    }

    /// Gives each open candidate one turn. Every call must get the same candidates in the same order.
    pub fn step(&mut self, bench: Bench<'_>, entrants: &[Result<Entrant<'_>, Failure>]) -> Result<(), Abort> {
        let turns = Turns { bench, entrants, sampling: self.rules.sampling };
        self.phase = match self.phase {
            Phase::FirstCheck => self.check_first(&turns)?,
            Phase::Sampling { round } => self.sample(&turns, round)?,
            Phase::LastCheck => self.check_last(&turns)?,
            Phase::Over => Phase::Over,
        };
        Ok(())
    }

    /// An outcome for each candidate, once the rounds are over.
    pub fn outcomes(self) -> Vec<Outcome> {
        let kind = self.sample_kind();
        let outcome = |record: Record| match record.failure {
            Some(failure) => Outcome::Failed(failure),
            None => {
                let restored = Millis::median(record.samples.of_kind(SampleKind::Restored));
                Outcome::Ok(Timing {
                    samples_ms: record.samples.of_kind(kind).into(),
                    restored_ms: (kind != SampleKind::Restored).then_some(restored),
                    ..record.timing
                })
            }
        };
        self.records.into_iter().map(outcome).collect()
    }

    fn check_first(&mut self, turns: &Turns<'_>) -> Result<Phase, Abort> {
        turns.give_each(&mut self.records, 0, |entrant, record| {
            turns.bench.buffers.warm_up()?;
            record.first_launch = turns.checked_launch(entrant, record)?;
            record.first_launch_was_exact = entrant.kernels.was_exact();
            record.timing.resources = entrant.kernels.resources();
            Ok(())
        })?;
        let Rules { sampling, may_repeat } = self.rules;
        let is_short = self.survivors().any(|record| burst::is_cache_sensitive(record.first_launch));
        if let [only] = &mut self.records[..]
            && only.is_open()
            && only.first_launch_was_exact
        {
            let time = only.first_launch;
            let is_hopeless =
                if is_short { sampling.is_hopeless_when_cold(time) } else { sampling.is_hopeless(&[time]) };
            if is_hopeless {
                only.samples.push(SampleKind::Restored, time);
                return Ok(Phase::Over);
            }
        }
        self.uses_bursts = is_short
            && may_repeat
            && turns.bench.buffers.can_restore_caches_only()
            && !sampling.protocol.flush_l2;
        Ok(Phase::Sampling { round: 0 })
    }

    fn sample(&mut self, turns: &Turns<'_>, round: usize) -> Result<Phase, Abort> {
        let launches: &[BurstLaunch] = if self.uses_bursts { &BURST } else { &SINGLE_LAUNCH };
        turns.give_each(&mut self.records, round, |entrant, record| {
            for (position, launch) in launches.iter().enumerate() {
                // A kernel that cannot be repeated breaks in its first burst. Anything later is a race.
                let is_on_own_output = launch.restore != Some(Restore::Written);
                record.repetition = (round == 0 && is_on_own_output).then_some(Repetition::Burst(position));
                let is_train = launch.sample == Some(SampleKind::Train);
                let length = if is_train { record.samples.train_length() } else { 1 };
                if is_train && length == 1 {
                    record.samples.count_last_launch_as_train();
                    continue;
                }
                let time = turns.launch(entrant, launch.restore, length)?;
                self.spent.0 += time.0 * f64::from(length);
                if let Some(kind) = launch.sample {
                    record.samples.push(kind, time);
                }
            }
            Ok(())
        })?;
        let kind = self.sample_kind();
        let open = self.records.iter().filter(|record| record.is_open());
        let field: Vec<_> = open.map(|record| record.samples.of_kind(kind)).collect();
        let goes_on = self.rules.sampling.next_round(&field, self.spent);
        for (record, &goes_on) in self.records.iter_mut().filter(|record| record.is_open()).zip(&goes_on) {
            record.is_resting = !goes_on;
        }
        Ok(if goes_on.contains(&true) { Phase::Sampling { round: round + 1 } } else { Phase::LastCheck })
    }

    /// Reads the energy if it is asked for, and checks one more launch.
    fn check_last(&mut self, turns: &Turns<'_>) -> Result<Phase, Abort> {
        let sampling = self.rules.sampling;
        let kind = self.sample_kind();
        // A candidate that cannot win need not be checked again.
        for record in &mut self.records {
            record.is_resting = sampling.is_hopeless(record.samples.of_kind(kind));
        }
        if sampling.protocol.energy {
            let repeats = kind != SampleKind::Restored;
            let (readings, window) = match sampling.stage {
                Stage::Screening => SCREENING_ENERGY_READINGS,
                Stage::Finals => FINAL_ENERGY_READINGS,
            };
            for reading in 0..readings {
                turns.give_each(&mut self.records, reading, |entrant, record| {
                    record.repetition = repeats.then_some(Repetition::Energy);
                    record.timing.energy_j.push(turns.read_energy(entrant, repeats, window)?);
                    Ok(())
                })?;
            }
        }
        turns.give_each(&mut self.records, 0, |entrant, record| {
            let checked = turns.checked_launch(entrant, record);
            let is_aftermath = self.uses_bursts && !turns.are_arrays_intact();
            record.repetition = is_aftermath.then_some(Repetition::Aftermath);
            checked.map(drop)
        })?;
        Ok(Phase::Over)
    }

    fn survivors(&self) -> impl Iterator<Item = &Record> {
        self.records.iter().filter(|record| record.failure.is_none())
    }

    /// All candidates of a group are judged on the same kind of sample.
    fn sample_kind(&self) -> SampleKind {
        let can_repeat = self.survivors().all(|record| record.samples.is_independent_of_data());
        if can_repeat { SampleKind::Train } else { SampleKind::Restored }
    }
}

/// The launches of one step.
struct Turns<'a> {
    bench: Bench<'a>,
    entrants: &'a [Result<Entrant<'a>, Failure>],
    sampling: Sampling,
}

impl Turns<'_> {
    /// Gives each open candidate a turn. Each round starts with another, so that none is always first.
    fn give_each(
        &self,
        records: &mut [Record],
        round: usize,
        mut turn: impl FnMut(&Entrant<'_>, &mut Record) -> Result<(), Fault>,
    ) -> Result<(), Abort> {
        for candidate in (0..records.len()).cycle().skip(round).take(records.len()) {
            let record = &mut records[candidate];
            if !record.is_open() {
                continue;
            }
            self.bench.witness.inspect(|witness| witness.turn(candidate));
            let fault = match &self.entrants[candidate] {
                Ok(entrant) => turn(entrant, record).err(),
                Err(not_loaded) => Some(not_loaded.clone().into()),
            };
            match fault {
                None => {}
                Some(Fault::Config(failure)) if self.can_go_on_after(&failure) => {
                    self.bench.witness.inspect(|witness| witness.failure(candidate, &failure));
                    record.failure = Some(failure);
                }
                Some(fault) => return Err(self.abort(records, candidate, fault)),
            }
        }
        Ok(())
    }

    fn abort(&self, records: &[Record], candidate: usize, fault: Fault) -> Abort {
        let fault = match fault {
            Fault::Config(failure)
                if failure.kind == FailureKind::Timeout && self.sampling.has_relative_limit() =>
            {
                Fault::Config(failure.into_provisional())
            }
            other => other,
        };
        let failures =
            records.iter().enumerate().filter_map(|(at, record)| Some((at, record.failure.clone()?)));
        Abort {
            candidate,
            fault,
            repetition: records[candidate].repetition,
            earlier_failures: failures.collect(),
        }
    }

    /// A crash loses the device's context, and a kernel that timed out is still running.
    fn can_go_on_after(&self, failure: &Failure) -> bool {
        let has_ended_its_process =
            failure.provisional || matches!(failure.kind, FailureKind::Crashed | FailureKind::Timeout);
        !has_ended_its_process && self.are_arrays_intact()
    }

    fn are_arrays_intact(&self) -> bool {
        let mut benches =
            self.entrants.iter().flatten().filter_map(|entrant| entrant.bench).chain([self.bench]);
        benches.all(|bench| bench.buffers.is_intact())
    }

    fn bench_of<'b>(&'b self, entrant: &Entrant<'b>) -> Bench<'b> {
        entrant.bench.unwrap_or(self.bench)
    }

    /// Readies the arrays and the cache for a launch.
    fn set_up(&self, entrant: &Entrant<'_>, restore: Option<Restore>) -> Result<(), Fault> {
        if let Some(how) = restore {
            self.bench_of(entrant).buffers.restore(how)?;
        }
        if self.sampling.protocol.flush_l2 {
            self.bench.buffers.flush_cache()?;
        }
        Ok(())
    }

    /// The time of one of `length` launches in a row.
    fn launch(&self, entrant: &Entrant<'_>, restore: Option<Restore>, length: u32) -> Result<Millis, Fault> {
        self.set_up(entrant, restore)?;
        let limit = self.sampling.launch_limit();
        if length == 1 { entrant.kernels.time(limit) } else { entrant.kernels.time_train(length, limit) }
    }

    /// Launches on nothing but the initial data, and compares the outputs with their references.
    fn checked_launch(&self, entrant: &Entrant<'_>, record: &mut Record) -> Result<Millis, Fault> {
        let Bench { buffers, verifier, .. } = self.bench_of(entrant);
        let checker = entrant.checker.as_deref();
        let rejects_idle_kernel = verifier.rejects_idle_kernel(buffers, checker)?;
        let time = self.launch(entrant, Some(Restore::All), 1)?;
        verifier.check(buffers, checker)?;
        record.timing.output_error =
            verifier.output_error(buffers)?.into_iter().chain(record.timing.output_error).reduce(f64::max);
        record.timing.unchecked = verifier.unchecked_outputs(buffers, checker)?;
        record.timing.verified = rejects_idle_kernel && record.timing.unchecked.is_empty();
        Ok(time)
    }

    /// The joules of one launch. What it takes to set up each launch is measured apart, and subtracted.
    fn read_energy(&self, entrant: &Entrant<'_>, repeats: bool, window: Duration) -> Result<f64, Fault> {
        let queue = || entrant.kernels.queue(self.sampling.launch_limit());
        let Bench { buffers, set_up_energy, .. } = self.bench_of(entrant);
        if repeats {
            return buffers.measure_energy(window, &queue);
        }
        let set_up = || self.set_up(entrant, Some(Restore::Written));
        let known = if self.sampling.protocol.flush_l2 {
            &set_up_energy.with_flush
        } else {
            &set_up_energy.with_warm_cache
        };
        let overhead = known.get().map_or_else(|| buffers.measure_energy(window, &set_up), Ok)?;
        known.set(Some(overhead));
        let total = buffers.measure_energy(window, &|| set_up().and_then(|()| queue()))?;
        Ok((total - overhead).max(0.0))
    }
}
