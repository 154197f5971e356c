//! Answers a device that asks for work.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use tunefleet_shared::wire::{LeaseRequest, Shard, SlotId, StudyId};

use super::study::Study;
use crate::Coordinator;
use crate::db::shards::{self, Row, State};
use crate::db::{slots, studies};
use crate::error::Result;

const MAX_WAIT: Duration = Duration::from_secs(30);
/// Work that another coordinator created wakes nobody here.
const POLL: Duration = Duration::from_secs(2);

impl Coordinator {
    /// Waits a while for work if there is none.
    pub(crate) async fn lease(&self, slot: SlotId, request: &LeaseRequest) -> Result<Option<Shard>> {
        let deadline = Instant::now() + request.wait_ms.to_duration().min(MAX_WAIT);
        let leased = shards::leased_to(&mut *self.db.connection().await?, slot).await?;
        self.take_back(leased.into_iter().filter(|held| !request.holding.contains(&held.lease))).await?;
        loop {
            let new_work = self.new_work.notified();
            if let Some(shard) = self.find_shard(slot, request).await? {
                return Ok(Some(shard));
            }
            let wait = timeout_at(deadline.min(Instant::now() + POLL), new_work);
            if self.stopping.run_until_cancelled(wait).await.is_none() || Instant::now() >= deadline {
                return Ok(None);
            }
        }
    }

    async fn find_shard(&self, slot: SlotId, request: &LeaseRequest) -> Result<Option<Shard>> {
        let mut db = self.db.connection().await?;
        let platform = slots::platform(&mut db, slot).await?;
        let devices = slots::count(&mut db, platform).await?;
        let offering = studies::offering(&mut db, platform, request.job).await?;
        drop(db);
        for study in offering {
            if let Some(shard) = self.lease_from(study, slot, request.width, devices).await? {
                return Ok(Some(shard));
            }
        }
        Ok(None)
    }

    async fn lease_from(
        &self,
        id: StudyId,
        slot: SlotId,
        width: usize,
        devices: usize,
    ) -> Result<Option<Shard>> {
        let plan = self.plan(id).await?;
        loop {
            let mut study = Study::lock(self, &plan).await?;
            let row = match study.waiting_shard().await? {
                None if !study.progress.exhausted => study.cut_shard(width, devices).await?,
                waiting => waiting,
            };
            let reused_whole = row.as_ref().is_some_and(|row| row.state == State::Closed);
            let shard = match row.filter(|_| !reused_whole) {
                Some(row) => Some(study.lease_out(row, slot).await?),
                None => None,
            };
            study.commit().await?;
            if !reused_whole {
                return Ok(shard);
            }
        }
    }
}

impl Study<'_> {
    async fn waiting_shard(&mut self) -> Result<Option<Row>> {
        if self.progress.waiting_shards > 0
            && let Some(id) = shards::first_waiting(&mut self.tx, self.plan.id).await?
        {
            return shards::get(&mut self.tx, id).await.map(Some);
        }
        Ok(None)
    }

    async fn lease_out(&mut self, mut row: Row, slot: SlotId) -> Result<Shard> {
        row.attempt += 1;
        self.set_state(&mut row, State::Leased);
        shards::lease(&mut self.tx, &row, slot, self.coordinator.lease).await?;
        Ok(Shard {
            lease: row.lease(),
            problem: self.plan.spec.problem,
            protocol: self.plan.spec.settings.protocol,
            stage: row.stage,
            configs: row.missing.iter().map(|&position| row.configs[position].clone()).collect(),
        })
    }
}
