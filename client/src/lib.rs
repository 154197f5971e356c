//! The HTTP client that the command line and the worker use to reach a coordinator.

mod blobs;
mod error;
mod fleet;
mod jobs;
mod proxy;
mod releases;
mod schedules;
mod searchers;
mod shards;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Certificate, Method, RequestBuilder, Response, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use tunefleet_shared::wire::{API, Channel, ErrorBody, PROTOCOL, PROTOCOL_HEADER};

pub use crate::error::{ClientError, persist};
pub use crate::proxy::proxy_variable_for;

/// How long a request may take, unless it says otherwise.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Which certificates may vouch for a coordinator. They are given in PEM.
enum Trust<'a> {
    System,
    SystemAnd(&'a [u8]),
    Only(&'a [u8]),
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    /// Coordinators of one fleet.
    servers: Arc<[Url]>,
    /// The position in `servers` of the coordinator in use. It moves on to the next when that one fails.
    current: Arc<AtomicUsize>,
    /// The channel whose releases and schedules it reads and changes.
    channel: Channel,
    /// Set once the coordinator is known to have channels.
    has_channels: Arc<OnceCell<()>>,
}

impl Client {
    /// `servers` are separated by commas. `authority` is a PEM certificate to trust besides the system's.
    pub fn new(servers: &str, token: &str, authority: Option<&[u8]>) -> Result<Self, ClientError> {
        Self::trusting(servers, token, authority.map_or(Trust::System, Trust::SystemAnd))
    }

    /// Like [`Client::new`], but it trusts no other certificate than this one.
    pub fn pinned(servers: &str, token: &str, certificate: &[u8]) -> Result<Self, ClientError> {
        let client = Self::trusting(servers, token, Trust::Only(certificate))?;
        match client.servers.iter().all(|server| server.scheme() == "https") {
            true => Ok(client),
            false => Err(ClientError::Setup("a pinned certificate needs an https:// address".into())),
        }
    }

    fn trusting(servers: &str, token: &str, trust: Trust<'_>) -> Result<Self, ClientError> {
        let parse = |server: &str| {
            let url = Url::parse(server.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
            url.ok_or_else(|| {
                ClientError::Setup(format!("`{server}` is not a server address such as http://host:8470"))
            })
        };
        let servers: Arc<[Url]> = servers.split(',').map(parse).collect::<Result<_, _>>()?;
        let bearer = HeaderValue::try_from(format!("Bearer {token}"));
        let mut bearer = bearer.map_err(|_| ClientError::Setup("a token is one line of text".into()))?;
        bearer.set_sensitive(true);
        let mut headers = HeaderMap::from_iter([(AUTHORIZATION, bearer)]);
        headers.insert(PROTOCOL_HEADER, PROTOCOL.into());

        let mut builder =
            reqwest::Client::builder().default_headers(headers).connect_timeout(Duration::from_secs(5));
        if servers.iter().all(proxy::is_loopback) {
            builder = builder.no_proxy();
        }
        builder = match trust {
            Trust::System => builder,
            Trust::SystemAnd(pem) => builder.tls_certs_merge(certificates(pem)?),
            Trust::Only(pem) => builder.tls_certs_only(certificates(pem)?),
        };
        // Loading the system's certificates fails on a machine that has none.
        if servers.iter().all(|server| server.scheme() == "http") {
            builder = builder.tls_certs_only([]);
        }
        let current = Arc::new(rand::random_range(0..servers.len()).into());
        Ok(Self {
            http: builder.build()?,
            servers,
            current,
            channel: Channel::default(),
            has_channels: Arc::default(),
        })
    }

    pub fn in_channel(&self, channel: Channel) -> Self {
        Self { channel, ..self.clone() }
    }

    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// The route for this client's channel.
    async fn channel_route(&self, route: &str) -> Result<String, ClientError> {
        if self.channel.is_default() {
            return Ok(route.into());
        }
        self.require_channels().await?;
        Ok(format!("{route}?channel={}", segment(self.channel.as_str())))
    }

    /// A coordinator from before channels would ignore a channel, a gate or a token's limits, and carry out the rest
    /// of the request.
    async fn require_channels(&self) -> Result<(), ClientError> {
        let ask = async || match self.channels().await {
            Err(error) if error.is_not_found() => Err(ClientError::Setup(
                "the coordinator is too old for channels, gates and limited tokens; upgrade it".into(),
            )),
            answer => answer.map(drop),
        };
        self.has_channels.get_or_try_init(ask).await.map(drop)
    }

    /// Sends a request. If a coordinator cannot answer it, the next one is tried, each at most once.
    async fn send(
        &self,
        method: Method,
        route: &str,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, ClientError> {
        let mut others = self.servers.len() - 1;
        loop {
            let position = self.current.load(Ordering::Relaxed);
            let url = format!("{}{API}{route}", self.servers[position].as_str().trim_end_matches('/'));
            match answer(finish(self.http.request(method.clone(), url))).await {
                Err(error) if error.is_transient() && others > 0 => {
                    self.current.store((position + 1) % self.servers.len(), Ordering::Relaxed);
                    others -= 1;
                }
                answer => return answer,
            }
        }
    }

    async fn get<R: DeserializeOwned>(&self, route: &str) -> Result<R, ClientError> {
        Ok(self.send(Method::GET, route, |request| request.timeout(TIMEOUT)).await?.json().await?)
    }

    async fn post<R: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
        limit: Duration,
    ) -> Result<R, ClientError> {
        Ok(self.send(Method::POST, route, |request| request.json(body).timeout(limit)).await?.json().await?)
    }

    async fn delete(&self, route: &str) -> Result<(), ClientError> {
        self.send(Method::DELETE, route, |request| request.timeout(TIMEOUT)).await.map(drop)
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<Certificate>, ClientError> {
    let found = Certificate::from_pem_bundle(pem).ok().filter(|found| !found.is_empty());
    found.ok_or(ClientError::Setup("the CA file holds no PEM certificate".into()))
}

/// Escapes a user's text, so that it stays one segment of a URL's path.
fn segment(text: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
}

/// What narrows a list to one channel, as the end of a query.
fn channel_filter(channel: Option<&Channel>) -> String {
    channel.map(|channel| format!("&channel={}", segment(channel.as_str()))).unwrap_or_default()
}

async fn answer(request: RequestBuilder) -> Result<Response, ClientError> {
    let response = request.send().await?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let message = response.json::<ErrorBody>().await.map_or_else(|_| status.to_string(), |body| body.error);
    Err(ClientError::Refused { status: status.as_u16(), message })
}
