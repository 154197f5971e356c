//! Devices come, keep their leases alive, and go.

use std::time::Duration;

use tunefleet_shared::wire::{Heartbeat, HeartbeatReply, SlotId};

use super::study::Study;
use crate::Coordinator;
use crate::db::shards::{self, Held};
use crate::db::slots;
use crate::error::Result;

const SWEEP: Duration = Duration::from_secs(1);

impl Coordinator {
    pub(crate) async fn heartbeat(&self, slot: SlotId, heartbeat: &Heartbeat) -> Result<HeartbeatReply> {
        let mut db = self.db.connection().await?;
        slots::announce(&mut db, slot, heartbeat).await?;
        let mut revoked = Vec::new();
        for &lease in &heartbeat.holding {
            if !shards::extend(&mut db, lease, self.lease).await? {
                revoked.push(lease);
            }
        }
        Ok(HeartbeatReply { interval_ms: (self.lease / 4).into(), revoked })
    }

    pub(crate) async fn leave(&self, slot: SlotId) -> Result<()> {
        let mut db = self.db.connection().await?;
        slots::remove(&mut db, slot).await?;
        let leased = shards::leased_to(&mut db, slot).await?;
        drop(db);
        self.take_back(leased).await
    }

    /// Takes back all shards at once. For a coordinator whose workers ended with its last process.
    pub async fn forget_workers(&self) -> anyhow::Result<()> {
        let all = slots::all(&mut *self.db.connection().await?).await?;
        for slot in all {
            self.leave(slot).await?;
        }
        Ok(())
    }

    pub(super) async fn take_back(&self, leases: impl IntoIterator<Item = Held>) -> Result<()> {
        for held in leases {
            let plan = self.plan(held.study).await?;
            let mut study = Study::lock(self, &plan).await?;
            study.take_back(held.lease).await?;
            study.commit().await?;
        }
        Ok(())
    }

    pub(crate) async fn keep_sweeping(&self) {
        while self.stopping.run_until_cancelled(tokio::time::sleep(SWEEP)).await.is_some() {
            if let Err(error) = self.sweep().await {
                tracing::warn!(%error, "cannot expire leases");
            }
        }
    }

    async fn sweep(&self) -> Result<()> {
        let mut db = self.db.connection().await?;
        slots::remove_silent(&mut db, self.lease).await?;
        let expired = shards::expired(&mut db).await?;
        drop(db);
        self.take_back(expired).await?;
        self.settle_all().await
    }
}
