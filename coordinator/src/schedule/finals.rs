//! Sets up a study's finals, and gives the verdict.

use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Stage, Trial};
use tunefleet_shared::wire::{Finals, Verdict};

use super::study::Study;
use crate::db::shards::{self, Row, State};
use crate::db::{jobs, trials};
use crate::error::Result;
use crate::policy::failures::Causes;
use crate::policy::finals::{self, CONTENDERS, MAX_ROUNDS};

impl Study<'_> {
    pub(super) async fn start_finals(&mut self) -> Result<()> {
        let skip = self.progress.finals_rounds * CONTENDERS;
        let contenders = trials::fastest(&mut self.tx, self.plan.id, skip, CONTENDERS).await?;
        let field = finals::field(self.standing().await?, contenders, &self.progress.disqualified);
        if field.is_empty() {
            return self.end_without_winner().await;
        }
        self.progress.finals_rounds += 1;
        self.add_shard(Stage::Finals, field).await.map(drop)
    }

    /// The incumbent and the default, where they are valid and have not failed.
    async fn standing(&mut self) -> Result<Vec<Config>> {
        let plan = self.plan;
        let (_, submission) = jobs::get(&mut self.tx, plan.job).await?;
        let incumbent = submission.entries[plan.entry].incumbents.get(&plan.spec.class.name);
        let mut standing = Vec::new();
        for point in
            incumbent.into_iter().chain([&plan.default]).filter_map(|config| plan.domain.point(config))
        {
            let config = plan.domain.config(&point);
            if !trials::has_failed(&mut self.tx, plan.id, plan.spec.context, &config).await? {
                standing.push(config);
            }
        }
        Ok(standing)
    }

    /// Finals count only whole, from one device, and only once.
    pub(super) async fn take_finals(&mut self, shard: &mut Row, reported: &[Trial]) -> Result<()> {
        let trial_of = |config: &Config| reported.iter().find(|trial| trial.config == *config).cloned();
        let whole: Option<Vec<Trial>> = shard.configs.iter().map(trial_of).collect();
        let Some(mut field) = whole.filter(|_| shard.state != State::Closed) else { return Ok(()) };
        self.set_state(shard, State::Closed);
        shards::save(&mut self.tx, shard).await?;
        if let Some(default) = field.iter().find(|trial| trial.config == self.plan.default) {
            self.progress.tally.default = Some(default.outcome.clone());
        }

        // If only the default or the incumbent is left, the next fastest may still beat it.
        let (rounds, standing) = (self.progress.finals_rounds, self.standing().await?);
        let more = rounds < MAX_ROUNDS && self.progress.tally.ok > (rounds * CONTENDERS) as u64;
        let mut challengers = field.iter().filter(|trial| !standing.contains(&trial.config));
        if more && challengers.all(|trial| trial.outcome.failure().is_some()) {
            self.progress
                .disqualified
                .extend(field.into_iter().filter(|trial| trial.outcome.failure().is_some()));
            return self.start_finals().await;
        }
        let Some(position) = finals::winner(&field) else {
            self.progress.disqualified.append(&mut field);
            return self.end_without_winner().await;
        };
        let winner = field.remove(position);
        field.append(&mut self.progress.disqualified);
        let date = format!("{:.0}", jiff::Timestamp::now());
        self.end(Verdict::Winner(Finals { winner, others: field, date })).await
    }

    async fn end_without_winner(&mut self) -> Result<()> {
        let mut causes = Causes::default();
        self.progress
            .disqualified
            .iter()
            .filter_map(|trial| trial.outcome.failure())
            .for_each(|f| causes.add(f));
        if !self.progress.disqualified.is_empty() {
            return self.end(Verdict::NoWinner(format!("in the finals, {}", causes.summary()))).await;
        }
        let mut after = 0;
        while let page @ [.., last] = trials::page(&mut self.tx, self.plan.id, after).await?.as_slice() {
            page.iter()
                .filter_map(|stored| stored.trial.outcome.failure())
                .for_each(|failure| causes.add(failure));
            after = last.number;
        }
        self.end(Verdict::NoWinner(causes.summary())).await
    }
}
