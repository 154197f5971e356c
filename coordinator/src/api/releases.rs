//! Downloading and managing releases. In a path, `{release}` is a number, a tag or `latest`.

use axum::extract::{Path, Query, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use tunefleet_shared::Digest;
use tunefleet_shared::wire::{Cleanup, Import, Manifest, ReleaseSummary, Retention, Rollback};

use super::{App, By, InChannel};
use crate::error::{Error, Result};

/// Answers with an ETag. The body is made only if the caller does not have that version already.
async fn tagged<B: IntoResponse>(
    asked: &HeaderMap,
    digest: Digest,
    body: impl Future<Output = Result<B>>,
) -> Result<Response> {
    let headers = [(ETAG, format!("\"{digest}\"")), (CACHE_CONTROL, "no-cache".into())];
    let known = asked
        .get(IF_NONE_MATCH)
        .and_then(|tags| tags.to_str().ok())
        .is_some_and(|tags| tags.contains(&headers[0].1));
    Ok(if known {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, body.await?).into_response()
    })
}

/// All releases, newest first
#[utoipa::path(get, path = "/releases", params(InChannel), responses((status = OK, body = Vec<ReleaseSummary>)))]
pub(super) async fn history(
    State(coordinator): App,
    Query(InChannel { channel }): Query<InChannel>,
) -> Result<Json<Vec<ReleaseSummary>>> {
    coordinator.history(&channel).await.map(Json)
}

/// The manifest of a release, by its number, a tag or `latest`
#[utoipa::path(
    get,
    path = "/releases/{release}",
    params(("release" = String, Path), InChannel),
    responses((status = OK, body = Manifest), (status = NOT_MODIFIED)),
)]
pub(super) async fn manifest(
    State(coordinator): App,
    Query(InChannel { channel }): Query<InChannel>,
    Path(release): Path<String>,
    asked: HeaderMap,
) -> Result<Response> {
    let manifest = coordinator.manifest(&channel, &release.parse()?).await?;
    tagged(&asked, Digest::of(&manifest), async { Ok(Json(&manifest)) }).await
}

/// One wisdom file or selector
#[utoipa::path(
    get,
    path = "/releases/{release}/files/{name}",
    params(("release" = String, Path), ("name" = String, Path), InChannel),
    responses((status = OK, body = String), (status = NOT_MODIFIED)),
)]
pub(super) async fn file(
    State(coordinator): App,
    Query(InChannel { channel }): Query<InChannel>,
    Path((release, name)): Path<(String, String)>,
    asked: HeaderMap,
) -> Result<Response> {
    let digest = coordinator
        .manifest(&channel, &release.parse()?)
        .await?
        .digest_of(&name)
        .ok_or(Error::NotFound(name))?;
    tagged(&asked, digest, coordinator.released_wisdom(digest)).await
}

/// All files of a release
#[utoipa::path(
    get,
    path = "/releases/{release}/wisdom.tar.gz",
    params(("release" = String, Path), InChannel),
    responses((status = OK, content_type = "application/gzip"), (status = NOT_MODIFIED)),
)]
pub(super) async fn archive(
    State(coordinator): App,
    Query(InChannel { channel }): Query<InChannel>,
    Path(release): Path<String>,
    asked: HeaderMap,
) -> Result<Response> {
    let manifest = coordinator.manifest(&channel, &release.parse()?).await?;
    tagged(&asked, Digest::of(&manifest), async {
        Ok(([(CONTENT_TYPE, "application/gzip")], coordinator.archive(&manifest).await?))
    })
    .await
}

/// Releases an earlier release's files again, and holds back what follows
#[utoipa::path(post, path = "/rollback", params(InChannel), request_body = Rollback, responses((status = OK, body = Manifest)))]
pub(super) async fn rollback(
    State(coordinator): App,
    Extension(caller): By,
    Query(InChannel { channel }): Query<InChannel>,
    Json(rollback): Json<Rollback>,
) -> Result<Json<Manifest>> {
    coordinator.rollback(&caller, &channel, rollback.to).await.map(Json)
}

/// Ends a rollback's hold
#[utoipa::path(delete, path = "/hold", params(InChannel), responses((status = OK)))]
pub(super) async fn end_hold(
    State(coordinator): App,
    Extension(caller): By,
    Query(InChannel { channel }): Query<InChannel>,
) -> Result<()> {
    coordinator.end_hold(&caller, &channel).await
}

/// Merges wisdom files from elsewhere into the next release
#[utoipa::path(post, path = "/imports", params(InChannel), request_body = Import, responses((status = OK)))]
pub(super) async fn import(
    State(coordinator): App,
    Extension(caller): By,
    Query(InChannel { channel }): Query<InChannel>,
    Json(import): Json<Import>,
) -> Result<Json<()>> {
    coordinator.import(&caller, &channel, &import).await.map(Json)
}

/// Removes old releases and unused data
#[utoipa::path(post, path = "/cleanup", request_body = Retention, responses((status = OK, body = Cleanup)))]
pub(super) async fn clean_up(
    State(coordinator): App,
    Extension(caller): By,
    Json(rule): Json<Retention>,
) -> Result<Json<Cleanup>> {
    coordinator.clean_up(&caller, &rule).await.map(Json)
}
