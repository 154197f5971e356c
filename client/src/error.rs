//! What can go wrong with a request, and trying again.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

use tunefleet_shared::Digest;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{0}")]
    Setup(String),
    #[error("cannot reach the coordinator")]
    Unreachable(#[from] reqwest::Error),
    #[error("{message}")]
    Refused { status: u16, message: String },
    #[error("the download of {0} has stalled")]
    Stalled(Digest),
    #[error("the store's blobs/{0} arrived damaged; submit its problem again")]
    Damaged(Digest),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
}

impl ClientError {
    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_) | Self::Stalled(_) | Self::Refused { status: 408 | 429 | 500.., .. }
        )
    }

    /// Whether the request itself, or its token, is at fault.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Refused { .. }) && !self.is_transient()
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { status: 404, .. })
    }
}

/// Repeats a request until a coordinator answers it.
pub async fn persist<T, F>(mut request: impl FnMut() -> F) -> Result<T, ClientError>
where
    F: Future<Output = Result<T, ClientError>>,
{
    let mut pause = FIRST_RETRY;
    loop {
        match request().await {
            Err(error) if error.is_transient() => {
                if pause == FIRST_RETRY {
                    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
                    tracing::warn!(cause, "{error}; trying again");
                }
                tokio::time::sleep(pause.mul_f64(rand::random_range(0.5..1.0))).await;
                pause = LAST_RETRY.min(2 * pause);
            }
            answer => return answer,
        }
    }
}
