//! The routes for workers.

use std::time::Duration;

use reqwest::Method;
use tunefleet_shared::Digest;
use tunefleet_shared::wire::{
    Allocation, Heartbeat, HeartbeatReply, LeaseRequest, Report, ReportReply, Shard, SlotId,
};

use crate::{Client, ClientError, TIMEOUT};

/// A heartbeat that is lost on the way must be repeated well within a lease.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long to wait for the shared compile cache. After this, compiling would have been quicker.
const CACHE_TIMEOUT: Duration = Duration::from_secs(10);

impl Client {
    pub async fn heartbeat(
        &self,
        slot: SlotId,
        heartbeat: &Heartbeat,
    ) -> Result<HeartbeatReply, ClientError> {
        self.post(&format!("/slots/{slot}/heartbeats"), heartbeat, HEARTBEAT_TIMEOUT).await
    }

    pub async fn lease(&self, slot: SlotId, request: &LeaseRequest) -> Result<Option<Shard>, ClientError> {
        self.lease_within(slot, request, Allocation::default()).await
    }

    /// Leases a shard that can be finished in what is left of the worker's allocation.
    pub async fn lease_within(
        &self,
        slot: SlotId,
        request: &LeaseRequest,
        allocation: Allocation,
    ) -> Result<Option<Shard>, ClientError> {
        let finish = |own: reqwest::RequestBuilder| own.query(&allocation).json(request).timeout(TIMEOUT);
        Ok(self.send(Method::POST, &format!("/slots/{slot}/leases"), finish).await?.json().await?)
    }

    pub async fn report(&self, report: &Report) -> Result<ReportReply, ClientError> {
        self.post("/reports", report, TIMEOUT).await
    }

    /// An entry of the shared compile cache.
    pub async fn binary(&self, key: Digest) -> Result<Vec<u8>, ClientError> {
        let response = self
            .send(Method::GET, &format!("/binaries/{key}"), |request| request.timeout(CACHE_TIMEOUT))
            .await?;
        Ok(response.bytes().await?.into())
    }

    pub async fn share_binary(&self, key: Digest, entry: &[u8]) -> Result<(), ClientError> {
        self.send(Method::PUT, &format!("/binaries/{key}"), |request| {
            request.timeout(CACHE_TIMEOUT).body(entry.to_vec())
        })
        .await
        .map(drop)
    }

    /// Hands back all of the slot's shards.
    pub async fn leave(&self, slot: SlotId) -> Result<(), ClientError> {
        self.delete(&format!("/slots/{slot}")).await
    }
}
