//! Why a request was not carried out.

use tunefleet_shared::Invalid;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0} was not found")]
    NotFound(String),
    #[error("the token is missing or unknown; set TUNEFLEET_TOKEN")]
    Unauthorized,
    #[error("{0}")]
    TooLarge(String),
    #[error("the database failed: {0}")]
    Database(#[from] sqlx::Error),
    #[error("the object store failed: {0}")]
    Store(#[from] object_store::Error),
    #[error("stored data cannot be read: {0}")]
    Corrupt(#[from] serde_json::Error),
    #[error("internal error: {0}")]
    Task(#[from] tokio::task::JoinError),
}

impl Error {
    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self::Invalid(Invalid(reason.into()))
    }
}
