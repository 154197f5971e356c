//! Takes in what a worker has measured.

use tunefleet_shared::trial::{MAX_REASON_BYTES, MAX_SAMPLES, Millis, Outcome, Stage, Trial};
use tunefleet_shared::wire::{MAX_SHARD, Phase, Report, ReportReply, Verdict};

use super::study::Study;
use crate::Coordinator;
use crate::db::shards::{self, Row, State};
use crate::error::{Error, Result};

/// A study ends when this many shards in a row could not be run at all.
const MAX_FAULTS: u32 = 3;

impl Coordinator {
    /// Trials count even from a lease that has ended: they were measured all the same.
    pub(crate) async fn report(&self, report: &Report) -> Result<ReportReply> {
        if report.trials.len() > MAX_SHARD || !report.trials.iter().all(is_sound) {
            return Err(Error::invalid("the report has too many trials, or one that cannot be true"));
        }
        let id = shards::study_of(&mut *self.db.connection().await?, report.lease.shard).await?;
        let plan = self.plan(id).await?;
        let mut study = Study::lock(self, &plan).await?;
        let mut shard = shards::get(&mut study.tx, report.lease.shard).await?;
        if !report.trials.iter().all(|trial| shard.configs.contains(&trial.config)) {
            return Err(Error::invalid("the report has a configuration that is not in its shard"));
        }
        match shard.stage {
            Stage::Screening => study.take_screening(&mut shard, report).await?,
            Stage::Finals => study.take_finals(&mut shard, &report.trials).await?,
        }
        if shard.state != State::Leased || shard.lease() != report.lease {
            study.revoked.push(report.lease);
        } else if let Some(fault) = &report.fault {
            study.take_fault(report, fault).await?;
        }
        Ok(ReportReply { revoked: study.commit().await? })
    }
}

impl Study<'_> {
    async fn take_screening(&mut self, shard: &mut Row, report: &Report) -> Result<()> {
        let added = self.store(shard, &report.trials).await?;
        if added > 0 {
            let spent = Millis::from(report.spent_ms.to_duration());
            self.progress.tally.spent_ms.0 += spent.0 * added as f64 / report.trials.len() as f64;
            self.progress.faults = 0;
        }
        let over =
            self.plan.spec.settings.search.time_ms.is_some_and(|limit| self.progress.tally.spent_ms >= limit);
        if over && self.progress.phase() == Phase::Screening {
            self.stop_screening().await?;
        }
        Ok(())
    }

    async fn take_fault(&mut self, report: &Report, fault: &str) -> Result<()> {
        if self.take_back(report.lease).await? {
            self.progress.faults += 1;
            if self.progress.faults >= MAX_FAULTS {
                let fault = &fault[..fault.floor_char_boundary(MAX_REASON_BYTES)];
                self.end(Verdict::NoWinner(format!("the device cannot run it: {fault}"))).await?;
            }
        }
        Ok(())
    }
}

fn is_sound(trial: &Trial) -> bool {
    match &trial.outcome {
        Outcome::Failed(failure) => failure.reason.len() <= MAX_REASON_BYTES,
        Outcome::Ok(timing) => {
            (1..=MAX_SAMPLES as usize).contains(&timing.samples_ms.len())
                && timing.samples_ms.iter().all(|sample| sample.0 >= 0.0)
        }
    }
}
