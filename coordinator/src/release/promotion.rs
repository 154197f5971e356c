//! Releases one channel's records, or one job's winners, in another channel.

use std::sync::Arc;

use tunefleet_shared::wire::{Cause, Channel, JobId, JobState, Promotion, Released, Trend, change_percent};
use tunefleet_shared::wisdom::{Listing, Merge, WisdomFile};

use super::Draft;
use crate::Coordinator;
use crate::access::Caller;
use crate::db::{drafts, jobs, studies};
use crate::error::{Error, Result};
use crate::policy::versions;

fn describe(file: &WisdomFile, record: &Listing) -> String {
    format!("{} {} on {}", file.key, record.problem_size, record.device)
}

/// Why the target's record stays, if it rests on more than the promoted one.
fn outranks(own: &Listing, promoted: &Listing, force: bool) -> Option<&'static str> {
    if promoted.simulated && !own.simulated {
        Some("it is simulated, and the record there is measured")
    } else if promoted.is_converted() && !own.is_converted() {
        Some("it is converted, and the record there is measured")
    } else if own.is_verified() && !own.simulated && promoted.is_unverified() && !force {
        Some("it is unverified, and the record there is verified (--force replaces it)")
    } else {
        None
    }
}

/// The target's file with the promoted records in it.
fn promoted_into(
    target: Option<WisdomFile>,
    source: WisdomFile,
    force: bool,
    warnings: &mut Vec<String>,
) -> Result<WisdomFile> {
    let Some(mut target) = target else { return Ok(source) };
    target.check_kind(&source.key, &source.objective).map_err(|error| error.within(&source.key))?;
    let mut taken = Vec::new();
    for record in source.records() {
        let own = target.exact(record.slot());
        // With other parameters, the target's record is of no use to the new kernel.
        let objection = own
            .and_then(|own| outranks(own, record, force))
            .filter(|_| target.is_like(&source) || !record.is_converted());
        match objection {
            Some(why) if target.is_like(&source) => {
                warnings.push(format!("{} is left out: {why}", describe(&source, record)))
            }
            Some(why) => {
                return Err(Error::invalid(format!(
                    "{} cannot be promoted: {why}",
                    describe(&source, record)
                )));
            }
            None => {
                let percent =
                    own.and_then(|own| change_percent(own.measured_score()?, record.measured_score()?));
                if let Some(percent) = percent.filter(|_| Trend::of_change(percent) == Trend::Slower) {
                    warnings.push(format!(
                        "{} is {percent:.1}% slower than the record that it replaces",
                        describe(&source, record)
                    ));
                }
                taken.push(record);
            }
        }
    }
    if target.is_like(&source) {
        taken.into_iter().for_each(|record| target.take_record(&source, record));
        return Ok(target);
    }
    let dropped = target.records().filter(|own| source.exact(own.slot()).is_none());
    warnings.extend(dropped.map(|own| {
        format!("{} is dropped, since the kernel's parameters have changed", describe(&target, own))
    }));
    Ok(source)
}

impl Coordinator {
    pub(crate) async fn promote(
        &self,
        caller: &Caller,
        to: &Channel,
        promotion: &Promotion,
    ) -> Result<Released> {
        caller.may_change(to)?;
        match (promotion.job, &promotion.release) {
            (Some(_), Some(_)) => Err(Error::invalid("promote a release or a job, not both")),
            (Some(job), None) => self.promote_job(caller, to, job, promotion).await,
            (None, _) => self.promote_release(caller, to, promotion).await,
        }
    }

    async fn promote_release(
        &self,
        caller: &Caller,
        to: &Channel,
        promotion: &Promotion,
    ) -> Result<Released> {
        let Promotion { from, keys, force, .. } = promotion;
        let manifest = self.manifest(from, &promotion.release.clone().unwrap_or_default()).await?;
        let mut sources = self.read_files(manifest.files.values().copied().collect()).await?;
        sources.retain(|file| keys.is_empty() || keys.contains(&file.key));
        if let Some(key) = keys.iter().find(|key| sources.iter().all(|file| file.key != **key)) {
            return Err(Error::invalid(format!(
                "release {} of `{from}` has no key `{key}`",
                manifest.release
            )));
        }
        let mut warnings = Vec::new();
        let mut draft = Draft::lock(self, to).await?;
        for source in sources {
            let mut source = Arc::unwrap_or_clone(source);
            let target = draft.file(&source.key).await?;
            if let Some(target) = target.as_ref().filter(|_| promotion.release.is_none()) {
                leave_out_overtaken(&mut draft, &mut source, target, &mut warnings).await?;
            }
            if source.records().next().is_some() {
                let key = source.key.clone();
                draft.put(&key, Some(promoted_into(target, source, *force, &mut warnings)?)).await?;
            }
        }
        let which = if keys.is_empty() { String::new() } else { format!("{} from ", keys.join(", ")) };
        draft
            .release(
                &caller.did(format!("promoted {which}release {} of `{from}`", manifest.release)),
                warnings,
            )
            .await
    }

    async fn promote_job(
        &self,
        caller: &Caller,
        to: &Channel,
        job: JobId,
        promotion: &Promotion,
    ) -> Result<Released> {
        let Promotion { from, keys, force, .. } = promotion;
        let mut db = self.db.connection().await?;
        let summary = jobs::summary(&mut db, job).await?;
        if summary.channel != *from {
            return Err(Error::invalid(format!(
                "job {job} is of the channel `{}`, not of `{from}`",
                summary.channel
            )));
        }
        if summary.state == JobState::Running {
            return Err(Error::invalid(format!("job {job} is still running; wait for it, or cancel it")));
        }
        let kernels_ms = jobs::kernels_ms(&mut db, job).await?;
        let mut winners = studies::statuses(&mut db, job).await?;
        drop(db);
        winners.retain(|study| study.finals().is_some() && (keys.is_empty() || keys.contains(&study.key)));
        if let Some(key) = keys.iter().find(|key| winners.iter().all(|study| study.key != **key)) {
            return Err(Error::invalid(format!("job {job} has no winner for the key `{key}`")));
        }
        if winners.is_empty() {
            return Err(Error::invalid(format!("job {job} has no winner")));
        }
        let mut prepared = Vec::new();
        for study in winners {
            prepared.push((self.plan(study.id).await?, self.outline(study.problem).await?, study));
        }

        let mut warnings = Vec::new();
        let mut draft = Draft::lock(self, to).await?;
        for (plan, outline, study) in prepared {
            let Some(mut record) = versions::record_of(&study, &outline, kernels_ms) else { continue };
            record.is_forced = *force;
            let text = drafts::read(&mut draft.tx, to, &plan.file_name()).await?;
            let mut file = plan.parse_wisdom(&text).map_err(|error| error.within(plan.file_name()))?;
            let title = format!("{} {} on {}", study.key, study.problem_size, study.device);
            let previous = versions::previous_score(&file, &record);
            let percent = previous.zip(study.finals().and_then(|finals| study.cost(&finals.winner)));
            let percent = percent.and_then(|(previous, cost)| change_percent(previous, cost.median));
            match file.merge(&plan.space, &record) {
                Merge::Written(remarks) => {
                    warnings.extend(remarks.iter().map(|remark| format!("{}: {remark}", study.key)));
                    if let Some(percent) = percent.filter(|_| Trend::of_change(percent) == Trend::Slower) {
                        warnings.push(format!(
                            "{title} is {percent:.1}% slower than the record that it replaces"
                        ));
                    }
                    draft.put(&study.key, Some(file)).await?;
                }
                Merge::Unchanged => {}
                Merge::KeptStronger => warnings.push(format!(
                    "{title} is left out: the record there is verified or measured, and it is not"
                )),
                Merge::Refused(reason) => warnings.push(format!("{title} is left out: {reason}")),
            }
        }
        draft
            .release(
                &Cause { job: Some(job), ..caller.did(format!("promoted job {job} of `{from}`")) },
                warnings,
            )
            .await
    }
}

/// A branch starts as a copy of its target. Promoting it back must not revert what the target has retuned since.
async fn leave_out_overtaken(
    draft: &mut Draft<'_>,
    source: &mut WisdomFile,
    target: &WisdomFile,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let mut overtaken = Vec::new();
    for record in source.records() {
        let is_newer = |own: &Listing| own.job() > record.job() || !target.is_like(source);
        let (Some(job), Some(true)) = (record.job(), target.exact(record.slot()).map(is_newer)) else {
            continue;
        };
        let is_from_target = match jobs::summary(&mut draft.tx, JobId(job)).await {
            Err(Error::NotFound(_)) => false,
            summary => summary?.channel == *draft.channel,
        };
        if is_from_target && !record.is_converted() {
            let title = describe(source, record);
            warnings.push(format!(
                "{title} is left out: it came from `{}`, which has retuned it since",
                draft.channel
            ));
            overtaken.push(record.clone());
        }
    }
    source.retain_records(|record| !overtaken.contains(record));
    Ok(())
}
