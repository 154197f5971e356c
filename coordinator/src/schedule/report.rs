//! Takes in what a worker has measured.

use std::collections::HashSet;

use tunefleet_shared::Digest;
use tunefleet_shared::trial::{MAX_REASON_BYTES, MAX_SAMPLES, MAX_UNCHECKED, Millis, Outcome, Stage, Trial};
use tunefleet_shared::wire::{MAX_SHARD, Report, ReportReply};

use super::study::Study;
use crate::Coordinator;
use crate::db::shards::{self, Row, State};
use crate::db::trials::Origin;
use crate::error::{Error, Result, check_name};
use crate::policy::retries::{LOST_BEFORE_SET_ASIDE, SKIPPED_BEFORE_END};

/// How many of its devices' environments a study tells apart.
const MAX_ENVIRONMENTS: usize = 32;

impl Coordinator {
    /// Trials count even from a lease that has ended: they were measured all the same.
    pub(crate) async fn report(&self, report: &Report) -> Result<ReportReply> {
        check_name("a device's UUID", &report.device)?;
        let is_too_long = report.trials.len().max(report.evidence.len()).max(report.skipped.len())
            > MAX_SHARD
            || report.skipped.iter().any(|skipped| skipped.reason.len() > MAX_REASON_BYTES);
        if is_too_long || !report.trials.iter().chain(&report.evidence).all(is_sound) {
            return Err(Error::invalid("the report has too many trials, or one that cannot be true"));
        }
        let id = shards::study_of(&mut *self.db.connection().await?, report.lease.shard).await?;
        let plan = self.plan(id).await?;
        let mut study = Study::lock(self, &plan).await?;
        let mut shard = shards::get(&mut study.tx, report.lease.shard).await?;
        let own: HashSet<_> = shard.configs.iter().collect();
        if !report.trials.iter().all(|trial| own.contains(&trial.config)) {
            return Err(Error::invalid("the report has a configuration that is not in its shard"));
        }
        let has_failed_probe = shard.configs.is_empty() && report.fault.is_some();
        if report.environment.is_some() || !report.trials.is_empty() || report.fault.is_none() {
            study.note_environment(report.environment);
        }
        match shard.stage {
            Stage::Screening if has_failed_probe => {}
            Stage::Screening => {
                study.take_screening(&mut shard, report).await?;
                study.take_evidence(report).await?;
            }
            Stage::Finals => {
                study.take_evidence(report).await?;
                study.take_finals(&mut shard, report).await?;
            }
        }
        if shard.state == State::Closed {
            study.revoked.push(report.lease);
        }
        if let Some(fault) = &report.fault
            && let Some(mut shard) = study.leased(report.lease).await?
        {
            study.take_back(&mut shard).await?;
            study.note_fault(&report.device, fault).await?;
        }
        Ok(ReportReply { revoked: study.commit().await? })
    }
}

impl Study<'_> {
    fn note_environment(&mut self, environment: Option<Digest>) {
        let known = &mut self.progress.environments;
        if !known.contains(&environment) && known.len() <= MAX_ENVIRONMENTS {
            // One that is not known stands for all that no longer fit.
            known.push(environment.filter(|_| known.len() < MAX_ENVIRONMENTS));
        }
    }

    async fn take_screening(&mut self, shard: &mut Row, report: &Report) -> Result<()> {
        for trial in &report.trials {
            let awaited = || shard.missing.iter().any(|&position| shard.configs[position] == trial.config);
            // A worker that was taken for dead can still clear the configuration that was set aside.
            if (shard.rechecks.is_some() && awaited()) || shard.lost >= LOST_BEFORE_SET_ASIDE {
                self.take_recheck(Origin::of(report), trial).await?;
            }
        }
        self.take_skipped(shard, report).await?;
        let added = self.store(shard, Origin::of(report), &report.trials).await?;
        if self.check_counters(&report.trials, Stage::Screening).await? {
            return Ok(());
        }
        let tally = &self.progress.tally;
        if tally.trials() == 0 && tally.skipped >= SKIPPED_BEFORE_END {
            return self.end_without_winner().await;
        }
        if !added.is_empty() {
            let spent = Millis::from(report.spent_ms.to_duration());
            self.progress.tally.spent_ms.0 += spent.0 * added.len() as f64 / report.trials.len() as f64;
            self.note_trials(&report.device, &added).await?;
        }
        self.stop_if_due().await
    }
}

fn is_sound(trial: &Trial) -> bool {
    match &trial.outcome {
        Outcome::Failed(failure) => failure.reason.len() <= MAX_REASON_BYTES,
        Outcome::Ok(timing) => {
            (1..=MAX_SAMPLES as usize).contains(&timing.samples_ms.len())
                && timing.samples_ms.iter().all(|sample| sample.0 >= 0.0)
                && timing.energy_j.len() <= MAX_SAMPLES as usize
                && timing.counters.is_within_limits()
                && timing.unchecked.len() <= MAX_UNCHECKED
                && timing.disturbed.iter().chain(&timing.unchecked).all(|why| why.len() <= MAX_REASON_BYTES)
        }
    }
}
