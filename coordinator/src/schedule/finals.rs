//! Sets up a study's finals, and carries out what [`finals::decide`] makes of them.

use tunefleet_measure::finalists::{self, MAX_CONTENDERS, Screened};
use tunefleet_measure::{Causes, blame};
use tunefleet_shared::Estimate;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Stage, Trial};
use tunefleet_shared::wire::{Finals, Report, Verdict};

use super::study::Study;
use crate::db::shards::{self, Row, State};
use crate::db::trials::{self, Ranking};
use crate::error::Result;
use crate::policy::finals::{self, Decision, Situation};

/// Contenders are chosen among this many of the best trials. A noisy or disturbed trial far down the
/// ranking can still be one.
const RANKED_TRIALS: usize = 4 * MAX_CONTENDERS;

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
            contenders.extend(finalists::contenders(self.ranked(by).await?));
        }
        let field = finalists::field(self.baselines().await?, contenders, &self.progress.disqualified);
        if field.is_empty() {
            return self.end_without_winner().await;
        }
        self.progress.finals_rounds += 1;
        self.add_shard(Stage::Finals, field, None).await.map(drop)
    }

    /// The best that have not failed in the finals.
    async fn ranked(&mut self, by: Ranking) -> Result<Vec<Screened>> {
        let (spec, out) = (&self.plan.spec, &self.progress.disqualified);
        let best = trials::best(&mut self.tx, self.plan.id, by, RANKED_TRIALS + out.len()).await?;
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
    async fn baselines(&mut self) -> Result<Vec<Config>> {
        let (plan, incumbent) = (self.plan, self.incumbent().await?);
        let mut baselines = Vec::new();
        for point in
            incumbent.iter().chain([&plan.default]).filter_map(|config| plan.domain.unpinned_point(config))
        {
            let config = plan.domain.config(&point);
            if trials::failure(&mut self.tx, plan.id, plan.spec.context, &config).await?.is_none() {
                baselines.push(config);
            }
        }
        Ok(baselines)
    }

    /// Finals count only whole, from one device, and only once.
    pub(super) async fn take_finals(&mut self, shard: &mut Row, report: &Report) -> Result<()> {
        let trial_of = |config: &Config| report.trials.iter().find(|trial| trial.config == *config).cloned();
        let whole: Option<Vec<Trial>> = shard.configs.iter().map(trial_of).collect();
        let Some(mut field) = whole.filter(|_| shard.state != State::Closed) else { return Ok(()) };
        self.set_state(shard, State::Closed);
        shards::save(&mut self.tx, shard).await?;
        let rechecked = self.progress.finals_to_recheck.take();
        let can_recheck = rechecked.is_none() && self.has_peer(&report.device).await?;
        if let Some((first_device, first_field)) = rechecked {
            self.keep_upheld_failures(&first_device, first_field, &mut field).await?;
        }

        let baselines = self.baselines().await?;
        let incumbent = self.incumbent().await?;
        let plan = self.plan;
        let situation = Situation {
            progress: &self.progress,
            baselines: &baselines,
            incumbent: incumbent.as_ref(),
            can_recheck,
            cost: &|trial| plan.spec.cost(trial),
            locate: &|config| plan.domain.locate(config),
        };
        let decision = finals::decide(&field, &situation);
        self.carry_out(decision, field, &report.device).await
    }

    async fn carry_out(&mut self, decision: Decision, mut field: Vec<Trial>, device: &str) -> Result<()> {
        if decision != Decision::Recheck
            && let Some(default) = field.iter().find(|trial| trial.config == self.plan.default)
        {
            self.progress.tally.default = Some(default.outcome.clone());
        }
        match decision {
            Decision::Recheck => {
                let configs = field.iter().map(|trial| trial.config.clone()).collect();
                self.progress.finals_to_recheck = Some((device.to_owned(), field));
                self.add_shard(Stage::Finals, configs, Some(device.to_owned())).await.map(drop)
            }
            Decision::Refill => {
                field.retain(|trial| trial.outcome.failure().is_some());
                self.progress.disqualified.append(&mut field);
                self.start_finals().await
            }
            Decision::AllFailed => {
                self.progress.disqualified.append(&mut field);
                self.end_without_winner().await
            }
            Decision::NoCost => {
                self.end(Verdict::NoWinner("the objective has no value for any finalist".into())).await
            }
            Decision::Winner(position) => {
                let winner = field.remove(position);
                field.append(&mut self.progress.disqualified);
                let date = format!("{:.0}", jiff::Timestamp::now());
                self.end(Verdict::Winner(Finals { winner, others: field, date })).await?;
                self.merge_winner().await
            }
        }
    }

    /// The re-check's trials count, except where the first device had a failure that a success does not overturn.
    async fn keep_upheld_failures(
        &mut self,
        first_device: &str,
        first: Vec<Trial>,
        second: &mut [Trial],
    ) -> Result<()> {
        let recovered = first.iter().any(|trial| trial.outcome.timing().is_some());
        for (first, second) in first.into_iter().zip(second) {
            if let (Some(failure), None) = (first.outcome.failure(), second.outcome.failure()) {
                let trusted = self.blame_device(first_device, recovered, failure).await?;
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
