//! Screens several candidates in one request, each alone and against the best time so far.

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

pub(super) fn one_by_one(
    bench: Bench<'_>,
    entrants: &[Result<Entrant<'_>, Failure>],
    mut rules: Rules,
) -> Result<Vec<Outcome>, Abort> {
    let mut outcomes: Vec<Outcome> = Vec::new();
    for (position, alone) in entrants.chunks(1).enumerate() {
        let witness = bench.witness.map(|witness| AtPosition { witness, position });
        let bench = Bench { witness: witness.as_ref().map(|witness| witness as _), ..bench };
        match Rounds::interleave(bench, alone, rules) {
            Ok(measured) => {
                measured.iter().filter_map(Outcome::time).for_each(|time| rules.sampling.note_time(time));
                outcomes.extend(measured);
            }
            Err(abort) => {
                let failures = outcomes
                    .iter()
                    .enumerate()
                    .filter_map(|(at, outcome)| Some((at, outcome.failure()?.clone())));
                return Err(Abort { candidate: position, earlier_failures: failures.collect(), ..abort });
            }
        }
    }
    Ok(outcomes)
}
