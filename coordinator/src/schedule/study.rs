//! A transaction on one study. All of a study's shards, trials and progress change through it.

use tokio::sync::MutexGuard;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Outcome, Stage, Trial};
use tunefleet_shared::wire::{Lease, Verdict};

use super::SyncedSearch;
use crate::Coordinator;
use crate::catalog::Plan;
use crate::db::shards::{self, Row, State};
use crate::db::studies::{self, Progress};
use crate::db::{Transaction, trials};
use crate::error::Result;

pub(super) struct Study<'a> {
    pub coordinator: &'a Coordinator,
    pub plan: &'a Plan,
    pub tx: Transaction,
    pub progress: Progress,
    /// Goes back into the cache only on commit, since it may know of shards that are rolled back.
    pub search: Option<SyncedSearch>,
    /// Leases that this transaction has cut short.
    pub revoked: Vec<Lease>,
    cache: MutexGuard<'a, Option<SyncedSearch>>,
    before: Progress,
}

impl<'a> Study<'a> {
    pub(super) async fn lock(coordinator: &'a Coordinator, plan: &'a Plan) -> Result<Self> {
        let mut cache = plan.search.lock().await;
        let mut tx = coordinator.db.begin().await?;
        let progress = studies::lock(&mut tx, plan.id).await?;
        let (search, before) = (cache.take(), progress.clone());
        Ok(Self { coordinator, plan, tx, progress, search, revoked: Vec::new(), cache, before })
    }

    /// Moves on to the finals if screening is over, and commits. Returns the revoked leases.
    pub(super) async fn commit(mut self) -> Result<Vec<Lease>> {
        if self.progress.exhausted && self.progress.open_shards == 0 && self.progress.verdict.is_none() {
            self.start_finals().await?;
        }
        let Self { coordinator, plan, mut tx, progress, search, revoked, mut cache, before } = self;
        if progress != before {
            studies::save(&mut tx, plan.id, &progress).await?;
        }
        tx.commit().await?;
        let waits = search.as_ref().is_some_and(|search| search.waits) && progress.open_shards == 0;
        *cache = search.filter(|_| !progress.exhausted);
        drop(cache);
        if progress.waiting_shards > before.waiting_shards || (waits && before.open_shards > 0) {
            coordinator.new_work.notify_waiters();
        }
        if progress.verdict.is_some() && before.verdict.is_none() {
            coordinator.settle(plan.job).await?;
        }
        Ok(revoked)
    }

    pub(super) async fn add_shard(&mut self, stage: Stage, configs: Vec<Config>) -> Result<Row> {
        self.progress.open_shards += 1;
        self.progress.waiting_shards += 1;
        shards::insert(&mut self.tx, self.plan.id, stage, configs).await
    }

    /// Changes a shard's state in memory, and the study's counts with it.
    pub(super) fn set_state(&mut self, shard: &mut Row, state: State) {
        let Progress { open_shards, waiting_shards, .. } = &mut self.progress;
        *open_shards =
            *open_shards + u64::from(state != State::Closed) - u64::from(shard.state != State::Closed);
        *waiting_shards =
            *waiting_shards + u64::from(state == State::Waiting) - u64::from(shard.state == State::Waiting);
        shard.state = state;
    }

    /// Puts a leased shard back in line, unless that lease has ended already.
    pub(super) async fn take_back(&mut self, lease: Lease) -> Result<bool> {
        let mut shard = shards::get(&mut self.tx, lease.shard).await?;
        let current = shard.state == State::Leased && shard.lease() == lease;
        if current {
            self.set_state(&mut shard, State::Waiting);
            shards::save(&mut self.tx, &shard).await?;
        }
        Ok(current)
    }

    /// Stores a screening shard's trials, and returns how many were new.
    pub(super) async fn store(&mut self, shard: &mut Row, reported: &[Trial]) -> Result<usize> {
        let added = trials::insert(&mut self.tx, self.plan.id, self.plan.spec.context, reported).await?;
        let tally = &mut self.progress.tally;
        for trial in &added {
            match &trial.outcome {
                Outcome::Failed(failure) => *tally.failed.entry(failure.kind).or_default() += 1,
                Outcome::Ok(timing) => {
                    tally.ok += 1;
                    if tally.best.as_ref().is_none_or(|(_, best)| timing.median() < *best) {
                        tally.best = Some((trial.config.clone(), timing.median()));
                    }
                }
            }
            if trial.config == self.plan.default {
                tally.default = Some(trial.outcome.clone());
            }
        }
        shard
            .missing
            .retain(|&position| !reported.iter().any(|trial| trial.config == shard.configs[position]));
        if shard.missing.is_empty() {
            self.set_state(shard, State::Closed);
        }
        shards::save(&mut self.tx, shard).await?;
        Ok(added.len())
    }

    /// Cuts no more screening shards, and drops the open ones.
    pub(super) async fn stop_screening(&mut self) -> Result<()> {
        self.revoked.extend(shards::close_all(&mut self.tx, self.plan.id).await?);
        (self.progress.exhausted, self.progress.open_shards, self.progress.waiting_shards) = (true, 0, 0);
        Ok(())
    }

    pub(super) async fn end(&mut self, verdict: Verdict) -> Result<()> {
        self.progress.verdict = Some(verdict);
        self.stop_screening().await
    }
}
