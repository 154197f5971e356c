//! Asks a coordinator for shards, and compiles, verifies and times their configurations.
//!
//! Each module uses only those that come before it here:
//!
//! - `task`, `worker_device` and `eviction`: a problem on this machine, what a slot drives, and folders of limited size.
//! - `backends`: all that is particular to one kind of device.
//! - `process`: the child processes in which compilers and kernels run.
//! - `build`: the compile pool and its cache.
//! - `devices`: this machine's devices, each put together from the three above.
//! - `agent`: the slots, which lease shards and report trials.

mod agent;
mod backends;
mod build;
mod devices;
mod eviction;
#[cfg(test)]
mod layers;
mod process;
mod task;
mod worker_device;

pub use tunefleet_measure::Fault;

pub use crate::agent::{Activity, ExitPolicy, Ledger, Worker};
pub use crate::backends::{
    ReplayDevice, class_of_architecture, compiles_without_device, host_name, typical_class,
};
pub use crate::build::{CompilePool, Listing, Usage};
pub use crate::devices::{DeviceList, Estimate, Inspection, LocalDevice, Machine, estimate};
pub use crate::process::{CHILD_COMMAND, ChildProgram, PassedVariables, run_child};
pub use crate::task::Task;
pub use crate::worker_device::WorkerDevice;
