//! What rounds that were cut short have seen, so that no failure is lost with them.

use serde::{Deserialize, Serialize};
use tunefleet_shared::trial::Failure;

use crate::Fault;

/// Why the rounds cannot go on: a candidate has left the device unusable, or the machine is at fault.
#[derive(Debug, Serialize, Deserialize)]
pub struct Abort {
    /// The position in its group of the candidate whose turn it was.
    pub candidate: usize,
    pub fault: Fault,
    /// Present if the cause may be that the candidate was launched on its own output.
    pub repetition: Option<Repetition>,
    /// The candidates that had failed before, by their positions.
    pub earlier_failures: Vec<(usize, Failure)>,
}

/// A point at which a correct kernel can break if it cannot run on its own output.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Repetition {
    /// The launch at this position in its first burst.
    Burst(usize),
    /// The long run of launches over which energy is read.
    Energy,
    /// The check after its bursts, which finds that something was written far outside the arrays.
    Aftermath,
}

/// Is told of the rounds as they go, and outlasts their process.
pub trait Witness {
    /// The candidate at this position is about to run.
    fn turn(&self, candidate: usize);

    fn failure(&self, candidate: usize, failure: &Failure);
}
