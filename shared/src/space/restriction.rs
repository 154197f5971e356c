//! One restriction of a space, ready to be tested.

use std::sync::{Arc, OnceLock};

use super::Parameter;
use crate::expr::Bound;
use crate::{Invalid, Value};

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
