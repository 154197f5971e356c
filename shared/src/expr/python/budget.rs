//! Bounds the time and memory that reading one file can take.

use std::cell::Cell;
use std::rc::Rc;

use crate::{Invalid, invalid};

/// A step makes one value or operator. This many take about a second and 200 MB, and a hundred times fewer
/// are enough for the largest files that are known.
const STEPS_PER_FILE: usize = 5_000_000;
/// A file is read once for each of its problem sizes.
const STEPS_PER_SIZE: usize = 20_000;

/// The steps that are left for a file. Its copies share them.
#[derive(Clone)]
pub(crate) struct Budget {
    limit: usize,
    spent: Rc<Cell<usize>>,
}

impl Budget {
    pub(crate) fn for_sizes(sizes: usize) -> Self {
        Self { limit: STEPS_PER_FILE + sizes * STEPS_PER_SIZE, spent: Rc::default() }
    }

    pub(crate) fn spend(&self, steps: usize) -> Result<(), Invalid> {
        self.spent.set(self.spent.get().saturating_add(steps));
        if self.spent.get() > self.limit {
            invalid!(
                "the file's lists and expressions together take more than the limit of {} steps to unroll",
                self.limit
            );
        }
        Ok(())
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::for_sizes(1)
    }
}
