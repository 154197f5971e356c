//! What every part of tunefleet agrees on: problems, spaces, trials, wisdom and wire types.
//!
//! This crate reads and writes files, but has no async code, SQL, HTTP or GPU.

pub mod capture;
pub mod device;
mod digest;
mod error;
pub mod expr;
pub mod problem;
pub mod recording;
pub mod space;
mod text;
pub mod trial;
mod value;
pub mod wire;
pub mod wisdom;

pub use digest::{Digest, Digester};
pub use error::{FileError, Invalid};
pub use text::read_file as read_text;
pub use value::Value;
