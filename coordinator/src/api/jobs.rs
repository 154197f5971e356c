//! Submitting jobs and following them.

use axum::Json;
use axum::extract::{Path, Query, State};
use serde::Deserialize;
use tunefleet_shared::wire::{JobId, JobStatus, StoredTrial, StudyId, Submission, Submitted};

use super::App;
use crate::db;
use crate::error::Result;

pub(super) async fn submit(
    State(coordinator): App,
    Json(submission): Json<Submission>,
) -> Result<Json<Submitted>> {
    coordinator.submit(&submission).await.map(Json)
}

pub(super) async fn status(State(coordinator): App, Path(job): Path<JobId>) -> Result<Json<JobStatus>> {
    coordinator.job_status(job).await.map(Json)
}

#[derive(Deserialize)]
pub(super) struct Page {
    #[serde(default)]
    after: i64,
}

pub(super) async fn trials(
    State(coordinator): App,
    Path(study): Path<StudyId>,
    Query(page): Query<Page>,
) -> Result<Json<Vec<StoredTrial>>> {
    db::trials::page(&mut *coordinator.db.connection().await?, study, page.after).await.map(Json)
}
