//! The routes for workers.

use tunefleet_shared::wire::{Heartbeat, HeartbeatReply, LeaseRequest, Report, ReportReply, Shard, SlotId};

use crate::{Client, ClientError};

impl Client {
    pub async fn heartbeat(
        &self,
        slot: SlotId,
        heartbeat: &Heartbeat,
    ) -> Result<HeartbeatReply, ClientError> {
        self.post(&format!("/slots/{slot}/heartbeats"), heartbeat).await
    }

    pub async fn lease(&self, slot: SlotId, request: &LeaseRequest) -> Result<Option<Shard>, ClientError> {
        self.post(&format!("/slots/{slot}/leases"), request).await
    }

    pub async fn report(&self, slot: SlotId, report: &Report) -> Result<ReportReply, ClientError> {
        self.post(&format!("/slots/{slot}/reports"), report).await
    }

    /// Hands back all of the slot's shards.
    pub async fn leave(&self, slot: SlotId) -> Result<(), ClientError> {
        self.delete(&format!("/slots/{slot}")).await
    }
}
