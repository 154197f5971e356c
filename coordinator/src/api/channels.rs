//! Channels, the targeted changes to them, and the log of all changes.

use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use serde::Deserialize;
use tunefleet_shared::wire::{Channel, ChannelStatus, LogEntry, Promotion, Released, Tag, Undo};

use super::{App, By, InChannel};
use crate::db;
use crate::error::Result;

/// All channels
#[utoipa::path(get, path = "/channels", operation_id = "channels", responses((status = OK, body = Vec<ChannelStatus>)))]
pub(super) async fn list(State(coordinator): App) -> Result<Json<Vec<ChannelStatus>>> {
    db::channels::all(&mut *coordinator.db.connection().await?).await.map(Json)
}

/// Releases another channel's records, or a job's winners, in this channel
#[utoipa::path(
    post,
    path = "/promotions",
    params(InChannel),
    request_body = Promotion,
    responses((status = OK, body = Released)),
)]
pub(super) async fn promote(
    State(coordinator): App,
    Extension(caller): By,
    Query(InChannel { channel }): Query<InChannel>,
    Json(promotion): Json<Promotion>,
) -> Result<Json<Released>> {
    coordinator.promote(&caller, &channel, &promotion).await.map(Json)
}

/// Rolls back one job or key, or removes records
#[utoipa::path(post, path = "/undo", params(InChannel), request_body = Undo, responses((status = OK, body = Released)))]
pub(super) async fn undo(
    State(coordinator): App,
    Extension(caller): By,
    Query(InChannel { channel }): Query<InChannel>,
    Json(undo): Json<Undo>,
) -> Result<Json<Released>> {
    coordinator.undo(&caller, &channel, &undo).await.map(Json)
}

/// Tags a release, and gives its number
#[utoipa::path(post, path = "/tags", params(InChannel), request_body = Tag, responses((status = OK, body = i64)))]
pub(super) async fn tag(
    State(coordinator): App,
    Extension(caller): By,
    Query(InChannel { channel }): Query<InChannel>,
    Json(tag): Json<Tag>,
) -> Result<Json<i64>> {
    coordinator.add_tag(&caller, &channel, &tag).await.map(Json)
}

/// Removes a tag
#[utoipa::path(delete, path = "/tags/{name}", params(("name" = String, Path), InChannel), responses((status = OK)))]
pub(super) async fn remove_tag(
    State(coordinator): App,
    Extension(caller): By,
    Path(name): Path<String>,
    Query(InChannel { channel }): Query<InChannel>,
) -> Result<()> {
    coordinator.remove_tag(&caller, &channel, &name).await
}

#[derive(Deserialize)]
pub(super) struct Newest {
    up_to: Option<i64>,
    channel: Option<Channel>,
}

/// The newest 100 changes, of one channel or of all
#[utoipa::path(
    get,
    path = "/log",
    params(("up_to" = Option<i64>, Query), ("channel" = Option<String>, Query)),
    responses((status = OK, body = Vec<LogEntry>)),
)]
pub(super) async fn log(
    State(coordinator): App,
    Query(Newest { up_to, channel }): Query<Newest>,
) -> Result<Json<Vec<LogEntry>>> {
    let mut db = coordinator.db.connection().await?;
    db::log::list(&mut db, channel.as_ref(), up_to.unwrap_or(i64::MAX), 100).await.map(Json)
}
