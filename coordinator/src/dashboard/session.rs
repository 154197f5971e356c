//! Signing in. The cookie holds a random name for the token, so it opens the dashboard and not the API.

use axum::Form;
use axum::extract::{Query, Request, State};
use axum::http::header::{HOST, ORIGIN};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use maud::html;
use serde::Deserialize;
use tunefleet_shared::Digest;
use tunefleet_shared::wire::{Channel, Role};

use super::{App, layout, widgets};
use crate::access::{Caller, hash};
use crate::db::sessions;
use crate::error::{Error, Result};
use crate::new_secret;

const LIFETIME_MS: i64 = 7 * 86_400_000;

/// Who is signed in.
#[derive(Clone)]
pub(super) struct Viewer {
    pub caller: Caller,
    /// Whether the pages about wisdom are shown. The coordinator inside `tune` makes no releases.
    pub sees_wisdom: bool,
}

impl Viewer {
    pub(super) fn may(&self, role: Role) -> bool {
        self.caller.role == role || self.caller.role == Role::Admin
    }

    pub(super) fn may_submit_to(&self, channel: &Channel) -> bool {
        self.may(Role::Submit) && self.caller.limits.allows(channel)
    }

    pub(super) fn require(&self, role: Role) -> Result<&Caller> {
        if self.may(role) { Ok(&self.caller) } else { Err(Error::wrong_role(role, self.caller.role)) }
    }
}

fn header(headers: &HeaderMap, name: impl axum::http::header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// Whether one of the dashboard's own pages sent the request. Over plain HTTP, browsers tell only its origin.
pub(super) fn is_own(headers: &HeaderMap) -> bool {
    match header(headers, "sec-fetch-site") {
        Some(site) => site == "same-origin",
        None => header(headers, ORIGIN)
            .and_then(|origin| origin.split_once("://"))
            .is_some_and(|(_, host)| Some(host) == header(headers, HOST)),
    }
}

/// Browsers share cookies between ports, and one machine may run several coordinators.
fn cookie_name(headers: &HeaderMap) -> String {
    let port = header(headers, HOST).and_then(|host| host.rsplit_once(':')?.1.parse::<u16>().ok());
    format!("tunefleet{}", port.unwrap_or(0))
}

fn session(headers: &HeaderMap) -> Option<Digest> {
    CookieJar::from_headers(headers).get(&cookie_name(headers)).map(|cookie| hash(cookie.value()))
}

pub(super) async fn guard(State(coordinator): App, mut request: Request, next: Next) -> Result<Response> {
    let session = session(request.headers());
    let find = async {
        let session = session.ok_or(Error::Unauthorized)?;
        let token = sessions::token(&mut *coordinator.db.connection().await?, session).await?;
        coordinator.holder_of(token.ok_or(Error::Unauthorized)?).await
    };
    match find.await {
        Err(Error::Unauthorized) => {
            let wanted = request.uri().path_and_query().filter(|_| request.method().is_safe());
            let query = widgets::query([("next", wanted.map_or("", |own| own.as_str()))]);
            Ok(Redirect::to(&format!("/ui/sign-in{query}")).into_response())
        }
        caller => {
            request.extensions_mut().insert(Viewer { caller: caller?, sees_wisdom: coordinator.publishes });
            Ok(next.run(request).await)
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SignIn {
    token: String,
    next: String,
}

fn page(next: &str, refusal: Option<&str>) -> Html<String> {
    let body = html! {
            form.card.sign-in method="post" action="/ui/sign-in" {
                h1 { "Sign in" }
                @if let Some(refusal) = refusal { p.notice role="alert" { (refusal) } }
                // Password managers file the token under this name.
    input hidden autocomplete="username" value="tunefleet";
    label { "Token" input #token type="password" name="token" required autofocus autocomplete="current-password"; }
                input type="hidden" name="next" value=(next);
                button { "Sign in" }
                p.quiet { "An admin makes one with " code { "tunefleet token create --role read" } "." }
            }
        };
    layout::page("Sign in", None, "", body)
}

pub(super) async fn form(Query(asked): Query<SignIn>) -> Html<String> {
    page(&asked.next, None)
}

pub(super) async fn sign_in(
    State(coordinator): App,
    headers: HeaderMap,
    Form(SignIn { token, next }): Form<SignIn>,
) -> Result<Response> {
    let refuse = |status: StatusCode, reason| Ok((status, page(&next, Some(reason))).into_response());
    let token = hash(token.trim());
    match coordinator.holder_of(token).await.map(|caller| caller.role) {
        Err(Error::Unauthorized) => {
            return refuse(StatusCode::UNAUTHORIZED, "That token is unknown, expired or revoked.");
        }
        Ok(Role::Work) => {
            return refuse(StatusCode::FORBIDDEN, "That is a worker's token, which may not read.");
        }
        other => other?,
    };
    let secret = new_secret();
    sessions::start(&mut *coordinator.db.connection().await?, hash(&secret), token, LIFETIME_MS).await?;
    let cookie = Cookie::build((cookie_name(&headers), secret))
        .path("/ui")
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(header(&headers, ORIGIN).is_some_and(|origin| origin.starts_with("https:")));
    let is_ours = next.starts_with("/ui/") && next.bytes().all(|byte| byte.is_ascii_graphic());
    Ok((CookieJar::new().add(cookie), Redirect::to(if is_ours { &next } else { "/ui/jobs" })).into_response())
}

pub(super) async fn sign_out(State(coordinator): App, headers: HeaderMap) -> Result<Response> {
    if let Some(session) = session(&headers) {
        sessions::end(&mut *coordinator.db.connection().await?, session).await?;
    }
    let jar = CookieJar::from_headers(&headers).remove(Cookie::build(cookie_name(&headers)).path("/ui"));
    Ok((jar, Redirect::to("/ui/sign-in")).into_response())
}
