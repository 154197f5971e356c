//! Another device re-checks each failure, and a device that keeps failing what its peers run is quarantined.

use tunefleet_measure::blame;
use tunefleet_shared::trial::{Failure, FailureKind, MAX_REASON_BYTES, Outcome, Stage, Trial};
use tunefleet_shared::wire::{Phase, Report, Skipped, Verdict};

use super::study::Study;
use crate::db::quarantine::Cause;
use crate::db::shards::{Row, State};
use crate::db::trials::{self, NOBODY, Origin, REUSED};
use crate::db::{evidence, quarantine, slots};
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

    /// Notes that a device has given a shard up.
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

    /// Notes that a device has reported these new trials.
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
                self.quarantine(&other, Cause::Faults, &fault).await?;
            }
        }
        if !failed.is_empty() && self.progress.phase() == Phase::Screening {
            self.add_shard(Stage::Screening, failed, Some(device.to_owned())).await?;
        }
        Ok(())
    }

    /// The device could not build these configurations of the shard. A peer tries them, if there is one.
    pub(super) async fn take_skipped(&mut self, shard: &mut Row, report: &Report) -> Result<()> {
        let mut configs = Vec::new();
        for Skipped { config, reason } in &report.skipped {
            let Some(at) = shard.missing.iter().position(|&position| shard.configs[position] == *config)
            else {
                continue;
            };
            shard.missing.remove(at);
            if self.stored_trial(config).await?.is_none() {
                self.progress.default_was_skipped |= *config == self.plan.default;
                self.progress.tally.skip_reason = Some(reason.clone());
                configs.push(config.clone());
            }
        }
        if configs.is_empty() || shard.state == State::Closed {
            return Ok(());
        }
        if shard.rechecks.is_none() && self.has_peer(&report.device).await? {
            return self.add_shard(Stage::Screening, configs, Some(report.device.clone())).await.map(drop);
        }
        self.progress.tally.skipped += configs.len() as u64;
        Ok(())
    }

    /// Replaces a stored failure with what another device found, unless the failure should stand.
    pub(super) async fn take_recheck(&mut self, origin: Origin<'_>, second: &Trial) -> Result<()> {
        let Some(first) = self.stored_trial(&second.config).await? else { return Ok(()) };
        let Outcome::Failed(failure) = &first.trial.outcome else { return Ok(()) };
        if second.outcome.failure().is_none() && first.device != NOBODY && first.device != REUSED {
            self.blame_device(&first.device, failure, &[]).await?;
        }
        if self.overturns(&first.device, &first.trial).await? {
            self.replace(&first, origin, second).await?;
        }
        Ok(())
    }

    /// The re-check's trials count, except where the first device had a failure that still stands.
    pub(super) async fn keep_upheld_failures(
        &mut self,
        first_device: &str,
        first: Vec<Trial>,
        second: &mut [Trial],
        report: &Report,
    ) -> Result<()> {
        // All the points are counted first, since they decide whether any of the device's failures is believed.
        for (of_first, of_second) in first.iter().zip(&*second) {
            match (of_first.outcome.failure(), of_second.outcome.failure()) {
                (Some(failure), None) => self.blame_device(first_device, failure, &first).await?,
                (None, Some(failure)) => self.blame_device(&report.device, failure, second).await?,
                _ => {}
            }
        }
        for (first, second) in first.into_iter().zip(second) {
            if !self.overturns(first_device, &first).await? {
                *second = first;
            } else if let Some(stored) = self.stored_trial(&first.config).await?
                && stored.device == first_device
                && stored.trial.outcome.misbehaviour().is_some()
            {
                self.replace(&stored, Origin::of(report), second).await?;
            }
        }
        Ok(())
    }

    /// Whether another device's trial takes the place of this one. If so, it is no evidence any more.
    async fn overturns(&mut self, device: &str, trial: &Trial) -> Result<bool> {
        let Some(failure) = trial.outcome.misbehaviour() else { return Ok(true) };
        let is_overturned =
            blame::is_overturned(failure, quarantine::is_discredited(&mut self.tx, device).await?);
        if is_overturned {
            let identities = self.identities(&trial.config);
            evidence::withdraw(&mut self.tx, &identities, device).await?;
        }
        Ok(is_overturned)
    }

    /// Counts a failure that a peer did not have, and quarantines the device if that is one too many.
    /// `finals` are the device's trials in the finals, which may be all that it has run of this study.
    async fn blame_device(&mut self, device: &str, failure: &Failure, finals: &[Trial]) -> Result<()> {
        if quarantine::reason(&mut self.tx, device).await?.is_some() {
            return Ok(());
        }
        let runs_others = finals.iter().any(|trial| trial.outcome.failure().is_none())
            || trials::has_success(&mut self.tx, self.plan.id, device).await?;
        *self.progress.blame_points.entry(device.to_owned()).or_default() += blame::points(runs_others);
        if blame::deserves_quarantine(&self.progress.blame_points, device) && self.has_peer(device).await? {
            self.progress.blame_points.remove(device);
            self.quarantine(device, Cause::Contradicted, &failure.to_string()).await?;
        }
        Ok(())
    }

    async fn quarantine(&mut self, device: &str, cause: Cause, example: &str) -> Result<()> {
        let reason = format!(
            "it fails what its peers run, in {} {}: {example}",
            self.plan.spec.key, self.plan.spec.size
        );
        tracing::warn!(device, reason, "a device is quarantined");
        quarantine::add(&mut self.tx, device, cause, &reason).await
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

    /// Notes that a shard's lease has run out, perhaps because one of its configurations took the worker down.
    pub(super) async fn note_loss(&mut self, mut shard: Row) -> Result<()> {
        shard.lost += 1;
        let reason = format!("set aside: {} workers were lost while they ran it", shard.lost);
        match (shard.stage, shard.missing.as_slice()) {
            (Stage::Screening, &[position]) if shard.lost >= LOST_BEFORE_SET_ASIDE => {
                let outcome = Outcome::Failed(Failure::new(FailureKind::Crashed, reason).into_provisional());
                let trial = Trial { config: shard.configs[position].clone(), outcome };
                self.take_recheck(Origin::named(NOBODY), &trial).await?;
                self.store(&mut shard, Origin::named(NOBODY), &[trial]).await.map(drop)
            }
            (Stage::Finals, _) if shard.lost >= LOST_BEFORE_FINALS_END => {
                self.end(Verdict::NoWinner(format!("the finals were {reason}"))).await
            }
            _ => self.take_back(&mut shard).await,
        }
    }
}
