//! Schedules.

use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use tunefleet_shared::wire::{RunRequest, Schedule, ScheduleRun, ScheduleStatus};

use super::{App, By, InChannel, channel_from_query};
use crate::error::Result;

/// A channel's schedules
#[utoipa::path(get, path = "/schedules", operation_id = "schedules", params(InChannel), responses((status = OK, body = Vec<ScheduleStatus>)))]
pub(super) async fn list(
    State(coordinator): App,
    Query(InChannel { channel }): Query<InChannel>,
) -> Result<Json<Vec<ScheduleStatus>>> {
    coordinator.schedules(&channel).await.map(Json)
}

/// Adds a schedule, or replaces the one of that name
#[utoipa::path(post, path = "/schedules", params(InChannel), request_body = Schedule, responses((status = OK)))]
pub(super) async fn add(
    State(coordinator): App,
    Extension(caller): By,
    Query(InChannel { channel }): Query<InChannel>,
    Json(mut schedule): Json<Schedule>,
) -> Result<Json<()>> {
    channel_from_query(&mut schedule.submission, channel)?;
    coordinator.add_schedule(&caller, &schedule).await.map(Json)
}

/// Removes a schedule
#[utoipa::path(delete, path = "/schedules/{name}", params(("name" = String, Path), InChannel), responses((status = OK)))]
pub(super) async fn remove(
    State(coordinator): App,
    Extension(caller): By,
    Query(InChannel { channel }): Query<InChannel>,
    Path(name): Path<String>,
) -> Result<()> {
    coordinator.remove_schedule(&caller, &channel, &name).await
}

/// Pauses a schedule with `true`, and resumes it with `false`
#[utoipa::path(
    post,
    path = "/schedules/{name}/paused",
    params(("name" = String, Path), InChannel),
    request_body(content = bool, content_type = "application/json"),
    responses((status = OK)),
)]
pub(super) async fn pause(
    State(coordinator): App,
    Extension(caller): By,
    Query(InChannel { channel }): Query<InChannel>,
    Path(name): Path<String>,
    Json(paused): Json<bool>,
) -> Result<Json<()>> {
    coordinator.pause_schedule(&caller, &channel, &name, paused).await.map(Json)
}

/// Tunes a schedule's stale studies now, or only lists them
#[utoipa::path(
    post,
    path = "/schedules/{name}/runs",
    params(("name" = String, Path), InChannel),
    request_body = RunRequest,
    responses((status = OK, body = ScheduleRun)),
)]
pub(super) async fn run(
    State(coordinator): App,
    Extension(caller): By,
    Query(InChannel { channel }): Query<InChannel>,
    Path(name): Path<String>,
    Json(request): Json<RunRequest>,
) -> Result<Json<ScheduleRun>> {
    coordinator.run_schedule(&caller, &channel, &name, request).await.map(Json)
}
