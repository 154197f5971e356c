//! Sets up a study's finals, and gives the verdict.

use tunefleet_shared::Estimate;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Stage, Trial};
use tunefleet_shared::wire::{Finals, Report, Verdict};

use super::study::Study;

use crate::db::shards::{self, Row, State};
use crate::db::trials::{self, Ranking};
use crate::error::Result;
use crate::policy::blame;
use crate::policy::failures::Causes;
use crate::policy::finals::{self, Finalist, MAX_ROUNDS, Screened};

impl Study<'_> {
    pub(super) async fn start_finals(&mut self) -> Result<()> {
        let mut contenders = Vec::new();
        // A slow card's best is among the best only against its own yardstick.
        let rankings = if self.plan.spec.objective.is_some() {
            &[Ranking::Cost][..]
        } else {
            &[Ranking::TimeMs, Ranking::AgainstYardstick]
        };
        for &by in rankings {
            contenders.extend(finals::contenders(self.ranked(by).await?));
        }
        let field = finals::field(self.standing().await?, contenders, &self.progress.disqualified);
        if field.is_empty() {
            return self.end_without_winner().await;
        }
        self.progress.finals_rounds += 1;
        self.add_shard(Stage::Finals, field, None).await.map(drop)
    }

    /// The best that have not failed in the finals.
    async fn ranked(&mut self, by: Ranking) -> Result<Vec<Screened>> {
        let (spec, out) = (&self.plan.spec, &self.progress.disqualified);
        let best = trials::best(&mut self.tx, self.plan.id, by, 4 * finals::MOST + out.len()).await?;
        let screened = |trial: Trial| {
            let timing = trial.outcome.timing()?;
            let cost = match (by, timing.yardstick_ms) {
                (Ranking::AgainstYardstick, Some(unit)) => {
                    Estimate::of(timing.samples_ms.iter().map(|time| time.0 / unit.0))
                }
                _ => spec.cost(&trial)?,
            };
            Some(Screened { is_disturbed: timing.disturbed.is_some(), config: trial.config, cost })
        };
        Ok(best
            .into_iter()
            .filter(|trial| out.iter().all(|other| other.config != trial.config))
            .filter_map(screened)
            .collect())
    }

    async fn incumbent(&mut self) -> Result<Option<Config>> {
        super::winners::incumbent(&mut self.tx, self.plan, self.coordinator.publishes).await
    }

    /// The incumbent and the default, where they are valid and have not failed.
    async fn standing(&mut self) -> Result<Vec<Config>> {
        let (plan, incumbent) = (self.plan, self.incumbent().await?);
        let mut standing = Vec::new();
        for point in
            incumbent.iter().chain([&plan.default]).filter_map(|config| plan.domain.unpinned_point(config))
        {
            let config = plan.domain.config(&point);
            if trials::failure(&mut self.tx, plan.id, plan.spec.context, &config).await?.is_none() {
                standing.push(config);
            }
        }
        Ok(standing)
    }

    /// Finals count only whole, from one device, and only once.
    pub(super) async fn take_finals(&mut self, shard: &mut Row, report: &Report) -> Result<()> {
        let trial_of = |config: &Config| report.trials.iter().find(|trial| trial.config == *config).cloned();
        let whole: Option<Vec<Trial>> = shard.configs.iter().map(trial_of).collect();
        let Some(mut field) = whole.filter(|_| shard.state != State::Closed) else { return Ok(()) };
        self.set_state(shard, State::Closed);
        shards::save(&mut self.tx, shard).await?;
        if let Some((doubted, first)) = self.progress.doubted_finals.take() {
            self.weigh_finals(&doubted, first, &mut field).await?;
        } else if field.iter().any(|trial| trial.outcome.failure().is_some())
            && self.has_peer(&report.device).await?
        {
            self.progress.doubted_finals = Some((report.device.clone(), field));
            return self
                .add_shard(Stage::Finals, shard.configs.clone(), Some(report.device.clone()))
                .await
                .map(drop);
        }
        if let Some(default) = field.iter().find(|trial| trial.config == self.plan.default) {
            self.progress.tally.default = Some(default.outcome.clone());
        }

        // If only the default or the incumbent is left, the next fastest may still beat it.
        let (rounds, standing) = (self.progress.finals_rounds, self.standing().await?);
        let more = rounds < MAX_ROUNDS
            && self.progress.tally.ok > (self.progress.disqualified.len() + field.len()) as u64;
        let mut challengers = field.iter().filter(|trial| !standing.contains(&trial.config));
        if more && challengers.all(|trial| trial.outcome.failure().is_some()) {
            self.progress
                .disqualified
                .extend(field.into_iter().filter(|trial| trial.outcome.failure().is_some()));
            return self.start_finals().await;
        }
        let (plan, incumbent) = (self.plan, self.incumbent().await?);
        let finalist = |trial: &Trial| {
            Some(Finalist {
                point: plan.domain.locate(&trial.config),
                cost: plan.spec.cost(trial)?,
                is_incumbent: incumbent.as_ref() == Some(&trial.config),
            })
        };
        let Some(position) = finals::winner(&field.iter().map(finalist).collect::<Vec<_>>()) else {
            if field.iter().any(|trial| trial.outcome.timing().is_some()) {
                return self
                    .end(Verdict::NoWinner("the objective has no value for any finalist".into()))
                    .await;
            }
            self.progress.disqualified.append(&mut field);
            return self.end_without_winner().await;
        };
        let winner = field.remove(position);
        field.append(&mut self.progress.disqualified);
        let date = format!("{:.0}", jiff::Timestamp::now());
        self.end(Verdict::Winner(Finals { winner, others: field, date })).await?;
        self.merge_winner().await
    }

    /// The second finals count, but for those of the first one's failures that should stand.
    async fn weigh_finals(&mut self, doubted: &str, first: Vec<Trial>, second: &mut [Trial]) -> Result<()> {
        let recovered = first.iter().any(|trial| trial.outcome.timing().is_some());
        for (first, second) in first.into_iter().zip(second) {
            if let (Some(failure), None) = (first.outcome.failure(), second.outcome.failure()) {
                let trusted = self.strike(doubted, recovered, failure).await?;
                if !blame::is_overturned(failure.kind, recovered && trusted) {
                    *second = first;
                }
            }
        }
        Ok(())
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
