//! Sets up a study's finals, and carries out what [`finals::decide`] makes of them.

use tunefleet_measure::Causes;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Stage, Trial};
use tunefleet_shared::wire::{Finals, Report, Verdict};

use super::study::Study;
use crate::db::shards::{self, Row, State};
use crate::db::trials;
use crate::error::Result;
use crate::policy::finals::{self, Decision, Situation};

impl Study<'_> {
    pub(super) async fn start_finals(&mut self) -> Result<()> {
        self.progress.finals_rounds += 1;
        self.repeat_finals().await
    }

    /// Like [`Study::start_finals`], for finals that take the place of the last and do not count as further ones.
    pub(super) async fn repeat_finals(&mut self) -> Result<()> {
        let field = self.choose_finalists().await?;
        if field.is_empty() {
            return self.end_without_winner().await;
        }
        self.add_shard(Stage::Finals, field, None).await.map(drop)
    }

    /// Takes a report of the finals. It counts only if it has every finalist, from one device, and only the first
    /// such report does.
    pub(super) async fn take_finals(&mut self, shard: &mut Row, report: &Report) -> Result<()> {
        let trial_of = |config: &Config| report.trials.iter().find(|trial| trial.config == *config).cloned();
        let whole: Option<Vec<Trial>> = shard.configs.iter().map(trial_of).collect();
        let Some(mut field) = whole.filter(|_| shard.state != State::Closed) else { return Ok(()) };
        self.set_state(shard, State::Closed);
        shards::save(&mut self.tx, shard).await?;
        if let Some(finals) = self.progress.awaiting_sanitizers.take() {
            return self.take_sanitized(finals, field.remove(0), &report.device).await;
        }
        if let Some(finals) = self.progress.awaiting_profile.take() {
            return self.take_profiles(finals, field, &report.device).await;
        }
        if self.check_counters(&field, Stage::Finals).await? {
            return Ok(());
        }
        let rechecked = self.progress.finals_to_recheck.take();
        let can_recheck = rechecked.is_none() && self.has_peer(&report.device).await?;
        if let Some((first_device, first_field)) = rechecked {
            self.keep_upheld_failures(&first_device, first_field, &mut field, report).await?;
        }
        self.judge_finals(field, &report.device, can_recheck).await
    }

    pub(super) async fn judge_finals(
        &mut self,
        mut field: Vec<Trial>,
        device: &str,
        can_recheck: bool,
    ) -> Result<()> {
        let can_recheck = can_recheck && field.iter().any(|trial| trial.outcome.failure().is_some());
        for trial in field.iter_mut().filter(|trial| trial.outcome.misbehaviour().is_none()) {
            if let Some(barred) = self.verdict_of_evidence(&trial.config).await? {
                *trial = barred;
            }
        }
        let incumbents = self.incumbents().await?;
        let baselines = self.baselines(&incumbents).await?;
        let plan = self.plan;
        let situation = Situation {
            progress: &self.progress,
            baselines: &baselines,
            incumbent: incumbents.first(),
            can_recheck,
            cost: &|trial| plan.spec.cost(trial),
            locate: &|config| plan.domain.locate(config),
        };
        let decision = finals::decide(&field, &situation);
        if decision != Decision::Recheck {
            self.note_baselines(&field, incumbents.first()).await?;
        }
        self.carry_out(decision, field, device).await
    }

    /// Notes how the default and the incumbent have done, for the gains over them.
    async fn note_baselines(&mut self, field: &[Trial], incumbent: Option<&Config>) -> Result<()> {
        let in_finals = |config: &Config| {
            field.iter().chain(&self.progress.disqualified).find(|trial| trial.config == *config).cloned()
        };
        let default = in_finals(&self.plan.default);
        self.progress.tally.incumbent = match incumbent.map(|config| (config, in_finals(config))) {
            Some((config, None)) => self.stored_trial(config).await?.map(|stored| stored.trial),
            other => other.and_then(|(_, trial)| trial),
        };
        if let Some(default) = default {
            self.progress.tally.default = Some(default.outcome);
        }
        Ok(())
    }

    async fn carry_out(&mut self, decision: Decision, mut field: Vec<Trial>, device: &str) -> Result<()> {
        match decision {
            Decision::Recheck => {
                let configs = field.iter().map(|trial| trial.config.clone()).collect();
                self.progress.finals_to_recheck = Some((device.to_owned(), field));
                self.add_shard(Stage::Finals, configs, Some(device.to_owned())).await.map(drop)
            }
            Decision::Rematch => {
                self.disqualify_failed(field);
                self.repeat_finals().await
            }
            Decision::Refill => {
                self.disqualify_failed(field);
                self.start_finals().await
            }
            Decision::AllFailed => {
                self.disqualify_failed(field);
                self.end_without_winner().await
            }
            Decision::NoCost => {
                self.end(Verdict::NoWinner("the objective has no value for any finalist".into())).await
            }
            Decision::IncumbentUnmeasured(failure) => {
                let reason = format!(
                    "what the application runs today could not be measured, so it stays: {}",
                    failure.headline()
                );
                self.end(Verdict::NoWinner(reason)).await
            }
            Decision::Winner(position) => {
                let winner = field.remove(position);
                if self.plan.spec.settings.sanitize
                    && winner.outcome.timing().is_some_and(|timing| !timing.sanitized)
                {
                    return self.start_sanitizing(winner, field).await;
                }
                if self.plan.spec.settings.profile
                    && winner.outcome.timing().is_some_and(|timing| !timing.profiled)
                {
                    return self.start_profiling(winner, field).await;
                }
                field.append(&mut self.progress.disqualified);
                let date = format!("{:.0}", jiff::Timestamp::now());
                self.progress.awaits_delivery = self.coordinator.publishes;
                self.end(Verdict::Winner(Finals { winner, others: field, date })).await
            }
        }
    }

    pub(super) fn disqualify_failed(&mut self, field: Vec<Trial>) {
        self.progress
            .disqualified
            .extend(field.into_iter().filter(|trial| trial.outcome.failure().is_some()));
    }

    pub(super) async fn end_without_winner(&mut self) -> Result<()> {
        let tally = &self.progress.tally;
        if let Some(reason) = tally.skip_reason.as_ref().filter(|_| tally.trials() == 0) {
            return self.end(Verdict::NoWinner(format!("no configuration could be built: {reason}"))).await;
        }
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
