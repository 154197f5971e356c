//! Launches CUDA kernels on [`cudarc`] streams, with the configuration that was tuned for the device
//! and the problem size. It reads and writes the files of Kernel Launcher.
//!
//! Declare a kernel with a [`KernelBuilder`], and launch it as a [`WisdomKernel`]. [`Settings`] say where
//! wisdom comes from.
//!
//! ```no_run
//! use tunefleet_launcher::cudarc::driver::CudaContext;
//! use tunefleet_launcher::{KernelBuilder, Source, WisdomKernel, arg};
//!
//! let mut builder = KernelBuilder::new("vector_add", Source::file("vector_add.cu"));
//! let threads = builder.tune("block_size", [32, 64, 128, 256, 512, 1024]);
//! let tile = builder.tune_define("TILE", [1, 2, 4, 8]);
//! builder.problem_size(arg(0)).block_size(&threads).grid_divisors(&threads * &tile);
//! let kernel = WisdomKernel::new(builder)?;
//!
//! let stream = CudaContext::new(0)?.default_stream();
//! let (a, b) = (stream.clone_htod(&[1.0f32; 1000])?, stream.clone_htod(&[2.0f32; 1000])?);
//! let mut sum = stream.alloc_zeros::<f32>(1000)?;
//! // SAFETY: the kernel touches 1,000 elements of each array.
//! unsafe { kernel.launch(&stream, (1000, &mut sum, &a, &b)) }?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![warn(missing_docs)]

#[allow(unsafe_code)]
mod args;
mod blueprint;
mod builder;
mod cache;
mod config;
#[allow(unsafe_code)]
mod device;
mod expr;
#[cfg(feature = "follow")]
mod follow;
mod formula;
#[allow(unsafe_code)]
mod kernel;
mod logging;
mod online;
mod pending;
mod pragmas;
#[cfg(feature = "problem-files")]
mod problem_file;
mod settings;
mod signature;
#[cfg(test)]
mod tests;
mod wisdom;

pub use cudarc;
/// A property of the device, for [`device_attribute`].
pub use tunefleet_shared::device::Attribute;

pub use self::args::{Arg, DeviceType, KernelArgs};
pub use self::builder::{KernelBuilder, Source};
pub use self::config::{Choice, Config, Match, Value};
pub use self::expr::{Axes, Expr, arg, device_attribute, problem_size, select};
#[cfg(feature = "follow")]
pub use self::follow::Coordinator;
pub use self::kernel::WisdomKernel;
pub use self::online::Budget;
pub use self::settings::{Query, Settings};

/// Why a kernel was not made, compiled or launched.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A declaration, a configuration or a setting cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// The arguments do not fit the kernel.
    #[error("{0}")]
    Arguments(String),
    /// The kernel does not compile or load. The text has the compiler's log.
    #[error("{0}")]
    Compile(String),
    /// NVRTC or the driver is missing.
    #[error("{0}")]
    Unavailable(String),
    /// A call to the driver failed.
    #[error(transparent)]
    Driver(#[from] cudarc::driver::DriverError),
}

impl Error {
    fn invalid(reason: impl ToString) -> Self {
        Self::Invalid(reason.to_string())
    }
}

type Result<T> = std::result::Result<T, Error>;

/// The locks guard caches, which a panic in an application's closure leaves whole.
fn unpoisoned<T>(lock: std::sync::LockResult<T>) -> T {
    lock.unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// The manual's example compiles too.
#[cfg(doctest)]
#[doc = include_str!("../../docs/launcher.md")]
struct Manual;
