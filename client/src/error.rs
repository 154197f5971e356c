//! What can go wrong with a request.

use std::path::PathBuf;

use tunefleet_shared::Digest;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("`{0}` is not a server address such as http://host:8470")]
    Address(String),
    #[error("cannot reach the coordinator")]
    Unreachable(#[from] reqwest::Error),
    #[error("{message}")]
    Refused { status: u16, message: String },
    #[error("the download of {0} arrived damaged")]
    Damaged(Digest),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
}

impl ClientError {
    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Refused { status: 408 | 429 | 500.., .. })
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { status: 404, .. })
    }
}
