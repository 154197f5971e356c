//! The routes for the schedules of the client's channel.

use tunefleet_shared::wire::{RunRequest, Schedule, ScheduleRun, ScheduleStatus};

use crate::{Client, ClientError, TIMEOUT, segment};

impl Client {
    pub async fn schedules(&self) -> Result<Vec<ScheduleStatus>, ClientError> {
        self.get(&self.channel_route("/schedules").await?).await
    }

    /// It goes into the channel that its submission names.
    pub async fn add_schedule(&self, schedule: &Schedule) -> Result<(), ClientError> {
        self.check_publishing(&schedule.submission).await?;
        self.post("/schedules", schedule, TIMEOUT).await
    }

    pub async fn remove_schedule(&self, name: &str) -> Result<(), ClientError> {
        self.delete(&self.channel_route(&format!("/schedules/{}", segment(name))).await?).await
    }

    pub async fn pause_schedule(&self, name: &str, paused: bool) -> Result<(), ClientError> {
        let route = self.channel_route(&format!("/schedules/{}/paused", segment(name))).await?;
        self.post(&route, &paused, TIMEOUT).await
    }

    pub async fn run_schedule(&self, name: &str, request: RunRequest) -> Result<ScheduleRun, ClientError> {
        if request.failed {
            self.require_channels().await?;
        }
        let route = self.channel_route(&format!("/schedules/{}/runs", segment(name))).await?;
        self.post(&route, &request, TIMEOUT).await
    }
}
