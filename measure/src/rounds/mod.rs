//! The measuring loop: it checks a group of candidates, and times them against each other.
//!
//! Each candidate's first launch is checked. Then come rounds of timed launches, for as long as the
//! [`Sampling`] rules ask. The last launch is checked too, since a race may show only now and then.

mod screening;
mod turns;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tunefleet_shared::trial::{Failure, Millis, Outcome, Stage, Timing};

use self::turns::Turns;
use crate::burst::{self, BURST, SampleKind, Samples};
use crate::device::{Checker, DeviceBuffers, Loaded, Restore};
use crate::testimony::{Abort, Repetition, Witness};
use crate::{Experience, Sampling, Verifier};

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
    pub experience: &'a Experience,
    /// Present where the process may die before the rounds can say what they have seen.
    pub witness: Option<&'a dyn Witness>,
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
    /// Whether other candidates run between one's first launch and its samples. They may spoil the inputs.
    shares_arrays: bool,
    /// The device time of the rounds so far.
    spent: Millis,
}

impl Rounds {
    /// Measures a group from start to end, and gives an outcome for each candidate. A candidate
    /// that could not be loaded is given as its failure. Finalists take turns, and in screening each is alone.
    ///
    /// After an [`Abort`] a kernel may still be running, and dropping the entrants would wait for it.
    pub fn run(
        bench: Bench<'_>,
        entrants: &[Result<Entrant<'_>, Failure>],
        rules: Rules,
    ) -> Result<Vec<Outcome>, Abort> {
        match rules.sampling.stage {
            Stage::Screening => screening::screen(bench, entrants, rules),
            Stage::Finals => Self::interleave(bench, entrants, rules),
        }
    }

    fn interleave(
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
        Self {
            rules,
            records,
            phase: Phase::FirstCheck,
            uses_bursts: false,
            shares_arrays: candidates > 1,
            spent: Millis(0.0),
        }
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
        Ok(self.after_first_launches(turns))
    }

    /// Judges the first launch anew, after others have run and may have set a better time.
    fn resume(&mut self, bench: Bench<'_>, entrants: &[Result<Entrant<'_>, Failure>], rules: Rules) {
        self.rules = rules;
        self.shares_arrays = true;
        self.phase = self.after_first_launches(&Turns { bench, entrants, sampling: rules.sampling });
    }

    /// Ends the rounds of a lone candidate whose first launch rules it out, and else decides how to sample.
    fn after_first_launches(&mut self, turns: &Turns<'_>) -> Phase {
        let Rules { sampling, may_repeat } = self.rules;
        let is_short = self.survivors().any(|record| burst::is_cache_sensitive(record.first_launch));
        if let [only] = &mut self.records[..]
            && only.is_open()
            && only.first_launch_was_exact
        {
            let time = only.first_launch;
            let least = if is_short { turns.cold_start().least_usual_time(time) } else { time };
            if sampling.is_hopeless(&[least]) {
                only.samples.push(SampleKind::Restored, time);
                return Phase::Over;
            }
        }
        self.uses_bursts = is_short
            && may_repeat
            && turns.bench.buffers.can_restore_caches_only()
            && !sampling.protocol.flush_l2;
        Phase::Sampling { round: 0 }
    }

    fn sample(&mut self, turns: &Turns<'_>, round: usize) -> Result<Phase, Abort> {
        let is_kind_settled =
            round >= burst::full_bursts(self.rules.sampling.stage) && self.sample_kind() == SampleKind::Train;
        let launches = if is_kind_settled { burst::UP_TO_TRAIN } else { BURST.len() };
        turns.give_each(&mut self.records, round, |entrant, record| {
            if round == 0 && self.shares_arrays {
                turns.bench_of(entrant).buffers.restore(Restore::All)?;
            }
            if self.uses_bursts && !burst::is_far_too_long(record.first_launch) {
                self.spent.0 += turns.burst(entrant, record, &BURST[..launches], round)?.0;
                return Ok(());
            }
            let time = turns.launch(entrant, Some(Restore::Written), 1)?;
            self.spent.0 += time.0;
            match self.uses_bursts {
                true => record.samples.push_as_every_kind(time),
                false => record.samples.push(SampleKind::Restored, time),
            }
            Ok(())
        })?;
        let kind = self.sample_kind();
        let open = self.records.iter().filter(|record| record.is_open());
        let field: Vec<_> = open.map(|record| record.samples.of_kind(kind)).collect();
        let goes_on = self.rules.sampling.next_round(&field, self.spent, kind == SampleKind::Train);
        for (record, &goes_on) in self.records.iter_mut().filter(|record| record.is_open()).zip(&goes_on) {
            record.is_resting = !goes_on;
        }
        Ok(if goes_on.contains(&true) { Phase::Sampling { round: round + 1 } } else { Phase::LastCheck })
    }

    /// Reads the energy if it is asked for, and checks one more launch.
    fn check_last(&mut self, turns: &Turns<'_>) -> Result<Phase, Abort> {
        let sampling = self.rules.sampling;
        let kind = self.sample_kind();
        if let ([only], SampleKind::Train, Stage::Screening) = (&self.records[..], kind, sampling.stage)
            && only.failure.is_none()
            && only.first_launch_was_exact
        {
            turns.cold_start().note(only.first_launch, Millis::median(only.samples.of_kind(kind)));
        }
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
                    record.timing.sensors = turns.bench.buffers.read_sensors();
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
        let most_samples = self.survivors().map(|record| record.samples.of_kind(kind).len()).max();
        if most_samples.is_some_and(|count| sampling.is_too_few_to_win(count)) {
            return Ok(self.start_over());
        }
        Ok(Phase::Over)
    }

    /// The leaders have failed, and the rest were dropped too early to tell which of them is best.
    fn start_over(&mut self) -> Phase {
        for record in &mut self.records {
            record.samples = Samples::default();
            record.is_resting = false;
        }
        self.spent = Millis(0.0);
        Phase::Sampling { round: 0 }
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
