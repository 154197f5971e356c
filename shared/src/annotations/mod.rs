//! Reads the directives with which other tools' users mark what is to be tuned in a source.

pub(crate) mod c_syntax;
pub mod kernel_launcher;
pub(crate) mod kernel_tuner;
