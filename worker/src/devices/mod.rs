//! This machine's devices. The compile pool builds for each, and an executor process runs on it.

mod assembly;
mod disturbance;
mod estimate;
mod list;
mod local;
mod machine;
mod reference;

pub use self::estimate::{Estimate, estimate};
pub use self::list::DeviceList;
pub use self::local::{Inspection, LocalDevice};
pub use self::machine::Machine;
