//! Merges a job's winners into its channel's draft, all in one transaction.
//!
//! Winners wait from their finals until the job publishes. Meanwhile another job may publish a rival, or see one of
//! them misbehave. Such a winner goes back into the finals.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry as MapEntry;
use std::sync::Arc;

use serde_json::json;
use tunefleet_shared::metric::Objective;
use tunefleet_shared::wire::*;
use tunefleet_shared::wisdom::{Merge, WisdomFile};
use tunefleet_shared::{Invalid, counted};

use super::incumbents::is_overtaken;
use super::study::Study;
use crate::Coordinator;
use crate::catalog::Plan;
use crate::db::{Connection, drafts, jobs, studies};
use crate::error::Result;
use crate::model::{ProblemOutline, Progress};
use crate::policy::publishing::{self, Standing};
use crate::policy::versions;
use crate::release::Draft;
use crate::store::paths;

/// A key's file before any of the job's winners, and with those so far.
struct Merging {
    before: WisdomFile,
    after: WisdomFile,
    is_changed: bool,
}

impl Merging {
    fn add(
        &mut self,
        plan: &Plan,
        problem: &ProblemOutline,
        study: &StudyStatus,
        kernels_ms: i64,
    ) -> (Merge, Option<f64>) {
        let Some(mut record) = versions::record_of(study, problem, kernels_ms) else {
            return (Merge::Unchanged, None);
        };
        if versions::is_superseded(&self.before, problem, kernels_ms) {
            return (
                Merge::Refused(
                    "a newer version of this kernel has been published since it was submitted".into(),
                ),
                None,
            );
        }
        record.is_forced = plan.spec.settings.force;
        let merge = self.after.merge(&plan.space, &record);
        self.is_changed |= matches!(merge, Merge::Written(_));
        (merge, versions::previous_score(&self.before, &record))
    }
}

impl Coordinator {
    /// Returns false if some winner has to be compared again first. Then none is delivered.
    pub(super) async fn deliver(
        &self,
        job: JobId,
        publishing: &Publishing,
        standing: Standing,
    ) -> Result<bool> {
        let awaiting = studies::awaiting_delivery(&mut *self.db.connection().await?, job).await?;
        let mut winners = Vec::new();
        let mut all_stand = true;
        for &id in &awaiting {
            let plan = self.plan(id).await?;
            let mut study = Study::lock(self, &plan).await?;
            if study.withdraw_doubtful_winner(standing).await? {
                study.commit().await?;
                all_stand = false;
            } else {
                drop(study);
                winners.push((self.outline(plan.spec.problem).await?, plan));
            }
        }
        if !all_stand {
            return Ok(false);
        }

        let mut draft = Draft::lock(self, &publishing.channel).await?;
        // Another coordinator may have delivered them, or a gate may have more to judge by now.
        let has_open_studies = studies::enrolled(&mut draft.tx, job).await?.iter().any(|study| study.open);
        let now_awaiting = studies::awaiting_delivery(&mut draft.tx, job).await?;
        if awaiting.iter().any(|id| !now_awaiting.contains(id))
            || (standing == Standing::Done && (has_open_studies || now_awaiting != awaiting))
        {
            return Ok(false);
        }
        let Some((delivered, files)) = merge_winners(&mut draft, job, &winners).await? else {
            return Ok(false);
        };
        let withheld = publishing::withheld(publishing, standing, &delivered);
        jobs::note_delivery(&mut draft.tx, job, withheld).await?;
        let summary = jobs::summary(&mut draft.tx, job).await?;
        if withheld.is_none() && delivered.iter().any(|study| study.error().is_none()) {
            for (key, merging) in files.into_iter().filter(|(_, merging)| merging.is_changed) {
                draft.put(&key, Some(merging.after)).await?;
            }
            let action = format!("published {} of job {job}", counted(delivered.len(), "winner"));
            let owner = summary.owner.clone().unwrap_or_else(|| "an unknown token".into());
            draft.note_edit(&Cause { action, owner, job: Some(job) }).await?;
        }
        if !publishing.no_publish {
            self.announce_regressions(&mut draft.tx, &summary, &delivered).await?;
        }
        draft.commit().await.map(|()| true)
    }

    async fn announce_regressions(
        &self,
        db: &mut Connection,
        job: &JobSummary,
        delivered: &[StudyStatus],
    ) -> Result<()> {
        let describe = |study: &StudyStatus| json!({"key": study.key, "problem_size": study.problem_size, "device": study.device.name, "change_percent": study.change_percent()});
        let slower: Vec<_> =
            delivered.iter().filter(|study| study.trend() == Trend::Slower).map(describe).collect();
        if slower.is_empty() {
            return Ok(());
        }
        let text = format!(
            "tunefleet job {} is slower than the records of {} in {}",
            job.id,
            job.channel,
            counted(slower.len(), "study")
        );
        tracing::warn!("{text}");
        let is_published = job.withheld.is_none();
        let event = json!({"event": "regression", "text": text, "job": job.id, "channel": job.channel, "published": is_published, "studies": slower});
        self.announce(db, event).await
    }
}

/// Notes each winner's delivery in its study, and returns the studies and the files by key. The draft itself stays as
/// it is. None if a rival has been published at the last moment.
async fn merge_winners(
    draft: &mut Draft<'_>,
    job: JobId,
    winners: &[(Arc<ProblemOutline>, Arc<Plan>)],
) -> Result<Option<(Vec<StudyStatus>, BTreeMap<String, Merging>)>> {
    let kernels_ms = jobs::kernels_ms(&mut draft.tx, job).await?;
    let status = |plan: &Plan, progress: &Progress| {
        studies::status(job, plan.id, plan.entry, plan.spec.clone(), progress.clone())
    };
    let mut files = BTreeMap::new();
    let mut delivered = Vec::new();
    for (problem, plan) in winners {
        let mut progress = studies::lock(&mut draft.tx, plan.id).await?;
        if !progress.awaits_delivery {
            return Ok(None);
        }

        let (merge, previous) = match merging_for(&mut files, draft, plan).await? {
            Err(reason) => (Merge::Refused(reason.0), None),
            Ok(merging) if is_overtaken(plan, &progress, &merging.before) => return Ok(None),
            Ok(merging) => merging.add(plan, problem, &status(plan, &progress), kernels_ms),
        };
        let file = paths::latest(draft.channel, &plan.file_name()).to_string();
        // A winner that has stood its exchange keeps the account of its first delivery.
        if merge != Merge::Unchanged || progress.delivery.is_none() {
            progress.delivery = Some(Delivery { file, merge, previous });
        }
        progress.awaits_delivery = false;
        studies::save(&mut draft.tx, plan.id, &progress, false).await?;
        delivered.push(status(plan, &progress));
    }
    Ok(Some((delivered, files)))
}

/// Reads each key's file once. The inner error says why the study's winner does not belong in it.
async fn merging_for<'a>(
    files: &'a mut BTreeMap<String, Merging>,
    draft: &mut Draft<'_>,
    plan: &Plan,
) -> Result<Result<&'a mut Merging, Invalid>> {
    let merging = match files.entry(plan.spec.key.clone()) {
        MapEntry::Occupied(known) => known.into_mut(),
        MapEntry::Vacant(place) => {
            let text = drafts::read(&mut draft.tx, draft.channel, &plan.file_name()).await?;
            match plan.parse_wisdom(&text) {
                Ok(file) => place.insert(Merging { before: file.clone(), after: file, is_changed: false }),
                Err(reason) => return Ok(Err(reason)),
            }
        }
    };
    let objective = Objective::label(plan.spec.objective.as_ref());
    Ok(merging.before.check_kind(&plan.spec.key, &objective).map(|()| merging))
}

impl Study<'_> {
    /// Runs the finals again if the winner has misbehaved since, or has a new rival. Returns whether it does.
    async fn withdraw_doubtful_winner(&mut self, standing: Standing) -> Result<bool> {
        let (Some(Verdict::Winner(finals)), true) =
            (self.progress.verdict.clone(), self.progress.awaits_delivery)
        else {
            return Ok(false);
        };
        let barred = self.verdict_of_evidence(&finals.winner.config).await?;
        let file = self.coordinator.wisdom_of(&mut self.tx, &self.plan.spec).await?;
        if barred.is_none() && !file.is_some_and(|file| is_overtaken(self.plan, &self.progress, &file)) {
            return Ok(false);
        }
        self.progress.verdict = None;
        self.progress.awaits_delivery = false;
        self.disqualify_failed(finals.others);
        self.progress.disqualified.extend(barred);
        match standing {
            Standing::Cancelled => self.end(Verdict::Dropped("cancelled".into())).await?,
            _ => self.repeat_finals().await?,
        }
        Ok(true)
    }
}
