//! Answers a device that asks for work.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tunefleet_shared::trial::{Millis, Outcome, Stage};
use tunefleet_shared::wire::{Allocation, Brief, JobId, LeaseRequest, Shard, SlotId, StudyId};

use super::SyncedSearch;
use super::study::Study;
use crate::Coordinator;
use crate::db::shards::{self, Held, Row, State};
use crate::db::slots::{self, Asker};
use crate::db::studies;
use crate::error::Result;
use crate::model::Progress;
use crate::policy::retries::LOST_BEFORE_ALONE;
use crate::policy::{shard_size, turns};

const MAX_WAIT: Duration = Duration::from_secs(30);
/// How often a waiting request looks at the database. Work that another coordinator has created wakes nobody here.
const POLL: Duration = Duration::from_secs(1);

impl Coordinator {
    /// Waits a while for work if there is none, or until `abandoned`.
    pub(crate) async fn lease(
        &self,
        slot: SlotId,
        request: &LeaseRequest,
        allocation: Allocation,
        abandoned: &CancellationToken,
    ) -> Result<Option<Shard>> {
        let began = Instant::now();
        let deadline = began + request.wait_ms.to_duration().min(MAX_WAIT);
        let leased = shards::leased_to(&mut *self.db.connection().await?, slot).await?;
        self.take_back(leased.into_iter().filter(|held| !request.holding.contains(&held.lease))).await?;
        loop {
            let new_work = self.new_work.notified();
            let asker = slots::asker(&mut *self.db.connection().await?, slot).await?;
            let time_left_ms =
                allocation.time_left_ms.map(|left| Millis(left.0 - Millis::from(began.elapsed()).0));
            if !asker.quarantined
                && let Some(shard) =
                    self.find_shard(&asker, request, Allocation { time_left_ms, ..allocation }).await?
            {
                self.metrics.leases.inc();
                return Ok(Some(shard));
            }
            // An idle fleet looks at the database about a hundred times a second at most.
            let pause = POLL.max(shard_size::report_interval(asker.devices).to_duration());
            let wait = timeout_at(deadline.min(Instant::now() + pause), new_work);
            if abandoned.run_until_cancelled(wait).await.is_none() || Instant::now() >= deadline {
                return Ok(None);
            }
        }
    }

    async fn find_shard(
        &self,
        asker: &Asker,
        request: &LeaseRequest,
        allocation: Allocation,
    ) -> Result<Option<Shard>> {
        let offers = studies::offers(&mut *self.db.connection().await?, asker, request.job).await?;
        for job in turns::order(offers) {
            if let Some(shard) = self.lease_from_job(job, asker, request, allocation).await? {
                return Ok(Some(shard));
            }
        }
        let mut db = self.db.connection().await?;
        if asker.devices > 1
            && shards::leased_to(&mut db, asker.slot).await?.is_empty()
            && let Some(straggler) = shards::straggler(&mut db, asker, request.job).await?
        {
            drop(db);
            return self.reissue(straggler, asker, allocation).await;
        }
        Ok(None)
    }

    /// Tries the job's studies in their order. The first usually has work, so they are fetched a few at a time.
    async fn lease_from_job(
        &self,
        job: JobId,
        asker: &Asker,
        request: &LeaseRequest,
        allocation: Allocation,
    ) -> Result<Option<Shard>> {
        let mut first_entry = 0;
        loop {
            let page = studies::offering(&mut *self.db.connection().await?, asker, job, first_entry).await?;
            if page.is_empty() {
                return Ok(None);
            }
            for (study, entry) in page {
                if let Some(shard) = self.lease_from(study, asker, request, allocation).await? {
                    return Ok(Some(shard));
                }
                first_entry = entry + 1;
            }
        }
    }

    async fn lease_from(
        &self,
        id: StudyId,
        asker: &Asker,
        request: &LeaseRequest,
        allocation: Allocation,
    ) -> Result<Option<Shard>> {
        let plan = self.plan(id).await?;
        loop {
            self.think(&plan).await?;
            let mut study = Study::lock(self, &plan).await?;
            let room = shard_size::capacity(allocation, study.progress.pace());
            let row = study.next_shard(asker, request, room).await?;
            let reused_whole = row.as_ref().is_some_and(|row| row.state == State::Closed);
            let shard = match row.filter(|_| !reused_whole) {
                Some(row) => Some(study.lease_out(row, asker).await?),
                None => None,
            };
            study.commit().await?;
            if !reused_whole {
                return Ok(shard);
            }
        }
    }

    /// Lets an idle device run a shard from its end while the first device goes on from its start.
    async fn reissue(&self, straggler: Held, asker: &Asker, allocation: Allocation) -> Result<Option<Shard>> {
        let plan = self.plan(straggler.study).await?;
        let mut study = Study::lock(self, &plan).await?;
        let mut shard = None;
        let room = shard_size::capacity(allocation, study.progress.pace());
        if let Some(mut row) = study
            .leased(straggler.lease)
            .await?
            .filter(|row| row.missing.len() <= room && !study.is_barred(&asker.uuid))
        {
            row.missing.reverse();
            shard = Some(study.lease_out(row, asker).await?);
        }
        study.commit().await.map(|_| shard)
    }
}

impl Study<'_> {
    /// The next shard for a device. It takes at most as long as `room` screening trials.
    async fn next_shard(
        &mut self,
        asker: &Asker,
        request: &LeaseRequest,
        room: usize,
    ) -> Result<Option<Row>> {
        if self.is_barred(&asker.uuid) {
            self.end_if_all_are_barred().await?;
            return Ok(None);
        }
        let Progress { environments, proposed, verdict, .. } = &self.progress;
        if self.plan.spec.reuses && environments.is_empty() && *proposed == 0 && verdict.is_none() {
            if request.surveys {
                return self.probe(asker, room).await;
            }
            self.progress.environments.push(None);
            self.close(shards::Closing::All).await?;
        }
        // A worker that does not survey its environment is too old to have the sanitizers.
        if self.progress.awaiting_sanitizers.is_some() && !request.surveys {
            return Ok(None);
        }
        if let Some(row) = self.waiting_shard(&asker.uuid, room).await? {
            return Ok(Some(row));
        }
        if !self.progress.exhausted
            && room > 0
            && let Some(row) = self.cut_shard(request.width, asker.devices, room).await?
        {
            return Ok(Some(row));
        }
        // The remaining shards re-check this device's failures. With no other device to run them, accept the failures.
        if room > 0
            && self.progress.exhausted
            && self.progress.waiting_shards > 0
            && !self.has_peer(&asker.uuid).await?
        {
            self.close(shards::Closing::WaitingRechecks).await?;
            return self.waiting_shard(crate::db::trials::NOBODY, room).await;
        }
        Ok(None)
    }

    /// Stored trials can be reused only once a device has told its environment. So the first shard has no
    /// configurations, and asks for nothing else.
    async fn probe(&mut self, asker: &Asker, room: usize) -> Result<Option<Row>> {
        if self.progress.open_shards == 0 {
            self.add_shard(Stage::Screening, Vec::new(), None).await?;
        }
        self.waiting_shard(&asker.uuid, room).await
    }

    async fn waiting_shard(&mut self, device: &str, room: usize) -> Result<Option<Row>> {
        if self.progress.waiting_shards == 0 || room == 0 {
            return Ok(None);
        }
        let Some(id) = shards::first_waiting(&mut self.tx, self.plan.id, device).await? else {
            return Ok(None);
        };
        let mut row = shards::get(&mut self.tx, id).await?;
        if row.stage == Stage::Finals {
            return Ok(Some(row).filter(|row| shard_size::weight(row.stage, row.missing.len()) <= room));
        }
        // Several workers have died on this shard, so one of its configurations may be the cause. They are then
        // handed out one at a time.
        let most = if row.lost < LOST_BEFORE_ALONE { room } else { 1 };
        if row.missing.len() <= most {
            return Ok(Some(row));
        }
        let part = row.missing.drain(..most).map(|position| row.configs[position].clone()).collect();
        shards::save(&mut self.tx, &row).await?;
        let part = self.add_shard(Stage::Screening, part, row.rechecks).await?;
        Ok(Some(Row { lost: row.lost, ..part }))
    }

    async fn lease_out(&mut self, mut row: Row, asker: &Asker) -> Result<Shard> {
        // A second device may run a shard only once, and not after a worker has died on it: a configuration that
        // kills workers must not be passed around.
        let may_reissue = row.state == State::Waiting
            && row.lost == 0
            && row.stage == Stage::Screening
            && row.rechecks.is_none();
        let patience = may_reissue.then(|| shard_size::patience(self.progress.pace()).to_duration());
        row.attempt += 1;
        self.set_state(&mut row, State::Leased);
        self.served = true;
        shards::lease(&mut self.tx, &row, asker.slot, self.coordinator.lease, patience).await?;
        Ok(Shard {
            lease: row.lease(),
            problem: self.plan.spec.problem,
            protocol: self.plan.spec.settings.protocol,
            stage: row.stage,
            configs: row.missing.iter().map(|&position| row.configs[position].clone()).collect(),
            alone: row.lost >= LOST_BEFORE_ALONE,
            report_ms: shard_size::report_interval(asker.devices),
            brief: self.brief(asker, row.stage),
        })
    }

    fn brief(&mut self, asker: &Asker, stage: Stage) -> Brief {
        let counters = self.counters_to_read(stage);
        let (plan, Progress { tally, yardstick, awaiting_sanitizers, .. }) = (self.plan, &mut self.progress);
        let default_runs =
            plan.domain.point(&plan.default).is_some() && !matches!(tally.default, Some(Outcome::Failed(_)));
        if !default_runs && yardstick.is_none() {
            *yardstick = tally.best.as_ref().map(|best| best.config.clone());
        }
        let is_race = plan.spec.objective.is_none();
        Brief {
            study: Some(plan.id),
            best_ms: tally.best.as_ref().map(|best| best.time_ms),
            is_race,
            sanitize: awaiting_sanitizers.is_some(),
            counters,
            learns: self.search.as_ref().is_some_and(SyncedSearch::learns),
            yardstick: yardstick
                .as_ref()
                .or(default_runs.then_some(&plan.default))
                .filter(|_| is_race && asker.devices > 1)
                .cloned(),
        }
    }
}
