//! Chooses the configurations of a study's finals.

use tunefleet_measure::finalists::{self, MAX_CONTENDERS, Screened};
use tunefleet_shared::Estimate;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Trial;

use super::incumbents::valid;
use super::study::Study;
use crate::db::trials::{self, Ranking};
use crate::error::Result;

/// Contenders are chosen among this many of the best trials. A noisy or disturbed trial far down the
/// ranking can still be one.
const RANKED_TRIALS: usize = 4 * MAX_CONTENDERS;

impl Study<'_> {
    /// The baselines and the contenders. Those that any job has seen misbehave are disqualified on the way.
    pub(super) async fn choose_finalists(&mut self) -> Result<Vec<Config>> {
        let incumbents = self.incumbents().await?;
        loop {
            let baselines = self.baselines(&incumbents).await?;
            let contenders = [self.contenders().await?, self.progress.guests.clone()].concat();
            let field = finalists::field(baselines, contenders, &self.progress.disqualified);
            let disqualified = self.progress.disqualified.len();
            for config in &field {
                let barred = self.verdict_of_evidence(config).await?;
                self.progress.disqualified.extend(barred);
            }
            if self.progress.disqualified.len() == disqualified {
                return Ok(field);
            }
        }
    }

    /// The incumbents and the default, unless they have failed.
    pub(super) async fn baselines(&mut self, incumbents: &[Config]) -> Result<Vec<Config>> {
        let cannot_be_built = self.progress.default_was_skipped && self.progress.tally.default.is_none();
        let default = valid(&self.plan.domain, &self.plan.default).filter(|_| !cannot_be_built);
        let mut baselines = Vec::new();
        for config in incumbents.iter().chain(&default) {
            let stored = self.stored_trial(config).await?;
            let failure = stored.as_ref().and_then(|stored| stored.trial.outcome.failure());
            // A provisional failure does not show that the application would be better off with another.
            let stays_in = failure.is_none_or(|failure| failure.provisional && incumbents.contains(config));
            if stays_in && self.progress.disqualified.iter().all(|trial| trial.config != *config) {
                baselines.push(config.clone());
            }
        }
        Ok(baselines)
    }

    async fn contenders(&mut self) -> Result<Vec<Config>> {
        if self.plan.spec.objective.is_some() {
            let best = self.best_trials(Ranking::Cost).await?;
            return Ok(self.not_ruled_out(&best, Ranking::Cost));
        }
        // A time on a warm cache says nothing against one on restored arrays. So a trial that has none
        // is ranked against the others' times on restored arrays.
        let warm = self.best_trials(Ranking::WarmTime).await?;
        let restored = self.best_trials(Ranking::RestoredTime).await?;
        let is_warm = |config: &Config| {
            restored.iter().any(|trial| {
                trial.config == *config
                    && trial.outcome.timing().is_some_and(|timing| timing.restored_ms.is_some())
            })
        };
        let mut of_restored = self.not_ruled_out(&restored, Ranking::RestoredTime);
        of_restored.retain(|config| !is_warm(config));
        // A slow card's best configuration may not rank high by plain time. It does when each time is divided by its
        // own card's time for the default.
        let relative = self.best_trials(Ranking::AgainstYardstick).await?;
        Ok(finalists::merge_rankings(&[
            self.not_ruled_out(&warm, Ranking::WarmTime),
            of_restored,
            self.not_ruled_out(&relative, Ranking::AgainstYardstick),
        ]))
    }

    /// The best that are not disqualified.
    async fn best_trials(&mut self, by: Ranking) -> Result<Vec<Trial>> {
        let out = &self.progress.disqualified;
        let mut best = trials::best(&mut self.tx, self.plan.id, by, RANKED_TRIALS + out.len()).await?;
        best.retain(|trial| out.iter().all(|other| other.config != trial.config));
        Ok(best)
    }

    fn not_ruled_out(&self, best: &[Trial], by: Ranking) -> Vec<Config> {
        let screened = |trial: &Trial| {
            let timing = trial.outcome.timing()?;
            let cost = match (by, timing.yardstick_ms, timing.restored_ms) {
                (Ranking::AgainstYardstick, Some(unit), _) => {
                    Estimate::of(timing.samples_ms.iter().map(|time| time.0 / unit.0))
                }
                (Ranking::RestoredTime, _, Some(restored)) => Estimate::of([restored.0]),
                _ => self.plan.spec.cost(trial)?,
            };
            Some(Screened { is_disturbed: timing.disturbed.is_some(), config: trial.config.clone(), cost })
        };
        finalists::contenders(best.iter().filter_map(screened).collect())
    }
}
