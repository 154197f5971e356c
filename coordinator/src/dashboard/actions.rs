//! What the buttons do. Each needs the role that its route in the API needs.

use axum::extract::State;
use axum::response::Redirect;
use axum::{Extension, Form};
use serde::Deserialize;
use tunefleet_shared::wire::{Channel, JobId, Role, RunRequest};

use super::App;
use super::session::Viewer;
use super::widgets;
use crate::error::Result;

#[derive(Deserialize)]
pub(super) struct OnJob {
    job: JobId,
}

pub(super) async fn cancel(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Form(OnJob { job }): Form<OnJob>,
) -> Result<Redirect> {
    coordinator.cancel(viewer.require(Role::Submit)?, job).await?;
    Ok(Redirect::to(&format!("/ui/jobs/{job}")))
}

pub(super) async fn retry(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Form(OnJob { job }): Form<OnJob>,
) -> Result<Redirect> {
    let retry = coordinator.retry(viewer.require(Role::Submit)?, job).await?;
    Ok(Redirect::to(&format!("/ui/jobs/{}", retry.job)))
}

#[derive(Deserialize)]
pub(super) struct Quarantined {
    uuid: String,
}

pub(super) async fn end_quarantine(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Form(Quarantined { uuid }): Form<Quarantined>,
) -> Result<Redirect> {
    coordinator.readmit(viewer.require(Role::Admin)?, &uuid).await?;
    Ok(Redirect::to("/ui/fleet"))
}

#[derive(Deserialize)]
pub(super) struct Order {
    #[serde(default)]
    channel: Channel,
    name: String,
    verb: Verb,
}

#[derive(Deserialize, PartialEq)]
enum Verb {
    Pause,
    Resume,
    Retune,
    Retry,
}

pub(super) async fn schedule(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Form(Order { channel, name, verb }): Form<Order>,
) -> Result<Redirect> {
    let caller = viewer.require(Role::Submit)?;
    if matches!(verb, Verb::Pause | Verb::Resume) {
        coordinator.pause_schedule(caller, &channel, &name, verb == Verb::Pause).await?;
    } else {
        let request = RunRequest { failed: verb == Verb::Retry, ..RunRequest::default() };
        if let Some(job) = coordinator.run_schedule(caller, &channel, &name, request).await?.job {
            return Ok(Redirect::to(&format!("/ui/jobs/{job}")));
        }
    }
    Ok(Redirect::to(&format!("/ui/schedules{}", widgets::in_channel(&channel))))
}
