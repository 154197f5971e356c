//! The routes with which a searcher of the user's own drives a study. It reads the results from the study's trials.

use axum::extract::{Path, State};
use axum::{Extension, Json};
use tunefleet_shared::space::Parameter;
use tunefleet_shared::wire::{Proposal, Proposed, StudyId, StudyParameter};

use super::{App, By};
use crate::error::Result;

/// A study's parameters with their values, in the order of a configuration
#[utoipa::path(
    get,
    path = "/studies/{study}/parameters",
    params(("study" = StudyId, Path)),
    responses((status = OK, body = Vec<StudyParameter>)),
)]
pub(super) async fn parameters(
    State(coordinator): App,
    Path(study): Path<StudyId>,
) -> Result<Json<Vec<StudyParameter>>> {
    let describe = |Parameter { name, values, .. }: &Parameter| StudyParameter {
        name: name.clone(),
        values: values.clone(),
    };
    Ok(Json(coordinator.plan(study).await?.space.parameters.iter().map(describe).collect()))
}

/// Proposes configurations to a study that was submitted with `searcher_timeout_ms`
#[utoipa::path(
    post,
    path = "/studies/{study}/proposals",
    params(("study" = StudyId, Path)),
    request_body = Proposal,
    responses((status = OK, body = Proposed)),
)]
pub(super) async fn propose(
    State(coordinator): App,
    Extension(caller): By,
    Path(study): Path<StudyId>,
    Json(proposal): Json<Proposal>,
) -> Result<Json<Proposed>> {
    coordinator.propose(&caller, study, proposal).await.map(Json)
}

/// Ends any study's search, and starts its finals
#[utoipa::path(post, path = "/studies/{study}/stop", params(("study" = StudyId, Path)), responses((status = OK)))]
pub(super) async fn stop_search(
    State(coordinator): App,
    Extension(caller): By,
    Path(study): Path<StudyId>,
) -> Result<Json<()>> {
    coordinator.stop_search(&caller, study).await.map(Json)
}
