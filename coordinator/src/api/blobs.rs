//! Uploads and downloads.

use axum::body::Body;
use axum::extract::{Path, State};
use futures_util::TryStreamExt;
use tunefleet_shared::Digest;

use super::App;
use crate::error::{Error, Result};

/// Whether a problem or data file is stored
#[utoipa::path(head, path = "/blobs/{digest}", params(("digest" = Digest, Path)), responses((status = OK)))]
pub(super) async fn exists(State(coordinator): App, Path(digest): Path<Digest>) -> Result<()> {
    // The claim comes first, so that no clean-up can remove the file between this answer and the submission.
    coordinator.claim_upload(digest, 1).await?;
    let found = coordinator.store.require_intact(digest).await;
    if found.is_err() {
        coordinator.claim_upload(digest, -1).await?;
    }
    found
}

/// A problem or data file
#[utoipa::path(
    get,
    path = "/blobs/{digest}",
    params(("digest" = Digest, Path)),
    responses((status = OK, content_type = "application/octet-stream")),
)]
pub(super) async fn download(State(coordinator): App, Path(digest): Path<Digest>) -> Result<Body> {
    Ok(Body::from_stream(coordinator.store.stream(digest).await?))
}

/// Stores a problem or data file under its SHA-256
#[utoipa::path(
    put,
    path = "/blobs/{digest}",
    params(("digest" = Digest, Path)),
    request_body(content_type = "application/octet-stream"),
    responses((status = OK)),
)]
pub(super) async fn upload(State(coordinator): App, Path(digest): Path<Digest>, body: Body) -> Result<()> {
    let chunks =
        body.into_data_stream().map_err(|error| Error::invalid(format!("the upload broke off: {error}")));
    coordinator.claim_upload(digest, 1).await?;
    coordinator.store.write(digest, chunks).await
}
