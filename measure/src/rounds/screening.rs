//! Screens several candidates in one request, each alone and against the best time so far.
//!
//! All get their first launch before any is sampled, and the quickest is sampled first. The best time then falls at
//! once to about where it will end, so that few of the others need more than their first launch.

use tunefleet_shared::trial::{Failure, Outcome};

use super::{Bench, Entrant, Rounds, Rules};
use crate::{Abort, Witness};

/// Tells a witness of the one candidate of some rounds by its position in the whole group.
struct AtPosition<'a> {
    witness: &'a dyn Witness,
    position: usize,
}

impl Witness for AtPosition<'_> {
    fn turn(&self, _: usize) {
        self.witness.turn(self.position);
    }

    fn failure(&self, _: usize, failure: &Failure) {
        self.witness.failure(self.position, failure);
    }
}

struct Batch<'a> {
    bench: Bench<'a>,
    entrants: &'a [Result<Entrant<'a>, Failure>],
    /// They hold the best time so far.
    rules: Rules,
    /// For each candidate, its outcome once it has one.
    outcomes: Vec<Option<Outcome>>,
}

pub(super) fn screen(
    bench: Bench<'_>,
    entrants: &[Result<Entrant<'_>, Failure>],
    rules: Rules,
) -> Result<Vec<Outcome>, Abort> {
    let mut batch = Batch { bench, entrants, rules, outcomes: vec![None; entrants.len()] };
    let mut waiting = Vec::new();
    for position in 0..entrants.len() {
        let mut rounds = Rounds::new(1, batch.rules);
        batch.step(position, &mut rounds)?;
        // Without a time to beat, waiting would save nothing, and the others' launches would have no cut-off.
        match rounds.records[0].is_open() && !rounds.is_over() && batch.rules.sampling.has_time_to_beat() {
            true => waiting.push((position, rounds)),
            false => batch.finish(position, rounds)?,
        }
    }
    waiting.sort_by(|(_, a), (_, b)| a.records[0].first_launch.0.total_cmp(&b.records[0].first_launch.0));
    for (position, mut rounds) in waiting {
        rounds.resume(bench, &entrants[position..=position], batch.rules);
        batch.finish(position, rounds)?;
    }
    Ok(batch.outcomes.into_iter().flatten().collect())
}

impl Batch<'_> {
    fn step(&self, position: usize, rounds: &mut Rounds) -> Result<(), Abort> {
        let witness = self.bench.witness.map(|witness| AtPosition { witness, position });
        let bench = Bench { witness: witness.as_ref().map(|witness| witness as _), ..self.bench };
        rounds.step(bench, &self.entrants[position..=position]).map_err(|abort| {
            let outcomes = self.outcomes.iter().enumerate();
            let failures =
                outcomes.filter_map(|(at, outcome)| Some((at, outcome.as_ref()?.failure()?.clone())));
            Abort { candidate: position, earlier_failures: failures.collect(), ..abort }
        })
    }

    fn finish(&mut self, position: usize, mut rounds: Rounds) -> Result<(), Abort> {
        while !rounds.is_over() {
            self.step(position, &mut rounds)?;
        }
        let outcome = rounds.outcomes().remove(0);
        if let Some(time) = outcome.time() {
            self.rules.sampling.note_time(time);
        }
        self.outcomes[position] = Some(outcome);
        Ok(())
    }
}
