//! Cuts the next screening shard from a study's search.

use tokio::task::spawn_blocking;
use tunefleet_shared::trial::{Millis, Stage};
use tunefleet_shared::wire::ShardId;

use super::study::Study;
use crate::db::shards::{self, Row};
use crate::db::trials;
use crate::error::Result;
use crate::policy::shard_size::{self, Situation};
use crate::search::Searcher;

/// A search, and how much of the database it has been told of.
pub(crate) struct SyncedSearch {
    searcher: Searcher,
    last_shard: ShardId,
    last_trial: i64,
    proposed: u64,
    /// It has nothing to propose until the open shards are in.
    pub(super) waits: bool,
}

impl Study<'_> {
    /// The shard is closed already if earlier studies had all of its trials.
    pub(super) async fn cut_shard(&mut self, width: usize, devices: usize) -> Result<Option<Row>> {
        let mut search = self.synced_search().await?;
        let (spec, tally) = (&self.plan.spec, &self.progress.tally);
        let space = if spec.space.exact { spec.space.configurations } else { u128::MAX };
        let limit = space.min(spec.settings.search.max_evals.unwrap_or(u64::MAX).into()) as u64;
        let size = shard_size::choose(Situation {
            width,
            // A study that has only reused trials so far takes large strides through them.
            pace: self.pace().or((tally.reused > 0).then_some(Millis(50.0))),
            proposed: self.progress.proposed,
            remaining: limit.saturating_sub(self.progress.proposed),
            devices,
            learns: search.searcher.learns(),
        });
        search.searcher.tell_spent(tally.spent_ms);
        let (mut search, batch) = spawn_blocking(move || {
            let batch = search.searcher.ask(size);
            (search, batch)
        })
        .await?;
        self.progress.proposed += batch.configs.len() as u64;
        self.progress.exhausted = batch.last || self.progress.proposed >= limit;
        (search.proposed, search.waits) = (self.progress.proposed, batch.configs.len() < size);
        if batch.configs.is_empty() {
            self.search = Some(search);
            return Ok(None);
        }
        let mut shard = self.add_shard(Stage::Screening, batch.configs, None).await?;
        self.search = Some(SyncedSearch { last_shard: shard.id, ..search });
        if spec.reuses {
            let earlier = trials::newest(&mut self.tx, spec.context, &shard.configs).await?;
            self.progress.tally.reused +=
                self.store(&mut shard, trials::REUSED, &earlier).await?.len() as u64;
        }
        Ok(Some(shard))
    }

    /// Tells the search what other coordinators, or this one before a restart, have stored.
    async fn synced_search(&mut self) -> Result<SyncedSearch> {
        let plan = self.plan;
        let mut search = self.search.take().unwrap_or_else(|| SyncedSearch {
            searcher: Searcher::new(
                &plan.spec.settings.search,
                plan.domain.clone(),
                &plan.default,
                &plan.block_parameters,
            ),
            last_shard: ShardId(0),
            last_trial: 0,
            proposed: 0,
            waits: false,
        });
        while search.proposed != self.progress.proposed {
            let page = shards::proposed_after(&mut self.tx, plan.id, search.last_shard).await?;
            page.iter()
                .flat_map(|(_, configs)| configs)
                .for_each(|config| search.searcher.tell_proposed(config));
            match page.last() {
                Some((last, _)) => search.last_shard = *last,
                None => search.proposed = self.progress.proposed,
            }
        }
        while search.searcher.learns() {
            let page = trials::page(&mut self.tx, plan.id, search.last_trial).await?;
            page.iter().for_each(|stored| {
                search
                    .searcher
                    .tell_result(&stored.trial.config, plan.spec.cost(&stored.trial).map(|cost| cost.median))
            });
            let Some(last) = page.last() else { break };
            search.last_trial = last.number;
        }
        Ok(search)
    }
}
