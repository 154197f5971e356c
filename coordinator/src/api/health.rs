//! What the coordinator says of itself.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use utoipa::openapi::OpenApi;

use super::App;
use crate::error::Result;

/// The process is alive
#[utoipa::path(get, path = "/healthz", responses((status = OK)))]
pub(super) async fn alive() -> &'static str {
    "ok\n"
}

/// The database and the object store answer
#[utoipa::path(get, path = "/readyz", responses((status = OK), (status = SERVICE_UNAVAILABLE)))]
pub(super) async fn ready(State(coordinator): App) -> Result<&'static str> {
    tokio::try_join!(coordinator.db.ping(), coordinator.store.ping()).map(|_| "ok\n")
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = String)))]
pub(super) async fn metrics(State(coordinator): App) -> impl IntoResponse {
    (
        [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        coordinator.render_metrics().await,
    )
}

/// This document
#[utoipa::path(get, path = "/openapi.json", responses((status = OK, body = Object)))]
pub(super) async fn openapi(Extension(document): Extension<Arc<OpenApi>>) -> Json<Arc<OpenApi>> {
    Json(document)
}
