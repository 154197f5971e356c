//! What measuring one candidate has shown about its problem, for those that follow.

use std::cell::Cell;

use crate::cold_start::ColdStart;

#[derive(Default)]
pub struct Experience {
    /// The joules that it takes to ready the arrays for a launch, without and with a flush of the cache.
    pub(crate) set_up_energy: Cell<Option<f64>>,
    pub(crate) set_up_energy_with_flush: Cell<Option<f64>>,
    pub(crate) cold_start: ColdStart,
}
