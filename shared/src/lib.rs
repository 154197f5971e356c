//! What every part of tunefleet agrees on: problems, spaces, trials, wisdom and wire types.
//!
//! This crate reads and writes files, but has no async code, SQL, HTTP or GPU.
// Without problem files, the helpers that only their reader uses stay unused.
#![cfg_attr(not(feature = "problem-files"), allow(dead_code, unused_imports))]

pub mod annotations;
pub mod capture;
pub mod counters;
mod data_file;
pub mod device;
mod digest;
pub mod duration;
mod error;
mod estimate;
pub mod expr;
pub mod files;
pub mod metric;
pub mod npy;
pub mod problem;
#[cfg(feature = "problem-files")]
pub mod problem_file;
pub mod profile;
pub mod recording;
pub mod selector;
pub mod sources;
pub mod space;
mod text;
pub mod trial;
mod value;
pub mod wire;
pub mod wisdom;

pub use digest::{Digest, Digester};
pub use error::{FileError, Invalid, unknown};
pub use estimate::Estimate;
pub use text::{counted, has_raw_bytes, lossless_text, original_bytes, read_file as read_text};
pub use value::Value;

/// A field that was added to a stored type is left out while it has its default, so that what
/// was stored without it keeps its digest.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
