//! Uploads and downloads.

use axum::body::Body;
use axum::extract::{Path, State};
use futures_util::TryStreamExt;
use tunefleet_shared::Digest;

use super::App;
use crate::error::{Error, Result};

pub(super) async fn exists(State(coordinator): App, Path(digest): Path<Digest>) -> Result<()> {
    coordinator.blobs.size(digest).await.map(drop)
}

pub(super) async fn download(State(coordinator): App, Path(digest): Path<Digest>) -> Result<Body> {
    Ok(Body::from_stream(coordinator.blobs.stream(digest).await?))
}

pub(super) async fn upload(State(coordinator): App, Path(digest): Path<Digest>, body: Body) -> Result<()> {
    let chunks =
        body.into_data_stream().map_err(|error| Error::invalid(format!("the upload broke off: {error}")));
    coordinator.blobs.write(digest, chunks).await
}
