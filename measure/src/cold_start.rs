//! How much longer a short kernel's first launch takes than its later ones.
//!
//! The first launch finds cold caches, so it rules a candidate out only with an allowance for that. The allowance starts
//! wide, and shrinks to what the problem's own candidates have needed.

use std::cell::Cell;

use tunefleet_shared::trial::Millis;

/// Any first launch may take this many times the usual time, after [`WIDEST_EXTRA`] has been added to that.
const WIDEST_FACTOR: f64 = 2.0;
const WIDEST_EXTRA: Millis = Millis(0.03);
/// The allowance shrinks once this many candidates have been timed both ways.
const MIN_CANDIDATES: usize = 6;
/// It is then this many times the most that any of them has needed.
const SAFETY_FACTOR: f64 = 1.5;
/// It never falls below this, which leaves room for fetching longer code than any so far.
const NARROWEST_EXTRA: Millis = Millis(0.01);

#[derive(Default)]
pub(crate) struct ColdStart {
    candidates: Cell<usize>,
    greatest_extra: Cell<Millis>,
}

impl ColdStart {
    pub(crate) fn note(&self, first_launch: Millis, usual: Millis) {
        self.candidates.update(|count| count + 1);
        self.greatest_extra.update(|greatest| Millis(greatest.0.max(first_launch.0 - usual.0)));
    }

    /// For a usual time that is only a lower limit. It would widen the allowance for nothing once there are enough others.
    pub(crate) fn note_while_learning(&self, first_launch: Millis, least_usual: Millis) {
        if self.candidates.get() < MIN_CANDIDATES {
            self.note(first_launch, least_usual);
        }
    }

    /// The least that a kernel with this first launch can be expected to take later.
    pub(crate) fn least_usual_time(&self, first_launch: Millis) -> Millis {
        let cautious = first_launch.0 / WIDEST_FACTOR - WIDEST_EXTRA.0;
        if self.candidates.get() < MIN_CANDIDATES {
            return Millis(cautious);
        }
        let extra = NARROWEST_EXTRA.0.max(SAFETY_FACTOR * self.greatest_extra.get().0);
        Millis(cautious.max(first_launch.0 - extra))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_allowance_shrinks_to_what_was_needed_and_never_grows_past_its_start() {
        let after = |candidates, extra: f64| {
            let cold_start = ColdStart::default();
            (0..candidates).for_each(|_| cold_start.note(Millis(0.1 + extra), Millis(0.1)));
            (1e3 * cold_start.least_usual_time(Millis(0.2)).0).round()
        };
        assert_eq!([after(5, 0.01), after(6, 0.01), after(6, 1.0)], [70.0, 185.0, 70.0]);
    }
}
