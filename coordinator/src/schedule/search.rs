//! Keeps a study's search told of what the database holds.

use tokio::task::spawn_blocking;
use tunefleet_search::{Outset, Results, Searcher};
use tunefleet_shared::counters::search_figures;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Trial;
use tunefleet_shared::wire::ShardId;

use crate::Coordinator;
use crate::catalog::Plan;
use crate::db::studies;
use crate::db::trials::{self, Ranking};
use crate::db::{Connection, shards};
use crate::error::Result;
use crate::model::{Progress, Spec};
use crate::policy::sources;

/// How many of a source's fastest trials are read, besides its first page.
const BEST_OF_SOURCE: usize = 200;
/// Winners of other devices and sizes are tried first, but only this many, and one for each few trials of the
/// budget. The rest is left to the search.
const MAX_SEEDS: u128 = 16;
const TRIALS_PER_SEED: u128 = 4;

/// A search, and how much of the database it has been told of.
pub(crate) struct SyncedSearch {
    pub(super) searcher: Searcher,
    pub(super) last_shard: ShardId,
    last_trial: i64,
    pub(super) proposed: u64,
    /// It has nothing to propose until the open shards are in.
    pub(super) waits: bool,
    /// At how many trials of its own it looks at other studies again, and how many they had at the last look.
    hints: (u64, Option<u64>),
}

impl SyncedSearch {
    pub(super) async fn start(
        coordinator: &Coordinator,
        db: &mut Connection,
        plan: &Plan,
        progress: &Progress,
    ) -> Result<Self> {
        let Spec { settings, size, space, .. } = &plan.spec;
        let incumbents = progress.incumbent.iter().chain(&plan.named_incumbent);
        let mut first: Vec<_> = [&plan.default].into_iter().chain(incumbents).cloned().collect();
        let file = coordinator
            .wisdom_of(db, &plan.spec)
            .await?
            .filter(|_| !settings.search.no_transfer && settings.search.searcher_timeout_ms.is_none());
        let of_file = file.iter().flat_map(|file| file.configs_by_distance(*size, &plan.space));
        let seeds = plan
            .prior_winners
            .iter()
            .cloned()
            .chain(of_file)
            .filter(|config| plan.domain.point(config).is_some());
        let room = (settings.search.most_trials(space.configurations) / TRIALS_PER_SEED).min(MAX_SEEDS);
        first.extend(seeds.filter(|config| !first.contains(config)).take(room as usize).collect::<Vec<_>>());
        let outset = Outset {
            search: plan.spec.settings.search,
            first,
            block_parameters: plan.block_parameters.clone(),
        };
        let searcher = Searcher::new(outset, plan.domain.clone());
        Ok(Self {
            searcher,
            last_shard: ShardId(0),
            last_trial: 0,
            proposed: 0,
            waits: false,
            hints: (0, None),
        })
    }

    pub(super) fn learns(&self) -> bool {
        self.searcher.learns()
    }

    /// Tells the search what other coordinators, or this one before a restart, have stored.
    pub(super) async fn sync(&mut self, db: &mut Connection, plan: &Plan, progress: &Progress) -> Result<()> {
        while self.proposed != progress.proposed {
            let page = shards::proposed_after(db, plan.id, self.last_shard).await?;
            page.iter()
                .flat_map(|(_, configs)| configs)
                .for_each(|config| self.searcher.tell_proposed(config));
            match page.last() {
                Some((last, _)) => self.last_shard = *last,
                None => self.proposed = progress.proposed,
            }
        }
        self.searcher.tell_spent(progress.tally.spent_ms, progress.pace());
        while self.learns() {
            let page = trials::page(db, plan.id, self.last_trial).await?;
            for stored in &page {
                self.searcher
                    .tell_result(&stored.trial.config, plan.spec.cost(&stored.trial).map(|cost| cost.median));
                if let Some(timing) = stored.trial.outcome.timing() {
                    self.searcher.tell_figures(&stored.trial.config, search_figures(timing));
                }
            }
            let Some(last) = page.last() else { break };
            self.last_trial = last.number;
        }
        // With no shard open, what still lacks a trial has been skipped.
        if progress.open_shards == 0 {
            self.searcher.give_up_pending();
        }
        Ok(())
    }

    /// Gives the search the trials of related studies. It looks again each time that its own trials have doubled,
    /// since those studies may still be running.
    async fn gather_hints(&mut self, db: &mut Connection, plan: &Plan, own: u64) -> Result<()> {
        if !self.searcher.takes_hints() || own < self.hints.0 {
            return Ok(());
        }
        let relatives = if plan.spec.settings.search.no_transfer {
            Vec::new()
        } else {
            studies::relatives(db, &plan.spec).await?
        };
        let chosen = sources::choose(&plan.spec, relatives);
        let total = Some(chosen.iter().map(|(_, _, progress)| progress.tally.trials()).sum());
        if std::mem::replace(&mut self.hints, ((2 * own).max(8), total)).1 == total {
            return Ok(());
        }
        let mut all = plan.priors.clone();
        for (id, spec, _) in chosen {
            let mut read = trials::best(db, id, Ranking::Time, BEST_OF_SOURCE).await?;
            let first = trials::page(db, id, 0).await?.into_iter().map(|stored| stored.trial);
            read.extend(Vec::from_iter(
                first.filter(|trial| read.iter().all(|known| known.config != trial.config)),
            ));
            let convert = |trial: Trial| {
                let value = |name: &String| {
                    trial.config.0.get(spec.parameters.iter().position(|own| own == name)?).cloned()
                };
                let trial = Trial {
                    config: Config(plan.spec.parameters.iter().map(value).collect::<Option<_>>()?),
                    ..trial
                };
                // Where the objective has no value for it, time is the best guide.
                let cost = plan
                    .spec
                    .cost(&trial)
                    .map(|cost| cost.median)
                    .or(trial.outcome.time().map(|time| time.0));
                Some((trial.config, cost))
            };
            all.push(read.into_iter().filter_map(convert).collect::<Results>());
        }
        self.searcher.tell_hints(all);
        Ok(())
    }
}

impl Coordinator {
    /// Fits the study's model before its transaction starts, while the database is free for others.
    pub(super) async fn think(&self, plan: &Plan) -> Result<()> {
        let mut cache = plan.search.lock().await;
        if cache.as_ref().is_some_and(|search| !search.learns()) {
            return Ok(());
        }
        let mut db = self.db.connection().await?;
        let progress = studies::progress(&mut db, plan.id).await?;
        if progress.exhausted {
            return Ok(());
        }
        let mut search = match cache.take() {
            Some(search) => search,
            None => SyncedSearch::start(self, &mut db, plan, &progress).await?,
        };
        search.sync(&mut db, plan, &progress).await?;
        search.gather_hints(&mut db, plan, progress.tally.trials()).await?;
        drop(db);
        let think = move || {
            search.searcher.think();
            search
        };
        *cache = Some(spawn_blocking(think).await?);
        Ok(())
    }
}
