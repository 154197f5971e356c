//! What happens in a candidate's turn, and what becomes of a fault in it.

use std::time::Duration;

use tunefleet_shared::trial::{Failure, FailureKind, Millis};

use super::{Bench, Entrant, Record};
use crate::burst::{BurstLaunch, SampleKind, TIMER_OVERHEAD};
use crate::cold_start::ColdStart;
use crate::device::Restore;
use crate::testimony::Repetition;
use crate::{Abort, Fault, Sampling};

/// The launches of one step.
pub(super) struct Turns<'a> {
    pub bench: Bench<'a>,
    pub entrants: &'a [Result<Entrant<'a>, Failure>],
    pub sampling: Sampling,
}

impl Turns<'_> {
    /// Gives each open candidate a turn. Each round starts with another, so that none is always first.
    pub(super) fn give_each(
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

    pub(super) fn are_arrays_intact(&self) -> bool {
        let mut benches =
            self.entrants.iter().flatten().filter_map(|entrant| entrant.bench).chain([self.bench]);
        benches.all(|bench| bench.buffers.is_intact())
    }

    pub(super) fn bench_of<'b>(&'b self, entrant: &Entrant<'b>) -> Bench<'b> {
        entrant.bench.unwrap_or(self.bench)
    }

    /// That of the first candidate's arrays, for rounds in which it is alone.
    pub(super) fn cold_start(&self) -> &ColdStart {
        let own = self.entrants.iter().flatten().find_map(|entrant| entrant.bench);
        &own.unwrap_or(self.bench).experience.cold_start
    }

    /// Readies the arrays and the cache for a launch.
    fn set_up(&self, entrant: &Entrant<'_>, restore: Option<Restore>) -> Result<(), Fault> {
        if let Some(how) = restore {
            self.bench_of(entrant).buffers.restore(how)?;
        }
        if self.sampling.protocol.flush_l2 {
            self.bench.buffers.flush_cache(entrant.kernels.flush())?;
        }
        Ok(())
    }

    /// The time of one of `length` launches in a row.
    pub(super) fn launch(
        &self,
        entrant: &Entrant<'_>,
        restore: Option<Restore>,
        length: u32,
    ) -> Result<Millis, Fault> {
        self.set_up(entrant, restore)?;
        let limit = self.sampling.launch_limit();
        if length == 1 { entrant.kernels.time(limit) } else { entrant.kernels.time_train(length, limit) }
    }

    /// Takes a burst's samples, and returns the device time that this took. The first burst ends before or after
    /// its train if the candidate is hopeless both on restored arrays and on a warm cache.
    pub(super) fn burst(
        &self,
        entrant: &Entrant<'_>,
        record: &mut Record,
        launches: &[BurstLaunch],
        round: usize,
    ) -> Result<Millis, Fault> {
        let mut times: Vec<Millis> = Vec::new();
        let mut spent = Millis(0.0);
        for (position, launch) in launches.iter().enumerate() {
            // A kernel that cannot be repeated breaks in its first burst. Anything later is a race.
            let is_on_own_output = launch.restore != Some(Restore::Written);
            record.repetition = (round == 0 && is_on_own_output).then_some(Repetition::Burst(position));
            let is_train = launch.sample == Some(SampleKind::Train);
            let least_warm_time = match record.samples.of_kind(SampleKind::Train) {
                [train] => Some(*train),
                _ if is_train => times
                    .iter()
                    .map(|time| Millis(time.0 - TIMER_OVERHEAD.0))
                    .min_by(|a, b| a.0.total_cmp(&b.0)),
                _ => None,
            };
            if let Some(least) = least_warm_time.filter(|_| round == 0 && entrant.kernels.was_exact())
                && [least, times[0]].iter().all(|&time| self.sampling.is_hopeless(&[time]))
            {
                if record.first_launch_was_exact {
                    self.cold_start().note_while_learning(record.first_launch, least);
                }
                record.samples.push(SampleKind::Restored, times[0]);
                break;
            }
            let length = if is_train { record.samples.train_length(self.sampling.stage) } else { 1 };
            if is_train && length == 1 {
                record.samples.count_last_launch_as_train();
                continue;
            }
            let time = self.launch(entrant, launch.restore, length)?;
            times.push(time);
            spent.0 += time.0 * f64::from(length);
            if let Some(kind) = launch.sample {
                record.samples.push(kind, time);
            }
        }
        record.repetition = None;
        Ok(spent)
    }

    /// Launches on nothing but the initial data, and compares the outputs with their references.
    pub(super) fn checked_launch(&self, entrant: &Entrant<'_>, record: &mut Record) -> Result<Millis, Fault> {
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
    pub(super) fn read_energy(
        &self,
        entrant: &Entrant<'_>,
        repeats: bool,
        window: Duration,
    ) -> Result<f64, Fault> {
        let queue = || entrant.kernels.queue(self.sampling.launch_limit());
        let Bench { buffers, experience, .. } = self.bench_of(entrant);
        if repeats {
            return buffers.measure_energy(window, &queue);
        }
        let set_up = || self.set_up(entrant, Some(Restore::Written));
        let known = if self.sampling.protocol.flush_l2 {
            &experience.set_up_energy_with_flush
        } else {
            &experience.set_up_energy
        };
        let overhead = known.get().map_or_else(|| buffers.measure_energy(window, &set_up), Ok)?;
        known.set(Some(overhead));
        let total = buffers.measure_energy(window, &|| set_up().and_then(|()| queue()))?;
        Ok((total - overhead).max(0.0))
    }
}
