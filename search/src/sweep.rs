//! `exhaustive` and `random`: every configuration once, in order or shuffled.

use tunefleet_shared::space::{Domain, Shuffle};

use super::{Knowledge, Step, Strategy};

pub(super) struct Sweep {
    shuffle: Option<Shuffle>,
    steps: u128,
}

impl Sweep {
    pub(super) fn in_order() -> Self {
        Self { shuffle: None, steps: 0 }
    }

    pub(super) fn shuffled(domain: &Domain, seed: u64) -> Self {
        Self { shuffle: Some(Shuffle::new(domain.positions(), seed)), steps: 0 }
    }

    /// Passes over what is invalid or was proposed, so that a strategy need not think again for each of those.
    pub(super) fn next_new(&mut self, knowledge: &Knowledge) -> Step {
        let is_wanted = |step: &Step| {
            !matches!(step, Step::Miss) && !matches!(step, Step::Try(point) if !knowledge.is_new(point))
        };
        std::iter::repeat_with(|| self.step(knowledge))
            .take(crate::MAX_MISSES)
            .find(is_wanted)
            .unwrap_or(Step::Done)
    }
}

impl Strategy for Sweep {
    fn step(&mut self, knowledge: &Knowledge) -> Step {
        if self.steps == knowledge.domain.positions() {
            return Step::Done;
        }
        let position = self.shuffle.as_ref().map_or(self.steps, |shuffle| shuffle.at(self.steps));
        self.steps += 1;
        knowledge.domain.at(position).map_or(Step::Miss, Step::Try)
    }

    fn learns(&self) -> bool {
        false
    }
}
