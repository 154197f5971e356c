//! Another device re-checks each failure, and a device that keeps failing what its peers run is quarantined.

use tunefleet_measure::blame;
use tunefleet_shared::trial::{Failure, FailureKind, MAX_REASON_BYTES, Outcome, Stage, Trial};
use tunefleet_shared::wire::{Phase, Verdict};

use super::study::Study;
use crate::db::shards::Row;
use crate::db::trials::{self, NOBODY};
use crate::db::{quarantine, slots};
use crate::error::Result;
use crate::policy::retries::{LOST_BEFORE_FINALS_END, LOST_BEFORE_SET_ASIDE, MAX_FAULTS};

impl Study<'_> {
    pub(super) fn is_barred(&self, device: &str) -> bool {
        self.progress.faults.get(device).is_some_and(|(count, _)| *count >= MAX_FAULTS)
    }

    /// Whether another device that is present could run this study.
    pub(super) async fn has_peer(&mut self, device: &str) -> Result<bool> {
        let some = slots::some_healthy(&mut self.tx, &self.plan.spec, self.progress.faults.len() + 2).await?;
        Ok(some.iter().any(|other| other != device && !self.is_barred(other)))
    }

    /// The device gave a shard up.
    pub(super) async fn note_fault(&mut self, device: &str, fault: &str) -> Result<()> {
        let (count, reason) = self.progress.faults.entry(device.to_owned()).or_default();
        *count += 1;
        fault[..fault.floor_char_boundary(MAX_REASON_BYTES)].clone_into(reason);
        self.end_if_all_are_barred().await
    }

    pub(super) async fn end_if_all_are_barred(&mut self) -> Result<()> {
        let barred = self.progress.faults.values().find(|(count, _)| *count >= MAX_FAULTS);
        match barred.map(|(_, reason)| format!("no device of the class can run it: {reason}")) {
            Some(reason) if !self.has_peer(NOBODY).await? => self.end(Verdict::NoWinner(reason)).await,
            _ => Ok(()),
        }
    }

    /// The device has these new trials.
    pub(super) async fn note_trials(&mut self, device: &str, added: &[&Trial]) -> Result<()> {
        let failed: Vec<_> = added
            .iter()
            .filter(|trial| trial.outcome.failure().is_some())
            .map(|trial| trial.config.clone())
            .collect();
        if failed.len() < added.len() {
            self.progress.faults.remove(device);
            let barred: Vec<_> =
                self.progress.faults.extract_if(.., |_, (count, _)| *count >= MAX_FAULTS).collect();
            for (other, (_, fault)) in barred {
                self.quarantine(&other, &fault).await?;
            }
        }
        if !failed.is_empty() && self.progress.phase() == Phase::Screening {
            self.add_shard(Stage::Screening, failed, Some(device.to_owned())).await?;
        }
        Ok(())
    }

    /// Replaces a stored failure with what another device found, unless the failure should stand.
    pub(super) async fn take_recheck(&mut self, device: &str, second: &Trial) -> Result<()> {
        let (study, context) = (self.plan.id, self.plan.spec.context);
        let Some(first) = trials::failure(&mut self.tx, study, context, &second.config).await? else {
            return Ok(());
        };
        let Outcome::Failed(failure) = &first.trial.outcome else { return Ok(()) };
        if second.outcome.failure().is_none() && first.device != NOBODY {
            let recovered = trials::recovered(&mut self.tx, study, &first).await?;
            let trusted = self.blame_device(&first.device, recovered, failure).await?;
            if !blame::is_overturned(failure.kind, recovered && trusted) {
                return Ok(());
            }
        }
        let failed = &mut self.progress.tally.failed;
        failed.entry(failure.kind).and_modify(|count| *count -= 1);
        failed.retain(|_, count| *count > 0);
        self.count(second);
        trials::replace(&mut self.tx, &self.plan.spec, first.number, device, second).await
    }

    /// Counts a failure that a peer did not have. Returns whether the device is still trusted.
    pub(super) async fn blame_device(
        &mut self,
        device: &str,
        recovered: bool,
        failure: &Failure,
    ) -> Result<bool> {
        if quarantine::reason(&mut self.tx, device).await?.is_some() {
            return Ok(false);
        }
        *self.progress.blame_points.entry(device.to_owned()).or_default() += blame::points(recovered);
        let bad =
            blame::deserves_quarantine(&self.progress.blame_points, device) && self.has_peer(device).await?;
        if bad {
            self.progress.blame_points.remove(device);
            self.quarantine(device, &failure.to_string()).await?;
        }
        Ok(!bad)
    }

    async fn quarantine(&mut self, device: &str, example: &str) -> Result<()> {
        let reason = format!(
            "it fails what its peers run, in {} {}: {example}",
            self.plan.spec.key, self.plan.spec.size
        );
        tracing::warn!(device, reason, "a device is quarantined");
        quarantine::add(&mut self.tx, device, &reason).await
    }

    /// Queues those failures of quarantined devices that still stand. Returns whether there were any.
    pub(super) async fn rerun_quarantined(&mut self) -> Result<bool> {
        if self.progress.tally.failed.is_empty() {
            return Ok(false);
        }
        let failures = trials::failures_in_quarantine(&mut self.tx, self.plan.id).await?;
        for group in failures.chunk_by(|a, b| a.device == b.device).flat_map(|same| same.chunks(16)) {
            let configs = group.iter().map(|stored| stored.trial.config.clone()).collect();
            self.add_shard(Stage::Screening, configs, Some(group[0].device.clone())).await?;
        }
        Ok(!failures.is_empty())
    }

    /// The shard's lease ran out, perhaps because it took its worker down.
    pub(super) async fn note_loss(&mut self, mut shard: Row) -> Result<()> {
        shard.lost += 1;
        let reason = format!("set aside: {} workers were lost while they ran it", shard.lost);
        match (shard.stage, shard.missing.as_slice()) {
            (Stage::Screening, &[position]) if shard.lost >= LOST_BEFORE_SET_ASIDE => {
                let outcome = Outcome::Failed(Failure::new(FailureKind::Crashed, reason));
                let trial = Trial { config: shard.configs[position].clone(), outcome };
                self.take_recheck(NOBODY, &trial).await?;
                self.store(&mut shard, NOBODY, &[trial]).await.map(drop)
            }
            (Stage::Finals, _) if shard.lost >= LOST_BEFORE_FINALS_END => {
                self.end(Verdict::NoWinner(format!("the finals were {reason}"))).await
            }
            _ => self.take_back(&mut shard).await,
        }
    }
}
