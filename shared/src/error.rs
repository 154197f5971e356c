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

/// Says that there is no such thing, and which of the known ones may be meant.
pub fn unknown(what: &str, name: &str, known: impl IntoIterator<Item = impl ToString>) -> Invalid {
    let known: Vec<String> = known.into_iter().map(|own| own.to_string()).collect();
    let name = &name[..name.floor_char_boundary(200)];
    let likeness =
        |own: &&String| (1e3 * strsim::jaro_winkler(&own.to_lowercase(), &name.to_lowercase())) as u32;
    let hint = match known.iter().max_by_key(likeness) {
        Some(closest) if likeness(&closest) >= 800 => format!("; did you mean `{closest}`?"),
        Some(_) => format!("; there are {}", known[..known.len().min(40)].join(", ")),
        None => String::new(),
    };
    Invalid(format!("unknown {what} `{name}`{hint}"))
}
