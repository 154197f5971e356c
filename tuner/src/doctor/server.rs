//! Examines the way to the coordinator, and the token.

use std::time::Duration;

use tunefleet_client::{ClientError, proxy_variable_for};
use tunefleet_shared::wire::{Finding, OwnToken, Role};

use crate::connection::Connection;

/// A firewall that drops packets would otherwise keep the user waiting for minutes.
const ANSWER_LIMIT: Duration = Duration::from_secs(15);

/// The proxy's own address is not shown, since it may hold a password.
pub(crate) fn examine_proxy(connection: &Connection) -> Option<Finding> {
    let (variable, host) = connection.server.as_ref()?.split(',').find_map(proxy_variable_for)?;
    let message = format!("requests to {host} go through the proxy in {variable}");
    Some(Finding::warning("proxy", message, format!("unless that is meant, add {host} to NO_PROXY")))
}

pub(super) async fn examine(connection: &Connection) -> Vec<Finding> {
    let address = connection.server.as_deref().unwrap_or_default();
    let client = match connection.client() {
        Ok(client) => client,
        Err(error) => {
            let error = anyhow::Error::from(error);
            return vec![Finding::error(
                "server",
                format!("{error:#}"),
                "correct the options under Connecting in --help",
            )];
        }
    };
    let unreachable = |why: String| {
        let remedy = "check --server, the firewall and, for https, --ca-cert";
        vec![Finding::error("server", format!("{address}: {why}"), remedy)]
    };
    let token = match tokio::time::timeout(ANSWER_LIMIT, client.own_token()).await {
        Ok(Ok(token)) => describe(&token),
        Ok(Err(error)) if error.is_not_found() => Finding::warning(
            "token",
            "the server does not tell its rights",
            "upgrade the coordinator, or check that --server names one",
        ),
        Ok(Err(error @ ClientError::Refused { status: 401, .. })) => {
            Finding::error("token", error, "an admin makes one with `tunefleet token create`")
        }
        Ok(Err(error @ ClientError::Refused { status: 503, .. })) => {
            return vec![Finding::error(
                "server",
                format!("{address}: {error}"),
                "the coordinator's log says why",
            )];
        }
        Ok(Err(error)) => return unreachable(format!("{:#}", anyhow::Error::from(error))),
        Err(_) => return unreachable(format!("no answer in {} s", ANSWER_LIMIT.as_secs())),
    };
    vec![Finding::ok("server", format!("{address} answers")), token]
}

fn describe(OwnToken { name, role, limits }: &OwnToken) -> Finding {
    let rights = match role {
        Role::Read => "may look and pull, and not submit or work",
        Role::Submit => "may look, pull and submit, and not work",
        Role::Work => "may work, and not look, pull or submit",
        Role::Admin => "may look, pull, submit, work and administer",
    };
    let mut parts = vec![format!("{name} has the role `{role}`, which {rights}")];
    if !limits.channels.is_empty() {
        parts.push(format!("it changes only the channels {}", limits.channels.join(", ")));
    }
    parts.extend(limits.max_priority.map(|highest| format!("its highest priority is {highest}")));
    parts.extend(limits.expires.iter().map(|moment| format!("it expires at {moment}")));
    Finding::ok("token", parts.join("; "))
}
