//! The routes for releases and schedules.

use reqwest::Method;
use tunefleet_shared::Digest;
use tunefleet_shared::wire::*;

use crate::{Client, ClientError, TIMEOUT, segment};

impl Client {
    /// Newest first.
    pub async fn history(&self) -> Result<Vec<ReleaseSummary>, ClientError> {
        self.get("/releases").await
    }

    /// Without a number, the latest.
    pub async fn manifest(&self, release: Option<i64>) -> Result<Manifest, ClientError> {
        self.get(&format!("/releases/{}", release.map_or("latest".into(), |number| number.to_string()))).await
    }

    /// Checked against its digest.
    pub async fn wisdom_file(&self, release: i64, name: &str, digest: Digest) -> Result<String, ClientError> {
        let route = format!("/releases/{release}/files/{}", segment(name));
        let text = self.send(Method::GET, &route, |request| request.timeout(TIMEOUT)).await?.text().await?;
        if Digest::of_bytes(text.as_bytes()) == digest { Ok(text) } else { Err(ClientError::Damaged(digest)) }
    }

    /// Without a number, by one step.
    pub async fn rollback(&self, to: Option<i64>) -> Result<Manifest, ClientError> {
        // A second rollback goes further back, not forth again.
        let latest = self.manifest(None).await?;
        let to = to.unwrap_or(latest.restores.unwrap_or(latest.release) - 1);
        self.post("/rollback", &Rollback { to }, TIMEOUT).await
    }

    pub async fn end_hold(&self) -> Result<(), ClientError> {
        self.delete("/hold").await
    }

    pub async fn import(&self, import: &Import) -> Result<(), ClientError> {
        self.post("/imports", import, TIMEOUT).await
    }

    pub async fn clean_up(&self, rule: &Retention) -> Result<Cleanup, ClientError> {
        self.post("/cleanup", rule, 30 * TIMEOUT).await
    }

    pub async fn schedules(&self) -> Result<Vec<ScheduleStatus>, ClientError> {
        self.get("/schedules").await
    }

    pub async fn add_schedule(&self, schedule: &Schedule) -> Result<(), ClientError> {
        self.post("/schedules", schedule, TIMEOUT).await
    }

    pub async fn remove_schedule(&self, name: &str) -> Result<(), ClientError> {
        self.delete(&format!("/schedules/{}", segment(name))).await
    }

    pub async fn pause_schedule(&self, name: &str, paused: bool) -> Result<(), ClientError> {
        self.post(&format!("/schedules/{}/paused", segment(name)), &paused, TIMEOUT).await
    }

    pub async fn run_schedule(&self, name: &str, request: RunRequest) -> Result<ScheduleRun, ClientError> {
        self.post(&format!("/schedules/{}/runs", segment(name)), &request, TIMEOUT).await
    }
}
