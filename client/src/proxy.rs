//! Which requests go through a proxy that the environment names.

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Url;

/// Clusters often set a proxy for the internet, and it cannot reach this machine's loopback.
pub(crate) fn is_loopback(server: &Url) -> bool {
    matches!(server.host_str(), Some("127.0.0.1" | "localhost" | "[::1]"))
}

/// If requests to this server go through a proxy: the variable that says so, and the server's host.
pub fn proxy_variable_for(server: &str) -> Option<(String, String)> {
    let url = Url::parse(server.trim()).ok().filter(|url| !is_loopback(url))?;
    Matcher::from_env().intercept(&url.as_str().parse().ok()?)?;
    let of_scheme = format!("{}_proxy", url.scheme());
    let names = [of_scheme.to_uppercase(), of_scheme, "ALL_PROXY".into(), "all_proxy".into()];
    let variable = names.into_iter().find(|name| std::env::var_os(name).is_some())?;
    Some((variable, url.host_str()?.to_owned()))
}
