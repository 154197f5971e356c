//! Why a request was not carried out.

use tunefleet_shared::Invalid;
use tunefleet_shared::wire::{Channel, PROTOCOL, Role};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0} was not found")]
    NotFound(String),
    #[error("the token is missing, unknown, expired or revoked; set TUNEFLEET_TOKEN")]
    Unauthorized,
    #[error("{0}")]
    Forbidden(String),
    #[error(
        "this program speaks protocol {0} and the coordinator {PROTOCOL}; install the same release of tunefleet on both"
    )]
    Protocol(String),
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
    pub(crate) fn wrong_role(needed: Role, held: Role) -> Self {
        Self::Forbidden(format!("this needs a token with the role `{needed}`, and this one has `{held}`"))
    }

    /// Something that a channel does not have.
    pub(crate) fn not_in(channel: &Channel, what: impl std::fmt::Display) -> Self {
        Self::NotFound(if channel.is_default() {
            what.to_string()
        } else {
            format!("{what} of the channel `{channel}`")
        })
    }

    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self::Invalid(Invalid(reason.into()))
    }
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    if name.is_empty() || name.len() > 256 || name.contains(char::is_control) {
        return Err(Error::invalid(format!("{what} must be one line of 1 to 256 bytes")));
    }
    Ok(())
}
