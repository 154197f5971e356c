//! What workers ask and tell.

use axum::Json;
use axum::extract::{Path, State};
use tunefleet_shared::wire::{Heartbeat, HeartbeatReply, LeaseRequest, Report, ReportReply, Shard, SlotId};

use super::App;
use crate::error::Result;

pub(super) async fn heartbeat(
    State(coordinator): App,
    Path(slot): Path<SlotId>,
    Json(heartbeat): Json<Heartbeat>,
) -> Result<Json<HeartbeatReply>> {
    coordinator.heartbeat(slot, &heartbeat).await.map(Json)
}

pub(super) async fn lease(
    State(coordinator): App,
    Path(slot): Path<SlotId>,
    Json(request): Json<LeaseRequest>,
) -> Result<Json<Option<Shard>>> {
    coordinator.lease(slot, &request).await.map(Json)
}

pub(super) async fn report(State(coordinator): App, Json(report): Json<Report>) -> Result<Json<ReportReply>> {
    coordinator.report(&report).await.map(Json)
}

pub(super) async fn leave(State(coordinator): App, Path(slot): Path<SlotId>) -> Result<()> {
    coordinator.leave(slot).await
}
