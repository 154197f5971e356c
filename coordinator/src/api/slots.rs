//! What workers ask and tell.

use axum::extract::{Path, State};
use axum::{Extension, Json};
use tokio_util::sync::CancellationToken;
use tunefleet_shared::wire::{Heartbeat, HeartbeatReply, LeaseRequest, Report, ReportReply, Shard, SlotId};

use super::App;
use crate::error::Result;

/// Announces a device and extends its leases
#[utoipa::path(
    post,
    path = "/slots/{slot}/heartbeats",
    params(("slot" = SlotId, Path)),
    request_body = Heartbeat,
    responses((status = OK, body = HeartbeatReply)),
)]
pub(super) async fn heartbeat(
    State(coordinator): App,
    Path(slot): Path<SlotId>,
    Json(heartbeat): Json<Heartbeat>,
) -> Result<Json<HeartbeatReply>> {
    coordinator.heartbeat(slot, &heartbeat).await.map(Json)
}

/// Leases a shard, if there is one in time
#[utoipa::path(
    post,
    path = "/slots/{slot}/leases",
    params(("slot" = SlotId, Path)),
    request_body = LeaseRequest,
    responses((status = OK, body = Option<Shard>)),
)]
pub(super) async fn lease(
    State(coordinator): App,
    Path(slot): Path<SlotId>,
    Extension(abandoned): Extension<CancellationToken>,
    Json(request): Json<LeaseRequest>,
) -> Result<Json<Option<Shard>>> {
    coordinator.lease(slot, &request, &abandoned).await.map(Json)
}

/// Reports trials
#[utoipa::path(post, path = "/reports", request_body = Report, responses((status = OK, body = ReportReply)))]
pub(super) async fn report(State(coordinator): App, Json(report): Json<Report>) -> Result<Json<ReportReply>> {
    coordinator.report(&report).await.map(Json)
}

/// Takes a device away and hands back its shards
#[utoipa::path(delete, path = "/slots/{slot}", params(("slot" = SlotId, Path)), responses((status = OK)))]
pub(super) async fn leave(State(coordinator): App, Path(slot): Path<SlotId>) -> Result<()> {
    coordinator.leave(slot).await
}
