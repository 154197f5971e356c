//! Schedules.

use axum::Json;
use axum::extract::{Path, State};
use tunefleet_shared::wire::{RunRequest, Schedule, ScheduleRun, ScheduleStatus};

use super::App;
use crate::db::schedules;
use crate::error::{Result, check_name};

/// All schedules
#[utoipa::path(get, path = "/schedules", operation_id = "schedules", responses((status = OK, body = Vec<ScheduleStatus>)))]
pub(super) async fn list(State(coordinator): App) -> Result<Json<Vec<ScheduleStatus>>> {
    coordinator.schedules().await.map(Json)
}

/// Adds a schedule, or replaces the one of that name
#[utoipa::path(post, path = "/schedules", request_body = Schedule, responses((status = OK)))]
pub(super) async fn add(State(coordinator): App, Json(schedule): Json<Schedule>) -> Result<Json<()>> {
    coordinator.add_schedule(&schedule).await.map(Json)
}

/// Removes a schedule
#[utoipa::path(delete, path = "/schedules/{name}", params(("name" = String, Path)), responses((status = OK)))]
pub(super) async fn remove(State(coordinator): App, Path(name): Path<String>) -> Result<()> {
    check_name("a schedule's name", &name)?;
    schedules::remove(&mut *coordinator.db.connection().await?, &name).await
}

/// Pauses a schedule with `true`, and resumes it with `false`
#[utoipa::path(
    post,
    path = "/schedules/{name}/paused",
    params(("name" = String, Path)),
    request_body(content = bool, content_type = "application/json"),
    responses((status = OK)),
)]
pub(super) async fn pause(
    State(coordinator): App,
    Path(name): Path<String>,
    Json(paused): Json<bool>,
) -> Result<Json<()>> {
    check_name("a schedule's name", &name)?;
    schedules::set_paused(&mut *coordinator.db.connection().await?, &name, paused).await.map(Json)
}

/// Tunes a schedule's stale studies now, or only lists them
#[utoipa::path(
    post,
    path = "/schedules/{name}/runs",
    params(("name" = String, Path)),
    request_body = RunRequest,
    responses((status = OK, body = ScheduleRun)),
)]
pub(super) async fn run(
    State(coordinator): App,
    Path(name): Path<String>,
    Json(request): Json<RunRequest>,
) -> Result<Json<ScheduleRun>> {
    coordinator.run_schedule(&name, request).await.map(Json)
}
