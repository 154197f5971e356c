//! The two errors of this crate: a bad value, and a bad file.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// Something a user wrote cannot be used, with the reason.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl Invalid {
    /// Says where the fault is.
    pub fn within(self, place: impl Display) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}

/// Returns an [`Invalid`] with a formatted reason.
#[macro_export]
macro_rules! invalid {
    ($($reason:tt)*) => {
        return Err($crate::Invalid(format!($($reason)*)))
    };
}

/// A file cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FileError {
    pub path: PathBuf,
    pub cause: String,
}

impl FileError {
    pub fn new(path: &Path, cause: impl Display) -> Self {
        Self { path: path.to_owned(), cause: cause.to_string() }
    }
}

impl From<std::io::Error> for Invalid {
    fn from(error: std::io::Error) -> Self {
        Self(error.to_string())
    }
}
