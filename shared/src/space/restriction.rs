//! One restriction of a space, ready to be tested.

use std::sync::{Arc, OnceLock};

use super::Parameter;
use crate::expr::Bound;
use crate::{Invalid, Value, invalid};

/// How many operations the restrictions may take to count a space. This many take a few seconds, which a
/// coordinator spends on every study. The Benchmark Hub's spaces need under a hundredth of it.
const MAX_OPERATIONS: u128 = 2_000_000_000;

#[derive(Clone)]
pub(super) struct Restriction {
    pub test: Bound,
    /// Positions of the parameters that `test` reads.
    pub reads: Vec<usize>,
    /// Set for a limit of the device: what is wrong with a configuration that breaks it.
    pub breach: Option<String>,
    /// Whether it holds where it cannot be computed.
    pub is_lenient: bool,
    /// Why it could not be computed, the first time that it could not. Its copies share this.
    pub first_error: Arc<OnceLock<Invalid>>,
}

impl Restriction {
    pub(super) fn new(test: Bound, reads: Vec<usize>) -> Self {
        Self { test, reads, breach: None, is_lenient: false, first_error: Arc::default() }
    }

    /// False only if it is quick to see that it always holds. A space is counted faster without such a restriction.
    pub(super) fn can_fail(&self, parameters: &[Parameter]) -> bool {
        let mut values: Vec<Value> = parameters.iter().map(|parameter| parameter.default.clone()).collect();
        match self.reads[..] {
            [] => !self.holds(&values),
            [only] => parameters[only].values.iter().any(|value| {
                values[only] = value.clone();
                !self.holds(&values)
            }),
            _ => true,
        }
    }

    #[inline]
    pub(super) fn holds(&self, values: &[Value]) -> bool {
        self.test.holds(values).unwrap_or_else(|error| {
            self.first_error.get_or_init(|| error);
            self.is_lenient
        })
    }
}

/// Fails if counting would take too long. A restriction is tested at most on every combination of the parameters
/// that restrictions tie to its own, and never more than `max_tests` times.
pub(super) fn check_cost(
    restrictions: &[Restriction],
    parameters: &[Parameter],
    max_tests: usize,
) -> Result<(), Invalid> {
    // Parameters that are tied together get the same number.
    let mut groups: Vec<usize> = (0..parameters.len()).collect();
    for pair in restrictions.iter().flat_map(|restriction| restriction.reads.windows(2)) {
        let (kept, merged) = (groups[pair[0]], groups[pair[1]]);
        if kept != merged {
            groups.iter_mut().filter(|group| **group == merged).for_each(|group| *group = kept);
        }
    }
    let operations = |restriction: &Restriction| {
        let group = restriction.reads.first().map(|&slot| groups[slot]);
        let tied = parameters.iter().zip(&groups).filter(|(_, own)| Some(**own) == group);
        let tests = tied.fold(1, |tests: usize, (parameter, _)| tests.saturating_mul(parameter.values.len()));
        u128::from(restriction.test.cost()) * tests.min(max_tests) as u128
    };
    let costs: Vec<u128> = restrictions.iter().map(operations).collect();
    if costs.iter().sum::<u128>() > MAX_OPERATIONS {
        let costliest = (0..costs.len()).max_by_key(|&at| costs[at]).unwrap_or(0) + 1;
        invalid!(
            "counting the space would take more than the limit of {MAX_OPERATIONS} operations; shorten restriction {costliest}, or list fewer values"
        );
    }
    Ok(())
}
