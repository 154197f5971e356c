//! The pages under `/ui`, and the report. All are rendered here, and load nothing from elsewhere.

mod actions;
mod changes;
mod chart;
mod compare;
mod fleet;
mod grid;
mod job;
mod jobs;
mod kernel;
mod layout;
mod log;
mod portability;
mod releases;
mod report;
mod schedules;
mod session;
mod study;
mod summary;
mod widgets;
mod wisdom;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::HeaderValue;
use axum::http::header::*;
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};

pub(crate) use self::study::Trials;
use crate::Coordinator;
use crate::error::{Error, Result};

const MAX_FORM_BYTES: usize = 16 << 10;
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
    img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

type App = State<Arc<Coordinator>>;
type Page = Result<Html<String>>;

pub(crate) fn router(coordinator: Arc<Coordinator>) -> Router {
    let asset =
        |kind: &'static str, text: &'static str| get(move || async move { ([(CONTENT_TYPE, kind)], text) });
    let home = get(async || Redirect::to("/ui/jobs"));
    Router::new()
        .route("/ui/fleet", get(fleet::page))
        .route("/ui/jobs", get(jobs::list))
        .route("/ui/jobs/{job}", get(job::page))
        .route("/ui/jobs/{job}/report.html", get(report::download))
        .route("/ui/studies/{study}", get(study::page))
        .route("/ui/studies/{study}/trials.csv", get(study::csv))
        .route("/ui/compare", get(compare::page))
        .route("/ui/wisdom", get(wisdom::page))
        .route("/ui/kernel", get(kernel::page))
        .route("/ui/schedules", get(schedules::page))
        .route("/ui/log", get(log::page))
        .route("/ui/releases", get(releases::list))
        .route("/ui/releases/{release}", get(releases::page))
        .route("/ui/releases/{release}/wisdom.tar.gz", get(releases::archive))
        .route("/ui/releases/{release}/files/{name}", get(releases::file))
        .route("/ui/cancel", post(actions::cancel))
        .route("/ui/retry", post(actions::retry))
        .route("/ui/end-quarantine", post(actions::end_quarantine))
        .route("/ui/schedule", post(actions::schedule))
        .route("/ui/{*other}", get(async || Error::NotFound("this page".into())))
        .route_layer(from_fn_with_state(coordinator.clone(), session::guard))
        .route("/", home.clone())
        .route("/ui", home.clone())
        .route("/ui/", home)
        .route("/ui/sign-in", get(session::form).post(session::sign_in))
        .route("/ui/sign-out", post(session::sign_out))
        .route("/ui/style.css", asset("text/css", layout::STYLE))
        .route("/ui/live.js", asset("text/javascript", include_str!("assets/live.js")))
        .route("/ui/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route_layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .route_layer(from_fn(for_browsers))
        .with_state(coordinator)
}

/// Refuses requests that other sites send, turns errors into pages, and tells the browser to load nothing from
/// elsewhere.
async fn for_browsers(request: Request, next: Next) -> Response {
    let mut response = if request.method().is_safe() || session::is_own(request.headers()) {
        // A request runs on its own task, so that it is not cut off halfway through a transaction when its client
        // disconnects.
        tokio::spawn(next.run(request)).await.map_err(Error::from).into_response()
    } else {
        Error::Forbidden("this request came from another site".into()).into_response()
    };
    let is_page =
        response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    if response.status().as_u16() >= 400 && !is_page {
        let status = response.status();
        response = (status, layout::error(status, &crate::api::complaint(response).await)).into_response();
    }
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// A download. Its name keeps only the characters that are safe everywhere.
fn attachment(name: &str, kind: &str, body: impl IntoResponse) -> Response {
    let disposition = format!("attachment; filename=\"{}\"", tunefleet_shared::wisdom::sanitize(name));
    ([(CONTENT_TYPE, kind), (CONTENT_DISPOSITION, &disposition)], body).into_response()
}
