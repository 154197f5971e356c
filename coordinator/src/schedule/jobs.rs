//! Accepts, retries and cancels jobs.

use std::collections::{BTreeSet, HashMap, HashSet};

use tunefleet_shared::Digest;
use tunefleet_shared::device::{BackendKind, Needs, Reach};
use tunefleet_shared::metric::{Metric, Objective};
use tunefleet_shared::problem::Problem;
use tunefleet_shared::trial::{MAX_SAMPLES, Protocol};
use tunefleet_shared::wire::*;
use tunefleet_shared::wisdom::{WisdomFile, file_name};

use crate::Coordinator;
use crate::access::Caller;
use crate::db::log::{self, Effect};
use crate::db::{self, Connection, channels, drafts, jobs, slots, studies, uploads};
use crate::error::{Error, Result, check_name};
use crate::store::paths;

const MAX_PROBLEMS: usize = 10_000;
const MAX_PRIORS: usize = 16;

/// What a device must offer for a problem under a protocol. An old worker that runs only captures would silently
/// leave out energy and a cold cache, so those exclude it.
pub(super) fn needs(problem: &Problem, protocol: Protocol) -> Needs {
    let is_usual = !protocol.energy && !protocol.flush_l2;
    Needs {
        reach: problem.needs().reach.max(if is_usual { Reach::Captures } else { Reach::Kernels }),
        ..problem.needs()
    }
}

/// Whether a back end has all that a job's settings ask for.
fn suits(backend: BackendKind, settings: JobSettings) -> bool {
    let JobSettings { protocol, sanitize, .. } = settings;
    (backend.has_energy_and_cold_cache() || !(protocol.energy || protocol.flush_l2))
        && (backend.has_sanitizers() || !sanitize)
}

/// Whether a problem that two back ends can run must do without the second, which does not suit the job. If the job
/// names a class of that back end, it is refused instead.
fn loses_other_backend(needs: Needs, devices: &Selector, settings: JobSettings) -> bool {
    let is_named = |backend| matches!(devices, Selector::Classes(classes) if classes.iter().any(|class| class.backend == backend));
    needs.other_backend.is_some_and(|backend| !suits(backend, settings) && !is_named(backend))
}

impl Coordinator {
    /// Checks a submission, and adds what its problems need.
    pub(super) async fn accept(&self, caller: &Caller, submission: &Submission) -> Result<Submission> {
        caller.may_submit(submission)?;
        submission.name.iter().try_for_each(|name| check_name("a job's name", name))?;
        if submission.publishing.fail_if_slower.is_some_and(|percent| percent < 0.0) {
            return Err(Error::invalid("fail_if_slower is a percentage from 0 up"));
        }
        if !(1..=MAX_PROBLEMS).contains(&submission.entries.len()) {
            return Err(Error::invalid(format!("a job has 1 to {MAX_PROBLEMS} problems")));
        }
        let JobSettings { protocol, search, sanitize, .. } = submission.settings;
        let counts_fit =
            protocol.iterations.is_none_or(|n| (1..=MAX_SAMPLES).contains(&n)) && search.max_evals != Some(0);
        let limits_fit =
            search.patience != Some(0) && search.fraction.is_none_or(|share| share > 0.0 && share <= 1.0);
        if search.searcher_timeout_ms.is_some_and(|timeout| timeout.0 <= 0.0) {
            return Err(Error::invalid("searcher_timeout_ms is a time above 0"));
        }
        if !counts_fit || !limits_fit || protocol.timeout_ms.0 <= 0.0 {
            return Err(Error::invalid(
                "iterations, max_evals, fraction, patience or timeout_ms is out of range",
            ));
        }
        // The only workers of a private coordinator without pools are in its process, and read the user's own files.
        if self.publishes || !self.pools.is_empty() {
            for blob in self.data_of(submission).await? {
                self.store.size(blob).await?;
            }
        }
        self.check_file_names(submission).await?;
        let mut accepted = submission.clone();
        for entry in &mut accepted.entries {
            let problem = self.problem(entry.problem).await?;
            if entry.priors.len() > MAX_PRIORS {
                return Err(Error::invalid(format!("a problem may have {MAX_PRIORS} priors")));
            }
            for &digest in &entry.priors {
                self.prior(digest).await?;
            }
            entry.needs = needs(&problem, protocol);
            if loses_other_backend(entry.needs, &entry.devices, submission.settings) {
                entry.needs.other_backend = None;
            }
            if (protocol.energy || protocol.flush_l2)
                && !entry.needs.backends().all(BackendKind::has_energy_and_cold_cache)
            {
                return Err(Error::invalid(format!(
                    "{}: energy and a cold cache are measured only with CUDA",
                    problem.title()
                )));
            }
            if sanitize && !entry.needs.backends().all(BackendKind::has_sanitizers) {
                return Err(Error::invalid(format!(
                    "{}: there are sanitizers only for CUDA and host code",
                    problem.title()
                )));
            }
            let objective_counters =
                Metric::counters(problem.objective.iter().map(|objective| &objective.metric));
            if submission.settings.counts_only_finalists && !objective_counters.is_empty() {
                return Err(Error::invalid(format!(
                    "{}: the objective reads counters, so they must be read for every trial",
                    problem.title()
                )));
            }
            if problem.needs_energy() && !protocol.energy {
                return Err(Error::invalid(format!(
                    "{} reads the energy, which the job does not measure",
                    problem.title()
                )));
            }
        }
        Ok(accepted)
    }

    pub(crate) async fn submit(&self, caller: &Caller, submission: &Submission) -> Result<Submitted> {
        let mut submission = self.accept(caller, submission).await?;
        if submission.name.is_none() {
            submission.name = Some(self.default_name(&submission).await?);
        }
        let mut warnings = self.warn_of_outdated_schedules(&submission).await?;
        for entry in submission.entries.iter().filter(|entry| matches!(entry.devices, Selector::Named(_))) {
            let outline = self.outline(entry.problem).await?;
            if outline.needs.other_backend != entry.needs.other_backend {
                let title = self.problem(entry.problem).await?.title();
                warnings.push(format!(
                    "{title}: AMD's GPUs are left out, since HIP has no energy, cold cache or sanitizers"
                ));
            }
        }
        let uploaded = self.uploads_of(&submission).await?;
        Ok(Submitted { warnings, ..self.start_job(caller, &submission, uploaded, None).await? })
    }

    /// Starts a job for those studies of an ended one that have no record. They are measured anew.
    pub(crate) async fn retry(&self, caller: &Caller, job: JobId) -> Result<Submitted> {
        let mut db = self.db.connection().await?;
        let summary = jobs::summary(&mut db, job).await?;
        let original = jobs::submission(&mut db, job).await?;
        let kernels_ms = jobs::kernels_ms(&mut db, job).await?;
        let all = studies::statuses(&mut db, job).await?;
        drop(db);
        caller.may_submit(&original)?;
        if summary.state == JobState::Running {
            return Err(Error::invalid(format!("job {job} is still running")));
        }
        let failed: Vec<_> = StudyStatus::unanswered(&all).collect();
        let entry_for = |studies: &[&StudyStatus]| {
            let classes = studies.iter().map(|study| study.device.clone()).collect();
            Entry { devices: Selector::Classes(classes), ..original.entries[studies[0].entry].clone() }
        };
        let entries: Vec<_> = failed.chunk_by(|a, b| a.entry == b.entry).map(entry_for).collect();
        if entries.is_empty() {
            return Err(Error::invalid(format!("no study of job {job} has failed")));
        }
        let settings = JobSettings { remeasure: true, ..original.settings };
        let submission =
            Submission { entries, settings, name: Some(format!("retry of job {job}")), ..original };
        self.start_job(caller, &self.accept(caller, &submission).await?, Vec::new(), Some(kernels_ms)).await
    }

    /// `uploaded` is what the caller has claimed for it. Without `kernels_ms`, its kernels are the newest.
    async fn start_job(
        &self,
        caller: &Caller,
        submission: &Submission,
        uploaded: Vec<Digest>,
        kernels_ms: Option<i64>,
    ) -> Result<Submitted> {
        let channel = &submission.publishing.channel;
        let mut tx = self.db.begin().await?;
        channels::lock(&mut tx, channel).await?;
        let newest_ms = db::clock::next_kernels_ms(&mut tx).await?;
        let submitted =
            jobs::submit(&mut tx, submission, &caller.name, kernels_ms.unwrap_or(newest_ms)).await?;
        let job = submitted.job;
        let verb = if submitted.resumed { "joined" } else { "submitted" };
        let name = submission.name.as_deref().unwrap_or_default();
        let cause = caller.did(format!("{verb} job {job}, `{name}`, with priority {}", submission.priority));
        log::add(&mut tx, Some(channel), &Cause { job: Some(job), ..cause }, Effect::None).await?;
        self.end_claims(&mut tx, uploaded).await?;
        tx.commit().await?;
        let present = slots::platforms(&mut *self.db.connection().await?).await?;
        self.enrol(job, &present).await?;
        self.sweep_now.notify_one();
        Ok(submitted)
    }

    async fn default_name(&self, submission: &Submission) -> Result<String> {
        const MAX_KEY_CHARS: usize = 48;
        let mut keys = BTreeSet::new();
        for entry in &submission.entries {
            keys.insert(self.outline(entry.problem).await?.key.clone());
        }
        let first = keys.first().into_iter().flat_map(|key| key.chars());
        let first: String = first.filter(|c| !c.is_control()).take(MAX_KEY_CHARS).collect();
        Ok(if keys.len() > 1 { format!("{first} and {} more", keys.len() - 1) } else { first })
    }

    /// What a client uploads for a submission: each problem, with its data and its priors.
    pub(crate) async fn uploads_of(&self, submission: &Submission) -> Result<Vec<Digest>> {
        let mut all = Vec::new();
        for entry in &submission.entries {
            all.extend(self.problem(entry.problem).await?.blobs().map(|blob| blob.digest));
            all.extend(&entry.priors);
            all.push(entry.problem);
        }
        Ok(all)
    }

    /// Keeps a clean-up from removing data that a client is about to submit a job with, or undoes that with -1.
    pub(crate) async fn claim_upload(&self, digest: Digest, change: i64) -> Result<()> {
        // A private coordinator has no clean-up.
        if !self.publishes {
            return Ok(());
        }
        uploads::count_claim(&mut *self.db.connection().await?, digest, change).await
    }

    /// In the transaction that stores the job or the schedule, which protects the data from then on.
    pub(super) async fn end_claims(&self, db: &mut Connection, mut uploaded: Vec<Digest>) -> Result<()> {
        // Sorting makes concurrent requests take their row locks in the same order, which avoids a deadlock.
        uploaded.sort_unstable();
        for digest in uploaded.into_iter().filter(|_| self.publishes) {
            uploads::count_claim(db, digest, -1).await?;
        }
        Ok(())
    }

    pub(crate) async fn data_of(&self, submission: &Submission) -> Result<HashSet<Digest>> {
        let mut data = HashSet::new();
        for entry in &submission.entries {
            data.extend(
                self.problem(entry.problem)
                    .await?
                    .blobs()
                    .map(|blob| blob.digest)
                    .chain(entry.priors.clone()),
            );
        }
        Ok(data)
    }

    /// Removes those of a job's data files that no other running job needs.
    /// Nobody may be submitting meanwhile.
    pub async fn remove_data(&self, job: JobId) -> anyhow::Result<()> {
        let submission = jobs::submission(&mut *self.db.connection().await?, job).await?;
        let mut unused = self.data_of(&submission).await?;
        let running = jobs::running(&mut *self.db.connection().await?).await?;
        for other in running.into_iter().filter(|other| *other != job) {
            let submission = jobs::submission(&mut *self.db.connection().await?, other).await?;
            unused = &unused - &self.data_of(&submission).await?;
        }
        for blob in unused {
            self.store.remove(&paths::blob(blob)).await?;
        }
        Ok(())
    }

    /// What was measured stays, for later jobs to reuse, and the winners so far are delivered.
    pub(crate) async fn cancel(&self, caller: &Caller, job: JobId) -> Result<()> {
        let mut db = self.db.connection().await?;
        let channel = jobs::summary(&mut db, job).await?.channel;
        caller.may_change(&channel)?;
        if jobs::end(&mut db, job, JobState::Cancelled).await? {
            let cause = Cause { job: Some(job), ..caller.did(format!("cancelled job {job}")) };
            log::add(&mut db, Some(&channel), &cause, Effect::None).await?;
        } else if jobs::summary(&mut db, job).await?.state == JobState::Finished {
            return Err(Error::invalid(format!("job {job} has finished already")));
        }
        let enrolled = studies::enrolled(&mut db, job).await?;
        drop(db);
        for study in enrolled.iter().filter(|study| study.open) {
            self.drop_study(study.id, "cancelled").await?;
        }
        self.sweep_now.notify_one();
        Ok(())
    }

    /// Fails if two keys have the same file name, since the second would lose its winners.
    async fn check_file_names(&self, submission: &Submission) -> Result<()> {
        let mut keys = HashMap::new();
        let mut checked = HashSet::new();
        for entry in &submission.entries {
            let problem = self.problem(entry.problem).await?;
            let (key, name) = (&problem.key, file_name(&problem.key));
            let objective = Objective::label(problem.objective.as_ref());
            if checked.insert((key.clone(), objective.clone())) {
                let channel = &submission.publishing.channel;
                let text = drafts::read(&mut *self.db.connection().await?, channel, &name).await?;
                WisdomFile::parse_for(&text, key, &problem.space, &objective)
                    .map_err(|error| error.within(&name))?;
            }
            if let Some(other) = keys.insert(name.clone(), key.clone()).filter(|other| other != key) {
                return Err(Error::invalid(format!(
                    "the keys `{other}` and `{key}` both need {name}; rename one"
                )));
            }
        }
        Ok(())
    }
}
