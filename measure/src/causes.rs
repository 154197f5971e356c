//! Sums up why a study has no winner.

use std::collections::BTreeMap;

use tunefleet_shared::trial::{Failure, FailureKind};

/// Counts failures by their cause. Failures that differ only in their numbers have the same cause.
#[derive(Default)]
pub struct Causes(BTreeMap<(FailureKind, String), (u64, Failure)>);

impl Causes {
    pub fn add(&mut self, failure: &Failure) {
        let shape = failure.headline().replace(|c: char| c.is_ascii_digit() || ".-".contains(c), "");
        self.0.entry((failure.kind, shape)).or_insert_with(|| (0, failure.clone())).0 += 1;
    }

    pub fn summary(&self) -> String {
        let total: u64 = self.0.values().map(|(count, _)| count).sum();
        match self.0.values().rev().max_by_key(|(count, _)| count) {
            Some((count, failure)) => {
                format!("all {total} configurations failed; {count} of them with {failure}")
            }
            None => "no configuration was measured".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commonest_cause_is_found_whatever_its_numbers() {
        let mut causes = Causes::default();
        causes.add(&Failure::new(FailureKind::CompileError, "no such name"));
        causes.add(&Failure::new(FailureKind::WrongOutput, "index 7: expected 1.5"));
        causes.add(&Failure::new(FailureKind::WrongOutput, "index 120: expected -3.0"));
        assert_eq!(
            causes.summary(),
            "all 3 configurations failed; 2 of them with wrong_output: index 7: expected 1.5"
        );
    }
}
