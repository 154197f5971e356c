//! Counts and logs requests, and gives every error the same shape.

use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use tunefleet_shared::wire::ErrorBody;

use super::App;
use crate::error::{Error, StorageFailure};

/// Only the route's pattern is logged: a path, query or header may hold a secret.
pub(super) async fn observe(
    State(coordinator): App,
    route: Option<MatchedPath>,
    request: Request,
    next: Next,
) -> Response {
    let (began, route) = (Instant::now(), route.as_ref().map_or("unknown", MatchedPath::as_str));
    let response = next.run(request).await;
    coordinator.note_storage_failure(response.extensions().get::<StorageFailure>().cloned());
    let (status, seconds) = (response.status(), began.elapsed().as_secs_f64());
    let labels = [("route", route.to_owned()), ("status", status.as_u16().to_string())];
    coordinator.metrics.requests.get_or_create(&labels).observe(seconds);
    tracing::debug!(route, status = status.as_u16(), seconds, "request");
    if status.is_success()
        || response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json")
    {
        return response;
    }
    (status, Json(ErrorBody { error: complaint(response).await })).into_response()
}

/// The reason that a response gives for refusing a request. axum's own refusals are plain text, or empty.
pub(crate) async fn complaint(response: Response) -> String {
    let status = response.status();
    let text = axum::body::to_bytes(response.into_body(), 4096).await.unwrap_or_default();
    match serde_json::from_slice(&text) {
        Ok(ErrorBody { error }) => error,
        Err(_) if text.is_empty() => status.to_string(),
        Err(_) => String::from_utf8_lossy(&text).into_owned(),
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Protocol(_) => StatusCode::UPGRADE_REQUIRED,
            Self::Database(_) | Self::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Corrupt(_) | Self::Task(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        if status.is_server_error() {
            tracing::error!(error = %self, "a request failed");
        }
        let failure = self.storage_failure();
        // The details name hosts and buckets, and this caller may have shown no valid token.
        let error = match self {
            Self::Database(_) => "the coordinator cannot use its database".into(),
            Self::Store(_) => "the coordinator cannot use its object store".into(),
            other => other.to_string(),
        };
        (status, failure.map(Extension), Json(ErrorBody { error })).into_response()
    }
}
