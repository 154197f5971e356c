//! Compiles and launches CUDA kernels the way Kernel Launcher does.
//!
//! NVRTC and the driver are loaded at run time, so programs start without either.

mod compile;
#[allow(unsafe_code)]
pub mod driver;
mod headers;
pub mod interface;
#[allow(unsafe_code)]
mod nvrtc;
mod stand_ins;
mod toolkit;

pub use compile::{Compiler, IMPLIED_FLAGS, Target, is_relocatable};
pub use stand_ins::prelude;
pub use toolkit::Toolkit;

/// The driver or NVRTC is missing or unusable.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(String);
