//! The routes for the releases of the client's channel.

use reqwest::Method;
use tunefleet_shared::Digest;
use tunefleet_shared::wire::*;

use crate::{Client, ClientError, TIMEOUT, segment};

impl Client {
    pub async fn channels(&self) -> Result<Vec<ChannelStatus>, ClientError> {
        self.get("/channels").await
    }

    /// Newest first.
    pub async fn history(&self) -> Result<Vec<ReleaseSummary>, ClientError> {
        self.get(&self.channel_route("/releases").await?).await
    }

    pub async fn manifest(&self, release: &ReleaseName) -> Result<Manifest, ClientError> {
        self.get(&self.channel_route(&format!("/releases/{}", segment(&release.to_string()))).await?).await
    }

    /// Downloads one file of a release, and checks it against its digest.
    pub async fn wisdom_file(&self, release: i64, name: &str, digest: Digest) -> Result<String, ClientError> {
        let route = self.channel_route(&format!("/releases/{release}/files/{}", segment(name))).await?;
        let text = self.send(Method::GET, &route, |request| request.timeout(TIMEOUT)).await?.text().await?;
        if Digest::of_bytes(text.as_bytes()) == digest { Ok(text) } else { Err(ClientError::Damaged(digest)) }
    }

    /// Without a release, it goes back by one step.
    pub async fn rollback(&self, to: Option<&ReleaseName>) -> Result<Manifest, ClientError> {
        let to = match to {
            Some(name) => self.manifest(name).await?.release,
            None => {
                // A second rollback goes further back. It must not return to the release that the first one undid.
                let latest = self.manifest(&ReleaseName::Latest).await?;
                let current = latest.restores.unwrap_or(latest.release);
                let numbers = self.history().await?.into_iter().map(|summary| summary.release);
                let refusal = || ClientError::Refused {
                    status: 404,
                    message: format!(
                        "there is no earlier release than {current}; --job or --key takes back part of one"
                    ),
                };
                numbers.filter(|&number| number < current).max().ok_or_else(refusal)?
            }
        };
        self.post(&self.channel_route("/rollback").await?, &Rollback { to }, TIMEOUT).await
    }

    pub async fn end_hold(&self) -> Result<(), ClientError> {
        self.delete(&self.channel_route("/hold").await?).await
    }

    pub async fn import(&self, import: &Import) -> Result<(), ClientError> {
        self.post(&self.channel_route("/imports").await?, import, TIMEOUT).await
    }

    /// Releases another channel's records in the client's channel.
    pub async fn promote(&self, promotion: &Promotion) -> Result<Released, ClientError> {
        self.require_channels().await?;
        self.post(&self.channel_route("/promotions").await?, promotion, TIMEOUT).await
    }

    pub async fn undo(&self, undo: &Undo) -> Result<Released, ClientError> {
        self.require_channels().await?;
        self.post(&self.channel_route("/undo").await?, undo, TIMEOUT).await
    }

    /// Returns the number of the tagged release.
    pub async fn tag(&self, tag: &Tag) -> Result<i64, ClientError> {
        self.require_channels().await?;
        self.post(&self.channel_route("/tags").await?, tag, TIMEOUT).await
    }

    pub async fn remove_tag(&self, name: &str) -> Result<(), ClientError> {
        self.delete(&self.channel_route(&format!("/tags/{}", segment(name))).await?).await
    }

    pub async fn clean_up(&self, rule: &Retention) -> Result<Cleanup, ClientError> {
        if rule.channel.is_some() {
            self.require_channels().await?;
        }
        self.post("/cleanup", rule, 30 * TIMEOUT).await
    }

    /// The newest hundred entries up to this one, of one channel or of all.
    pub async fn log(&self, channel: Option<&Channel>, up_to: i64) -> Result<Vec<LogEntry>, ClientError> {
        self.get(&format!("/log?up_to={up_to}{}", crate::channel_filter(channel))).await
    }
}
