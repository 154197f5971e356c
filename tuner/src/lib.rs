//! The library under every front end: it reads problems, tunes them here or submits them to a fleet,
//! follows the job, delivers the wisdom and writes the results.
//!
//! It takes plain options, reports through [`Event`]s, and prints nothing. Its async functions need Tokio's
//! multi-threaded runtime. `examples/in_memory.rs` is a whole program.

pub mod check;
pub mod connection;
mod devices;
pub mod doctor;
mod embedded;
mod error;
mod event;
pub mod inputs;
pub mod job;
pub mod kernel;
mod outputs;
pub mod results;
pub mod run;
pub mod serve;
pub mod slurm;
pub mod starter;
mod state;
pub mod tune;
pub mod verify;
pub mod wisdom;
pub mod work;

pub use tokio_util::sync::CancellationToken;
use tunefleet_worker::Machine;
pub use tunefleet_worker::{CHILD_COMMAND, ChildProgram, PassedVariables, run_child};

pub use crate::error::{Error, Result};
pub use crate::event::Event;
use crate::event::Events;

/// The entry to all that the library does.
#[derive(Clone)]
pub struct Tuner {
    child_program: ChildProgram,
    machine: Machine,
    events: Events,
}

impl Tuner {
    /// Compilers and kernels run in processes of `child_program`. `on_event` may be called from any thread.
    pub fn new(child_program: ChildProgram, on_event: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self {
            machine: Machine::new(child_program.clone(), None),
            child_program,
            events: Events::new(on_event),
        }
    }
}
