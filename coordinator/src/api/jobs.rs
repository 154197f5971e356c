//! Submitting jobs and following them.

use axum::extract::{Path, Query, State};
use axum::response::Html;
use axum::{Extension, Json};
use serde::Deserialize;
use tunefleet_shared::wire::{
    Channel, InputName, JobId, JobStatus, JobSummary, StoredTrial, StudyId, Submission, Submitted,
};

use super::{App, By, InChannel, channel_from_query};
use crate::db;
use crate::error::{Error, Result};

const MAX_PATH_BYTES: usize = 4096;
const MAX_INPUTS: usize = 10_000;

/// Submits a job, or joins an equal one that is still running
#[utoipa::path(post, path = "/jobs", params(InChannel), request_body = Submission, responses((status = OK, body = Submitted)))]
pub(super) async fn submit(
    State(coordinator): App,
    Extension(caller): By,
    Query(InChannel { channel }): Query<InChannel>,
    Json(mut submission): Json<Submission>,
) -> Result<Json<Submitted>> {
    channel_from_query(&mut submission, channel)?;
    coordinator.submit(&caller, &submission).await.map(Json)
}

/// A job with its studies
#[utoipa::path(
    get,
    path = "/jobs/{job}",
    params(("job" = JobId, Path)),
    responses((status = OK, body = JobStatus)),
)]
pub(super) async fn status(State(coordinator): App, Path(job): Path<JobId>) -> Result<Json<JobStatus>> {
    coordinator.job_status(job).await.map(Json)
}

/// Cancels a job
#[utoipa::path(
    post,
    path = "/jobs/{job}/cancel",
    params(("job" = JobId, Path)),
    responses((status = OK, body = JobStatus)),
)]
pub(super) async fn cancel(
    State(coordinator): App,
    Extension(caller): By,
    Path(job): Path<JobId>,
) -> Result<Json<JobStatus>> {
    coordinator.cancel(&caller, job).await?;
    coordinator.job_status(job).await.map(Json)
}

/// Submits those of a job's studies again that have no record
#[utoipa::path(
    post,
    path = "/jobs/{job}/retry",
    params(("job" = JobId, Path)),
    responses((status = OK, body = Submitted)),
)]
pub(super) async fn retry(
    State(coordinator): App,
    Extension(caller): By,
    Path(job): Path<JobId>,
) -> Result<Json<Submitted>> {
    coordinator.retry(&caller, job).await.map(Json)
}

#[derive(Deserialize)]
pub(super) struct Newest {
    channel: Option<Channel>,
    up_to: Option<JobId>,
}

/// The newest 100 jobs, of one channel or of all
#[utoipa::path(
    get,
    path = "/jobs",
    params(("up_to" = Option<i64>, Query), ("channel" = Option<String>, Query)),
    responses((status = OK, body = Vec<JobSummary>)),
)]
pub(super) async fn list(
    State(coordinator): App,
    Query(newest): Query<Newest>,
) -> Result<Json<Vec<JobSummary>>> {
    let up_to = newest.up_to.unwrap_or(JobId(i64::MAX));
    db::jobs::list(&mut *coordinator.db.connection().await?, newest.channel.as_ref(), up_to, 100)
        .await
        .map(Json)
}

#[derive(Deserialize)]
pub(super) struct Page {
    #[serde(default)]
    after: i64,
}

/// The next 1,000 of a study's trials, after the one with this number
#[utoipa::path(
    get,
    path = "/studies/{study}/trials",
    params(("study" = StudyId, Path), ("after" = Option<i64>, Query)),
    responses((status = OK, body = Vec<StoredTrial>)),
)]
pub(super) async fn trials(
    State(coordinator): App,
    Path(study): Path<StudyId>,
    Query(page): Query<Page>,
) -> Result<Json<Vec<StoredTrial>>> {
    db::trials::page(&mut *coordinator.db.connection().await?, study, page.after).await.map(Json)
}

/// A job as one HTML file
#[utoipa::path(
    get,
    path = "/jobs/{job}/report",
    operation_id = "html_report",
    params(("job" = JobId, Path)),
    responses((status = OK, content_type = "text/html")),
)]
pub(super) async fn report(State(coordinator): App, Path(job): Path<JobId>) -> Result<Html<String>> {
    coordinator.html_report(job).await.map(Html)
}

/// Says which files problems came from, for the commands that the dashboard shows
#[utoipa::path(post, path = "/inputs", request_body = Vec<InputName>, responses((status = OK)))]
pub(super) async fn name_inputs(
    State(coordinator): App,
    Json(mut names): Json<Vec<InputName>>,
) -> Result<Json<()>> {
    if names.len() > MAX_INPUTS
        || names.iter().any(|name| name.path.len() > MAX_PATH_BYTES || name.path.contains('\0'))
    {
        return Err(Error::invalid(format!(
            "at most {MAX_INPUTS} problems can be submitted, from paths of up to {MAX_PATH_BYTES} bytes"
        )));
    }
    // Sorting makes concurrent requests take their row locks in the same order, which avoids a deadlock.
    names.sort_by_key(|name| name.problem);
    let mut tx = coordinator.db.begin().await?;
    for InputName { problem, path } in &names {
        db::inputs::name(&mut tx, *problem, path).await?;
    }
    Ok(Json(tx.commit().await?))
}
