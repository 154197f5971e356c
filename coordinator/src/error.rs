//! Why a request was not carried out.

use std::error::Error as _;

use tunefleet_shared::Invalid;
use tunefleet_shared::wire::{Channel, PROTOCOL, Role};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone)]
pub(crate) struct StorageFailure(pub String);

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
    #[error("the object store failed: {}", one_line(.0))]
    Store(object_store::Error),
    #[error("stored data cannot be read: {0}")]
    Corrupt(#[from] serde_json::Error),
    #[error("internal error: {0}")]
    Task(#[from] tokio::task::JoinError),
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        Self::Store(error)
    }
}

/// A store answers with a document of XML. Its code and message are kept, and the innermost cause is added.
fn one_line(error: &object_store::Error) -> String {
    let text = error.to_string();
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let mut parts =
        vec![text.split('<').next().unwrap_or_default().trim_end_matches([':', ' ', '\n']).to_owned()];
    parts.extend(["Code", "Message"].into_iter().filter_map(element).map(str::to_owned));
    let innermost = std::iter::successors(error.source(), |&cause| cause.source()).last();
    parts.extend(innermost.map(ToString::to_string).filter(|cause| !text.contains(cause)));
    parts.join(": ").split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Error {
    /// What went wrong, if the database or the store has failed or holds something unreadable.
    pub(crate) fn storage_failure(&self) -> Option<StorageFailure> {
        match self {
            // The database is only busy.
            Self::Database(sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed) => None,
            Self::Database(_) | Self::Store(_) | Self::Corrupt(_) => Some(StorageFailure(self.to_string())),
            _ => None,
        }
    }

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
