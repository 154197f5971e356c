//! Tells the operator's URL of releases, regressions and failed jobs, at least once each.

use std::time::Duration;

use serde_json::Value as Json;
use url::Url;

use crate::Coordinator;
use crate::db::{Connection, events};
use crate::error::Result;
use crate::schedule::sweep::INTERVAL;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Pauses double from a second to an hour, so this is about a day.
const MAX_ATTEMPTS: i64 = 36;

pub(crate) struct Webhook {
    url: Url,
    http: reqwest::Client,
}

impl Webhook {
    pub(crate) fn new(url: Url) -> anyhow::Result<Self> {
        anyhow::ensure!(["http", "https"].contains(&url.scheme()), "a webhook is an http:// or https:// URL");
        Ok(Self {
            url,
            http: reqwest::Client::builder()
                .timeout(TIMEOUT)
                .redirect(reqwest::redirect::Policy::none())
                .build()?,
        })
    }
}

impl Coordinator {
    /// Queues an event for the webhook. Call it in the transaction that makes the event true, so that neither happens
    /// without the other.
    pub(crate) async fn announce(&self, db: &mut Connection, event: Json) -> Result<()> {
        if self.webhook.is_some() { events::add(db, &event).await } else { Ok(()) }
    }

    pub(crate) async fn keep_announcing(&self) {
        let Some(webhook) = &self.webhook else { return };
        while self.stopping.run_until_cancelled(tokio::time::sleep(INTERVAL)).await.is_some() {
            if let Err(error) = self.call_due(webhook).await {
                tracing::warn!(%error, "cannot call the webhook");
            }
        }
    }

    async fn call_due(&self, webhook: &Webhook) -> Result<()> {
        while !self.stopping.is_cancelled() {
            let due =
                events::claim(&mut *self.db.connection().await?, 2 * TIMEOUT.as_millis() as i64).await?;
            let Some((id, body, attempt)) = due else { break };
            let answer = webhook
                .http
                .post(webhook.url.clone())
                .header("content-type", "application/json")
                .body(body)
                .send()
                .await;
            // The error must not show the URL, which often holds the webhook's secret.
            let failure = match answer {
                Ok(answer) => Some(answer.status())
                    .filter(|status| !status.is_success())
                    .map(|status| status.to_string()),
                Err(error) => Some(error.without_url().to_string()),
            };
            let mut db = self.db.connection().await?;
            match failure.inspect(|error| tracing::warn!(error, attempt, "the webhook failed")) {
                Some(_) if attempt < MAX_ATTEMPTS => {
                    events::postpone(&mut db, id, (500 << attempt.min(13)).min(3_600_000)).await?
                }
                _ => events::remove(&mut db, id).await?,
            }
        }
        Ok(())
    }
}
