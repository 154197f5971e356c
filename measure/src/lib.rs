//! How configurations are checked and timed, and which of them wins.
//!
//! This crate has no GPU code. It drives the traits in [`device`], which the worker's back ends,
//! the launcher's online tuning and the [`fake`] device implement. Its terms are:
//!
//! - A *candidate* is a configuration that has been compiled.
//! - A *sample* is the time of one launch of a candidate, or of one pass through its pipeline.
//! - In a *round*, each candidate that is still open gets one more sample.
//! - A *burst* is a short run of launches that takes the place of one launch for a short kernel.
//! - A *train* is a part of a burst: several launches in a row that are timed as one.
//! - *Screening* measures each candidate alone. The *finals* measure the best few, interleaved.

pub mod blame;
mod burst;
mod candidate;
mod causes;
mod checking;
mod cold_start;
pub mod device;
mod experience;
pub mod fake;
mod fault;
pub mod finalists;
pub mod guards;
mod loaded_problem;
pub mod recovery;
mod rounds;
mod sampling;
mod socket_checker;
mod testimony;
#[cfg(test)]
mod tests;
pub mod winner;

pub use crate::candidate::{Candidate, Step};
pub use crate::causes::Causes;
pub use crate::checking::Verifier;
pub use crate::experience::Experience;
pub use crate::fault::Fault;
pub use crate::loaded_problem::LoadedProblem;
pub use crate::rounds::{Bench, Entrant, Rounds, Rules};
pub use crate::sampling::{MIN_FINAL_ROUNDS, Sampling};
pub use crate::testimony::{Abort, Witness};
