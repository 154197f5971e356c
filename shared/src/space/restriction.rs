//! One restriction of a space, ready to be tested.

use std::sync::{Arc, OnceLock};

use crate::expr::Bound;
use crate::{Invalid, Value};

#[derive(Clone)]
pub(super) struct Restriction {
    pub test: Bound,
    /// Positions of the parameters that `test` reads.
    pub reads: Vec<usize>,
    /// Whether it holds where it cannot be computed. That is only for counting such configurations.
    pub is_lenient: bool,
    /// Why it could not be computed, the first time that it could not. Its copies share this.
    pub first_error: Arc<OnceLock<Invalid>>,
}

impl Restriction {
    pub(super) fn new(test: Bound, reads: Vec<usize>) -> Self {
        Self { test, reads, is_lenient: false, first_error: Arc::default() }
    }

    #[inline]
    pub(super) fn holds(&self, values: &[Value]) -> bool {
        self.test.holds(values).unwrap_or_else(|error| {
            self.first_error.get_or_init(|| error);
            self.is_lenient
        })
    }
}
