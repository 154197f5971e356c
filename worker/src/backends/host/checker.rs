//! Runs a user's checker, which is host code whatever the kernel's back end is.

use std::time::Duration;

use tunefleet_measure::device::Checker;
use tunefleet_measure::{Fault, Step};
use tunefleet_shared::problem::Passed;

use super::function::Function;

/// A checker may compare large arrays on one core, so it gets as long as a compiler does.
const TIME_LIMIT: Duration = Duration::from_secs(300);

struct HostChecker {
    function: Function,
    arguments: Vec<Passed>,
}

pub(crate) fn load_checker(step: &Step) -> Result<Box<dyn Checker>, Fault> {
    Ok(Box::new(HostChecker { function: Function::load(step)?, arguments: step.arguments.clone() }))
}

impl Checker for HostChecker {
    fn arguments(&self) -> &[Passed] {
        &self.arguments
    }

    fn judge(&self, mut arrays: Vec<Vec<u8>>) -> Result<f64, Fault> {
        let addresses: Vec<u64> = arrays.iter_mut().map(|bytes| bytes.as_mut_ptr() as u64).collect();
        let called =
            self.function.call(&self.arguments, |position, _| addresses[position], TIME_LIMIT, || Ok(()));
        if called.is_err() {
            // A checker that hangs is still reading them.
            std::mem::forget(arrays);
        }
        called.map(|(verdict, _)| verdict)
    }
}
