//! The HTTP API: routes, the token check, and errors as responses.

mod blobs;
mod jobs;
mod slots;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use tunefleet_shared::Digest;
use tunefleet_shared::wire::{API, ErrorBody};

use crate::Coordinator;
use crate::error::{Error, Result};

const MAX_JSON_BYTES: usize = 64 << 20;

type App = State<Arc<Coordinator>>;

pub(crate) fn router(coordinator: Arc<Coordinator>) -> Router {
    let routes = Router::new()
        .route("/blobs/{digest}", get(blobs::download).head(blobs::exists).put(blobs::upload))
        .route("/jobs", post(jobs::submit))
        .route("/jobs/{job}", get(jobs::status))
        .route("/studies/{study}/trials", get(jobs::trials))
        .route("/slots/{slot}", delete(slots::leave))
        .route("/slots/{slot}/heartbeats", post(slots::heartbeat))
        .route("/slots/{slot}/leases", post(slots::lease))
        .route("/slots/{slot}/reports", post(slots::report))
        .layer(DefaultBodyLimit::max(MAX_JSON_BYTES))
        .layer(middleware::from_fn_with_state(coordinator.clone(), authorize));
    Router::new().nest(API, routes).with_state(coordinator)
}

async fn authorize(State(coordinator): App, request: Request, next: Next) -> Result<Response> {
    let token = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if token.map(Digest::of_bytes) != Some(coordinator.token) {
        return Err(Error::Unauthorized);
    }
    // On its own task, a request is not cut off halfway through a transaction when its client goes.
    Ok(tokio::spawn(next.run(request)).await?)
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Database(_) | Self::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Corrupt(_) | Self::Task(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        if status.is_server_error() {
            tracing::error!(error = %self, "a request failed");
        }
        (status, Json(ErrorBody { error: self.to_string() })).into_response()
    }
}
