//! Lets a request in, before any of its body is read.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;
use tunefleet_shared::wire::{PROTOCOL, PROTOCOL_HEADER, Role};

use crate::Coordinator;
use crate::error::{Error, Result};

pub(super) async fn guard(
    State((coordinator, roles)): State<(Arc<Coordinator>, &'static [Role])>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let [authorization, protocol] = [AUTHORIZATION.as_str(), PROTOCOL_HEADER].map(|name| {
        request.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
    });
    let authorization = authorization.unwrap_or_default();
    let bearer = authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let caller = coordinator.caller(bearer.ok_or(Error::Unauthorized)?.1).await?;
    let role = caller.role;
    request.extensions_mut().insert(caller);
    if role != Role::Admin && !roles.contains(&role) {
        return Err(Error::wrong_role(*roles.first().unwrap_or(&Role::Admin), role));
    }
    if let Some(spoken) = protocol.filter(|spoken| spoken.parse() != Ok(PROTOCOL)) {
        return Err(Error::Protocol(spoken));
    }
    // A request runs on its own task, so that it is not cut off halfway through a transaction when its client
    // disconnects. A request that only waits can watch this token to stop early.
    let abandoned = coordinator.stopping.child_token();
    request.extensions_mut().insert(abandoned.clone());
    let _on_leaving = abandoned.drop_guard();
    Ok(tokio::spawn(next.run(request)).await?)
}
