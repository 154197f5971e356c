//! Tunes a space's independent groups one after another, each from the best so far.

use std::sync::Arc;

use tunefleet_shared::space::{Domain, Point};
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::Search;

use crate::knowledge::Observation;

pub(super) struct Groups {
    whole: Arc<Domain>,
    start: Point,
    pub current: usize,
    /// The last group that any proposal has varied. A rebuilt search goes on from there.
    pub reached: usize,
    pub results: Vec<Observation>,
}

impl Groups {
    pub(super) fn of(whole: &Arc<Domain>) -> Option<Self> {
        let start = whole.start().filter(|_| !whole.groups().is_empty())?;
        Some(Self { whole: whole.clone(), start, current: 0, reached: 0, results: Vec::new() })
    }

    fn last_varied(&self, point: &Point) -> Option<usize> {
        self.whole.groups().iter().rposition(|group| group.iter().any(|&at| point.0[at] != self.start.0[at]))
    }

    pub(super) fn note_proposed(&mut self, point: &Point) {
        self.reached = self.reached.max(self.last_varied(point).unwrap_or(0));
    }

    pub(super) fn is_last(&self) -> bool {
        self.current + 1 == self.whole.groups().len()
    }

    /// Each group may use an equal part of the budget, and what those before it left.
    pub(super) fn has_had_its_share(&self, search: &Search, proposed: usize, spent: Millis) -> bool {
        let share = (self.current + 1) as f64 / self.whole.groups().len() as f64;
        let by_count = search
            .trial_limits(self.whole.count().configurations)
            .any(|limit| proposed as f64 >= share * limit as f64);
        !self.is_last() && (by_count || search.time_ms.is_some_and(|limit| spent.0 >= share * limit.0))
    }

    /// The configurations of this group, with the earlier groups at their best.
    pub(super) fn enter(&mut self, group: usize) -> Domain {
        (self.current, self.reached) = (group, group);
        let timed = self.results.iter().filter_map(|(point, time)| Some((point, (*time)?)));
        let best = timed
            .filter(|(point, _)| self.last_varied(point) < Some(group))
            .min_by(|a, b| a.1.total_cmp(&b.1));
        self.whole.slice(&self.whole.groups()[group], best.map_or(&self.start, |(point, _)| point))
    }
}
