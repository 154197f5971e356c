//! Devices come, keep their leases alive, and go.

use tunefleet_shared::device::Device;
use tunefleet_shared::wire::{Heartbeat, HeartbeatReply, MAX_SHARD, SlotId};

use super::study::Study;
use crate::Coordinator;
use crate::access::Caller;
use crate::db::log::{self, Effect};
use crate::db::quarantine::Cause;
use crate::db::shards::{self, Held};
use crate::db::{pools, quarantine, slots};
use crate::error::{Error, Result, check_name};

/// A machine with every known fault reports a tenth of this.
const MAX_FINDINGS_BYTES: usize = 64 << 10;

impl Coordinator {
    pub(crate) async fn heartbeat(
        &self,
        slot: SlotId,
        heartbeat: &Heartbeat,
        caller: &Caller,
    ) -> Result<HeartbeatReply> {
        let Device { uuid, class, toolchain, .. } = &heartbeat.device;
        for text in [uuid, &class.name, &heartbeat.host]
            .into_iter()
            .chain(toolchain.0.iter().flat_map(<[_; 2]>::from))
        {
            check_name("each name of a device, its host and its toolchain", text)?;
        }
        if serde_json::to_vec(&heartbeat.findings)?.len() > MAX_FINDINGS_BYTES {
            return Err(Error::TooLarge(format!(
                "a device's findings may have {} KiB",
                MAX_FINDINGS_BYTES >> 10
            )));
        }
        if class.is_simulated() && !self.allows_replay {
            return Err(Error::Forbidden(
                "this coordinator takes no simulated devices; start it with --allow-replay".into(),
            ));
        }
        let mut db = self.db.connection().await?;
        if slots::announce(&mut db, slot, heartbeat).await? {
            if let Some(request) = &caller.request {
                pools::note_arrival(&mut db, request, &heartbeat.device).await?;
            }
            tracing::info!(host = heartbeat.host, device = %class, uuid, %toolchain, "a device has joined");
            self.sweep_now.notify_one();
        }
        let mut revoked = Vec::new();
        for &lease in heartbeat.holding.iter().take(MAX_SHARD) {
            if !shards::extend(&mut db, lease, self.lease).await? {
                revoked.push(lease);
            }
        }
        let quarantine = quarantine::reason(&mut db, uuid).await?;
        Ok(HeartbeatReply { interval_ms: (self.lease / 4).into(), revoked, quarantine })
    }

    pub(crate) async fn leave(&self, slot: SlotId) -> Result<()> {
        let mut db = self.db.connection().await?;
        slots::remove(&mut db, slot).await?;
        let leased = shards::leased_to(&mut db, slot).await?;
        drop(db);
        self.take_back(leased).await
    }

    /// The device finishes the shards that it holds, and gets no more.
    pub(crate) async fn drain(&self, caller: &Caller, uuid: &str) -> Result<()> {
        caller.may_change_the_fleet()?;
        let mut tx = self.db.begin().await?;
        if slots::fleet(&mut tx).await?.iter().all(|known| known.device.uuid != uuid) {
            return Err(Error::NotFound(format!("a connected device `{uuid}`")));
        }
        quarantine::add(&mut tx, uuid, Cause::Drained, &format!("drained by {}", caller.name)).await?;
        log::add(&mut tx, None, &caller.did(format!("drained the device {uuid}")), Effect::None).await?;
        Ok(tx.commit().await?)
    }

    /// Gives a quarantined or drained device work again.
    pub(crate) async fn readmit(&self, caller: &Caller, uuid: &str) -> Result<()> {
        caller.may_change_the_fleet()?;
        check_name("a device's UUID", uuid)?;
        let mut tx = self.db.begin().await?;
        quarantine::release(&mut tx, uuid).await?;
        log::add(&mut tx, None, &caller.did(format!("released the device {uuid}")), Effect::None).await?;
        Ok(tx.commit().await?)
    }

    /// Takes back all shards and ends all quarantines. For a coordinator whose workers ended
    /// with its last process.
    pub async fn forget_workers(&self) -> anyhow::Result<()> {
        quarantine::release_all(&mut *self.db.connection().await?).await?;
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
            if let Some(mut shard) = study.leased(held.lease).await? {
                study.take_back(&mut shard).await?;
            }
            study.commit().await?;
        }
        Ok(())
    }
}
