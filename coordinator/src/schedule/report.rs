//! Takes in what a worker has measured.

use std::collections::HashSet;

use tunefleet_shared::trial::{MAX_REASON_BYTES, MAX_SAMPLES, Millis, Outcome, Stage, Trial};
use tunefleet_shared::wire::{MAX_SHARD, Report, ReportReply};

use super::study::Study;
use crate::Coordinator;
use crate::db::shards::{self, Row, State};
use crate::error::{Error, Result, check_name};
use crate::policy::retries::LOST_BEFORE_SET_ASIDE;

impl Coordinator {
    /// Trials count even from a lease that has ended: they were measured all the same.
    pub(crate) async fn report(&self, report: &Report) -> Result<ReportReply> {
        check_name("a device's UUID", &report.device)?;
        if report.trials.len() > MAX_SHARD || !report.trials.iter().all(is_sound) {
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
        match shard.stage {
            Stage::Screening => study.take_screening(&mut shard, report).await?,
            Stage::Finals => study.take_finals(&mut shard, report).await?,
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
    async fn take_screening(&mut self, shard: &mut Row, report: &Report) -> Result<()> {
        for trial in &report.trials {
            let awaited = || shard.missing.iter().any(|&position| shard.configs[position] == trial.config);
            // A worker that was taken for dead can still clear the configuration that was set aside.
            if (shard.rechecks.is_some() && awaited()) || shard.lost >= LOST_BEFORE_SET_ASIDE {
                self.take_recheck(&report.device, trial).await?;
            }
        }
        let added = self.store(shard, &report.device, &report.trials).await?;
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
                && timing.disturbed.as_ref().is_none_or(|why| why.len() <= MAX_REASON_BYTES)
        }
    }
}
