//! The HTTP client that the command line and the worker use to reach a coordinator.

mod blobs;
mod error;
mod jobs;
mod shards;

use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tunefleet_shared::wire::{API, ErrorBody};

pub use crate::error::ClientError;

/// How long a request other than an upload or a download may take.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    server: Url,
    token: String,
}

impl Client {
    pub fn new(server: &str, token: &str) -> Result<Self, ClientError> {
        let url = Url::parse(server).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let server = url.ok_or_else(|| ClientError::Address(server.to_owned()))?;
        let mut builder = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        // Clusters often set a proxy for the internet, and it cannot reach this machine's loopback.
        if matches!(server.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            builder = builder.no_proxy();
        }
        // Loading the system's certificates fails on a machine that has none.
        if server.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        Ok(Self { http: builder.build()?, server, token: token.to_owned() })
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let url = format!("{}{API}{route}", self.server.as_str().trim_end_matches('/'));
        self.http.request(method, url).bearer_auth(&self.token)
    }

    async fn get<R: DeserializeOwned>(&self, route: &str) -> Result<R, ClientError> {
        Ok(send(self.request(Method::GET, route).timeout(REQUEST_TIMEOUT)).await?.json().await?)
    }

    async fn post<R: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<R, ClientError> {
        Ok(send(self.request(Method::POST, route).json(body).timeout(REQUEST_TIMEOUT)).await?.json().await?)
    }

    async fn delete(&self, route: &str) -> Result<(), ClientError> {
        send(self.request(Method::DELETE, route).timeout(REQUEST_TIMEOUT)).await.map(drop)
    }
}

async fn send(request: RequestBuilder) -> Result<Response, ClientError> {
    let response = request.send().await?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let message = response.json::<ErrorBody>().await.map_or_else(|_| status.to_string(), |body| body.error);
    Err(ClientError::Refused { status: status.as_u16(), message })
}
