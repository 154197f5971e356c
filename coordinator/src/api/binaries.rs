//! The compile cache that workers share. The coordinator does not look inside its entries.

use axum::body::Bytes;
use axum::extract::{Path, State};
use tunefleet_shared::Digest;

use super::App;
use crate::error::{Error, Result};
use crate::store::paths;

/// What some worker compiled under this key
#[utoipa::path(
    get,
    path = "/binaries/{key}",
    params(("key" = Digest, Path)),
    responses((status = OK, content_type = "application/octet-stream"), (status = NOT_FOUND)),
)]
pub(super) async fn fetch(State(coordinator): App, Path(key): Path<Digest>) -> Result<Bytes> {
    coordinator
        .store
        .fetch(&paths::binary(key))
        .await?
        .ok_or_else(|| Error::NotFound(format!("the binary {key}")))
}

/// Offers other workers what was compiled under this key
#[utoipa::path(
    put,
    path = "/binaries/{key}",
    params(("key" = Digest, Path)),
    request_body(content_type = "application/octet-stream"),
    responses((status = OK)),
)]
pub(super) async fn share(State(coordinator): App, Path(key): Path<Digest>, entry: Bytes) -> Result<()> {
    coordinator.keep_binary(key, entry).await
}
