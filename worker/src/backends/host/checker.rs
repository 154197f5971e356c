//! Runs a user's checker, which is host code whatever the kernel's back end is.

use std::time::Duration;

use tunefleet_measure::device::Checker;
use tunefleet_measure::{Fault, Step};
use tunefleet_shared::problem::Passed;

use super::function::{Function, bytes_on_processor};
use super::runner::Runner;

/// A checker may compare large arrays on one core, so it gets as long as a compiler does.
const TIME_LIMIT: Duration = Duration::from_secs(300);

struct HostChecker(Step);

pub(crate) fn load_checker(step: &Step) -> Box<dyn Checker> {
    Box::new(HostChecker(step.clone()))
}

impl Checker for HostChecker {
    fn arguments(&self) -> &[Passed] {
        &self.0.arguments
    }

    /// Each call has a process of its own, which gets the arrays when it is forked.
    fn judge(&self, mut arrays: Vec<Vec<u8>>) -> Result<f64, Fault> {
        let addresses: Vec<usize> = arrays.iter_mut().map(|bytes| bytes.as_mut_ptr() as usize).collect();
        let load = || {
            let function = Function::load(&self.0, |position, argument| {
                bytes_on_processor(argument, |_| addresses[position])
            })?;
            Ok(move || function.call(|| Ok(())).map(|(verdict, _)| verdict))
        };
        Runner::start(load)?.call(TIME_LIMIT)
    }
}
