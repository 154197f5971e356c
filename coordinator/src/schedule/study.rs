//! A transaction on one study. All of a study's shards, trials and progress change through it.

use std::collections::HashSet;

use tokio::sync::MutexGuard;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Stage, Trial};
use tunefleet_shared::wire::{Best, Lease, Phase, StoredTrial, Verdict};

use super::SyncedSearch;
use crate::Coordinator;
use crate::catalog::Plan;
use crate::db::Transaction;
use crate::db::shards::{self, Closing, Row, State};
use crate::db::studies;
use crate::db::trials::{self, Origin, Ranking};
use crate::error::Result;
use crate::model::Progress;
use crate::policy::stopping;

pub(super) struct Study<'a> {
    pub coordinator: &'a Coordinator,
    pub plan: &'a Plan,
    pub tx: Transaction,
    pub progress: Progress,
    /// The study's search. It goes back into the cache only on commit, since after a rollback it would know of shards
    /// that do not exist.
    pub search: Option<SyncedSearch>,
    /// Leases that this transaction has cut short.
    pub revoked: Vec<Lease>,
    /// A shard was leased.
    pub served: bool,
    cache: MutexGuard<'a, Option<SyncedSearch>>,
    before: Progress,
}

impl<'a> Study<'a> {
    pub(super) async fn lock(coordinator: &'a Coordinator, plan: &'a Plan) -> Result<Self> {
        let mut cache = plan.search.lock().await;
        let mut tx = coordinator.db.begin().await?;
        let progress = studies::lock(&mut tx, plan.id).await?;
        let (search, before) = (cache.take(), progress.clone());
        Ok(Self {
            coordinator,
            plan,
            tx,
            progress,
            search,
            revoked: Vec::new(),
            served: false,
            cache,
            before,
        })
    }

    /// Moves on to the finals if screening is over, and commits. Returns the revoked leases.
    pub(super) async fn commit(mut self) -> Result<Vec<Lease>> {
        let screened =
            self.progress.exhausted && self.progress.open_shards == 0 && self.progress.verdict.is_none();
        if screened && !self.rerun_quarantined().await? {
            self.start_finals().await?;
        }
        let Self { coordinator, plan, mut tx, progress, search, revoked, served, mut cache, before } = self;
        if progress != before || served {
            studies::save(&mut tx, plan.id, &progress, served).await?;
        }
        let has_ended = progress.verdict.is_some() && before.verdict.is_none();
        // A sweep reads all of a job's studies. While others still have work, the regular one comes soon enough.
        let is_sweep_urgent =
            has_ended && !studies::any_offers(&mut tx, plan.job, plan.spec.platform).await?;
        tx.commit().await?;
        let waits = search.as_ref().is_some_and(|search| search.waits) && progress.open_shards == 0;
        *cache = search.filter(|_| !progress.exhausted);
        drop(cache);
        coordinator.metrics.trials.inc_by(progress.tally.trials() - before.tally.trials());
        let has_news = progress.waiting_shards > before.waiting_shards
            || progress.proposals.len() > before.proposals.len()
            || progress.finals_rounds > before.finals_rounds
            || progress.environments.len() > before.environments.len();
        if has_news || (waits && before.open_shards > 0) {
            coordinator.new_work.notify_waiters();
        }
        if has_ended {
            tracing::info!(job = %plan.job, study = %plan.id, key = plan.spec.key, device = %plan.spec.class, "a study has ended");
        }
        if is_sweep_urgent {
            coordinator.sweep_now.notify_one();
        }
        Ok(revoked)
    }

    /// Ends the screening if it has searched enough.
    pub(super) async fn stop_if_due(&mut self) -> Result<()> {
        let spec = &self.plan.spec;
        if stopping::is_reached(&spec.settings.search, &self.progress.tally, spec.space.configurations) {
            self.stop_screening().await?;
        }
        Ok(())
    }

    /// Gives up the configurations that have no trial yet. Re-checks and the finals still run.
    pub(super) async fn stop_screening(&mut self) -> Result<()> {
        if !self.progress.out_of_time && self.progress.phase() == Phase::Screening {
            self.progress.out_of_time = true;
            self.progress.exhausted = true;
            self.progress.proposals.clear();
            self.close(Closing::FirstRuns).await?;
        }
        Ok(())
    }

    pub(super) async fn add_shard(
        &mut self,
        stage: Stage,
        configs: Vec<Config>,
        rechecks: Option<String>,
    ) -> Result<Row> {
        self.progress.open_shards += 1;
        self.progress.waiting_shards += 1;
        shards::insert(&mut self.tx, self.plan.id, stage, configs, rechecks).await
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

    /// The shard, unless this lease of it has ended.
    pub(super) async fn leased(&mut self, lease: Lease) -> Result<Option<Row>> {
        let shard = shards::get(&mut self.tx, lease.shard).await?;
        Ok(Some(shard).filter(|shard| shard.state == State::Leased && shard.lease() == lease))
    }

    /// Puts a shard back in line.
    pub(super) async fn take_back(&mut self, shard: &mut Row) -> Result<()> {
        self.set_state(shard, State::Waiting);
        shards::save(&mut self.tx, shard).await
    }

    /// Stores a screening shard's trials, and returns those that were new.
    pub(super) async fn store<'t>(
        &mut self,
        shard: &mut Row,
        origin: Origin<'_>,
        reported: &'t [Trial],
    ) -> Result<Vec<&'t Trial>> {
        let added = trials::insert(&mut self.tx, self.plan.id, &self.plan.spec, origin, reported).await?;
        added.iter().for_each(|trial| self.count(trial));
        let answered: HashSet<_> = reported.iter().map(|trial| &trial.config).collect();
        shard.missing.retain(|&position| !answered.contains(&shard.configs[position]));
        if shard.missing.is_empty() {
            self.set_state(shard, State::Closed);
        }
        shards::save(&mut self.tx, shard).await?;
        Ok(added)
    }

    pub(super) async fn stored_trial(&mut self, config: &Config) -> Result<Option<StoredTrial>> {
        trials::get(&mut self.tx, self.plan.id, self.plan.spec.context, config).await
    }

    pub(super) async fn replace(&mut self, old: &StoredTrial, origin: Origin<'_>, new: &Trial) -> Result<()> {
        trials::replace(&mut self.tx, &self.plan.spec, old.number, origin, new).await?;
        self.progress.tally.remove(&old.trial);
        if self.progress.tally.best.is_none() {
            let fastest = trials::best(&mut self.tx, self.plan.id, Ranking::Time, 1).await?.pop();
            self.progress.tally.best =
                fastest.and_then(|trial| Some(Best { time_ms: trial.outcome.time()?, config: trial.config }));
        }
        self.count(new);
        Ok(())
    }

    fn count(&mut self, trial: &Trial) {
        let tally = &mut self.progress.tally;
        tally.add(trial);
        tally.last_gain = stopping::last_gain(tally, self.plan.spec.cost(trial).map(|cost| cost.median));
        if trial.config == self.plan.default && self.progress.verdict.is_none() {
            tally.default = Some(trial.outcome.clone());
        }
    }

    pub(super) async fn close(&mut self, which: Closing) -> Result<()> {
        self.revoked.extend(shards::close(&mut self.tx, self.plan.id, which).await?);
        (self.progress.open_shards, self.progress.waiting_shards) =
            shards::count_open(&mut self.tx, self.plan.id).await?;
        Ok(())
    }

    /// Ends the study. If it has ended already, the first verdict stands.
    pub(super) async fn end(&mut self, verdict: Verdict) -> Result<()> {
        let verdict = self.verdict_after_exchange(verdict).await?;
        self.progress.verdict.get_or_insert(verdict);
        self.progress.exhausted = true;
        self.close(Closing::All).await
    }
}
