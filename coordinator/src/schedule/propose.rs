//! Cuts the next screening shard from a study's search.

use tokio::task::spawn_blocking;
use tunefleet_shared::trial::{Millis, Stage};

use super::SyncedSearch;
use super::study::Study;
use crate::db::shards::{self, Row};
use crate::db::trials::{self, Origin, REUSED};
use crate::error::Result;
use crate::policy::shard_size::{self, Situation};

impl Study<'_> {
    /// Makes a shard of the search's next proposals. It is closed already if earlier studies had all of its trials.
    pub(super) async fn cut_shard(
        &mut self,
        width: usize,
        devices: usize,
        most: usize,
    ) -> Result<Option<Row>> {
        let mut search = match self.search.take() {
            Some(search) => search,
            None => SyncedSearch::start(self.coordinator, &mut self.tx, self.plan, &self.progress).await?,
        };
        search.sync(&mut self.tx, self.plan, &self.progress).await?;
        let (spec, tally) = (&self.plan.spec, &self.progress.tally);
        // An estimate of the space's size is no limit.
        let limit = Some(spec.settings.search.most_trials(spec.space.configurations))
            .filter(|&most| spec.space.exact || most < spec.space.configurations);
        let limit = limit.and_then(|most| u64::try_from(most).ok()).unwrap_or(u64::MAX);
        let mut remaining = limit.saturating_sub(self.progress.proposed);
        if !self.progress.proposals.is_empty() {
            remaining = remaining.min(self.progress.proposals.len() as u64);
        }
        let size = shard_size::choose(Situation {
            width,
            // A study that has only reused trials so far has no pace. It is given a fast one, so that it goes
            // through stored trials in large shards.
            pace: self.progress.pace().or((tally.reused > 0).then_some(Millis(50.0))),
            proposed: self.progress.proposed,
            remaining,
            devices,
            learns: search.searcher.learns(),
        })
        .min(most);

        let (mut search, mut batch) = spawn_blocking(move || {
            let batch = search.searcher.ask(size);
            (search, batch)
        })
        .await?;
        while batch.configs.len() < size
            && let Some(proposal) = self.progress.proposals.pop_front()
        {
            batch.configs.extend(search.searcher.admit(&proposal));
        }
        self.progress.proposed += batch.configs.len() as u64;
        self.progress.exhausted = batch.last || self.progress.proposed >= limit;
        (search.proposed, search.waits) = (self.progress.proposed, batch.configs.len() < size);
        if batch.configs.is_empty() {
            self.search = Some(search);
            return Ok(None);
        }
        let mut shard = self.add_shard(Stage::Screening, batch.configs, None).await?;
        search.last_shard = shard.id;
        self.search = Some(search);
        if spec.reuses {
            let environment = self.progress.environments.first().copied().flatten();
            let mut earlier = trials::newest(&mut self.tx, spec.context, environment, &shard.configs).await?;
            let counters = self.counters_to_read(Stage::Screening);
            earlier.retain(|trial| {
                trial.outcome.timing().is_none_or(|timing| timing.counters.has_all(&counters))
            });
            self.progress.tally.reused +=
                self.store(&mut shard, Origin::named(REUSED), &earlier).await?.len() as u64;
            self.stop_if_due().await?;
            shard = shards::get(&mut self.tx, shard.id).await?;
        }
        Ok(Some(shard))
    }
}
