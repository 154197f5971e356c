//! The library's error, which says whether the user can mend it by changing the request.

use tunefleet_client::ClientError;

pub type Result<T> = std::result::Result<T, Error>;

/// Format it with `{:#}` after converting it to an [`anyhow::Error`] to see its causes.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An option, a file or a token is at fault.
    #[error(transparent)]
    BadInput(anyhow::Error),
    /// Something went wrong while a valid request was carried out.
    #[error(transparent)]
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Error {
    /// A request that the coordinator has refused is bad input.
    fn from(error: anyhow::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(classified) => classified,
            Err(error) if error.downcast_ref().is_some_and(ClientError::is_refusal) => Self::BadInput(error),
            Err(error) => Self::Failed(error),
        }
    }
}

impl From<ClientError> for Error {
    fn from(error: ClientError) -> Self {
        anyhow::Error::from(error).into()
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.into())
    }
}

pub(crate) trait OrBadInput<T> {
    fn or_bad_input(self) -> Result<T>;
}

impl<T, E: Into<anyhow::Error>> OrBadInput<T> for std::result::Result<T, E> {
    fn or_bad_input(self) -> Result<T> {
        self.map_err(|error| Error::BadInput(error.into()))
    }
}
