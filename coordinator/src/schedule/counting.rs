//! Says which hardware counters a shard is to read, takes note of those that are missing, and has a winner profiled.

use tunefleet_shared::counters::FOR_SEARCH;
use tunefleet_shared::metric::Metric;
use tunefleet_shared::profile::{self, Profile};
use tunefleet_shared::trial::{Outcome, Stage, Timing, Trial};
use tunefleet_shared::wire::{StrategyName, Verdict};

use super::study::Study;
use crate::error::Result;

/// Why counters are missing where the worker gives no reason.
const UNEXPLAINED: &str = "they have no value for this kernel, or the worker is too old to read them";

impl Study<'_> {
    /// The counters that a shard of this stage is to read.
    pub(super) fn counters_to_read(&self, stage: Stage) -> Vec<String> {
        let spec = &self.plan.spec;
        match stage {
            Stage::Finals if self.progress.awaiting_profile.is_some() => profile::counters(),
            Stage::Finals => Metric::counters(&spec.metrics),
            Stage::Screening => {
                let mut names =
                    Metric::counters(spec.metrics.iter().filter(|_| !spec.settings.counts_only_finalists));
                if spec.settings.search.strategy == StrategyName::Counters {
                    names.extend(FOR_SEARCH.map(String::from));
                }
                names.sort();
                names.dedup();
                names
            }
        }
    }

    /// Notes why any of these trials lacks counters. If the objective needs those, no winner could be trusted, so the
    /// study ends. Returns whether it has.
    pub(super) async fn check_counters(&mut self, trials: &[Trial], stage: Stage) -> Result<bool> {
        let wanted = self.counters_to_read(stage);
        let needed = Metric::counters(self.plan.spec.objective.iter().map(|objective| &objective.metric));
        for Timing { counters, .. } in trials.iter().filter_map(|trial| trial.outcome.timing()) {
            if counters.has_all(&wanted) {
                continue;
            }
            let reason = counters.why_missing.as_deref().unwrap_or(UNEXPLAINED);
            self.progress.tally.why_counters_are_missing.get_or_insert_with(|| reason.into());
            if !counters.has_all(&needed) {
                let verdict =
                    Verdict::NoWinner(format!("the objective needs counters that were not read: {reason}"));
                return self.end(verdict).await.map(|()| true);
            }
        }
        Ok(false)
    }

    /// Has the would-be winner and the default run again, for the counters of their profiles.
    pub(super) async fn start_profiling(&mut self, winner: Trial, mut others: Vec<Trial>) -> Result<()> {
        let default =
            others.iter().find(|trial| trial.config == self.plan.default && trial.outcome.timing().is_some());
        let configs = [&winner].into_iter().chain(default).map(|trial| trial.config.clone()).collect();
        self.add_shard(Stage::Finals, configs, None).await?;
        others.insert(0, winner);
        self.progress.awaiting_profile = Some(others);
        Ok(())
    }

    /// Adds the counters of the `profiled` trials to the finals, whose times stay. A failure counts as one in the finals.
    pub(super) async fn take_profiles(
        &mut self,
        mut finals: Vec<Trial>,
        profiled: Vec<Trial>,
        device: &str,
    ) -> Result<()> {
        for Trial { config, outcome } in profiled {
            let Some(finalist) = finals.iter_mut().find(|finalist| finalist.config == config) else {
                continue;
            };
            match (outcome, &mut finalist.outcome) {
                (Outcome::Ok(run), Outcome::Ok(timing)) => {
                    // Each chip lacks some of the stall reasons, and a profile can do without those.
                    if Profile::of(&run).is_none() {
                        let reason = run.counters.why_missing.unwrap_or_else(|| UNEXPLAINED.into());
                        self.progress.tally.why_counters_are_missing.get_or_insert(reason);
                    }
                    // The values that the finals were judged by stay as they are.
                    for (name, value) in run.counters.values {
                        timing.counters.values.entry(name).or_insert(value);
                    }
                    timing.profiled = true;
                }
                (failure, outcome) => *outcome = failure,
            }
        }
        if finals[0].outcome.timing().is_some() {
            return self.judge_finals(finals, device, false).await;
        }
        // The others may have had few samples, once they were clearly slower than the one that is out now.
        self.disqualify_failed(finals);
        self.start_finals().await
    }
}
