//! Accepts and cancels jobs.

use std::collections::{HashMap, HashSet};

use tunefleet_shared::Digest;
use tunefleet_shared::device::{BackendKind, Needs, Reach};
use tunefleet_shared::metric::Objective;
use tunefleet_shared::problem::Problem;
use tunefleet_shared::trial::{MAX_SAMPLES, Protocol};
use tunefleet_shared::wire::{JobId, JobSettings, JobState, Submission, Submitted};
use tunefleet_shared::wisdom::{WisdomFile, file_name};

use crate::Coordinator;
use crate::db::{jobs, slots, studies, wisdom};
use crate::error::{Error, Result};
use crate::store::paths;

const MAX_PROBLEMS: usize = 10_000;
const MAX_PRIORS: usize = 16;

/// A worker that reaches only captures would measure under another protocol, and not say so.
pub(super) fn needs(problem: &Problem, protocol: Protocol) -> Needs {
    let is_usual = !protocol.energy && !protocol.flush_l2;
    Needs {
        reach: problem.needs().reach.max(if is_usual { Reach::Captures } else { Reach::Kernels }),
        ..problem.needs()
    }
}

impl Coordinator {
    /// Checks a submission, and adds what its problems need.
    pub(super) async fn accept(&self, submission: &Submission) -> Result<Submission> {
        if !(1..=MAX_PROBLEMS).contains(&submission.entries.len()) {
            return Err(Error::invalid(format!("a job has 1 to {MAX_PROBLEMS} problems")));
        }
        let JobSettings { protocol, search, sanitize, .. } = submission.settings;
        let counts_fit =
            protocol.iterations.is_none_or(|n| (1..=MAX_SAMPLES).contains(&n)) && search.max_evals != Some(0);
        let limits_fit =
            search.patience != Some(0) && search.fraction.is_none_or(|share| share > 0.0 && share <= 1.0);
        if !counts_fit || !limits_fit || protocol.timeout_ms.0 <= 0.0 {
            return Err(Error::invalid(
                "iterations, max_evals, fraction, patience or timeout_ms is out of range",
            ));
        }
        for blob in self.data_of(submission).await? {
            self.store.size(blob).await?;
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
            if (protocol.energy || protocol.flush_l2) && entry.needs.backend != BackendKind::Cuda {
                return Err(Error::invalid(format!(
                    "{}: energy and a cold cache are measured only with CUDA",
                    problem.title()
                )));
            }
            if sanitize && entry.needs.backend == BackendKind::Opencl {
                return Err(Error::invalid(format!(
                    "{}: there are sanitizers only for CUDA and host code",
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

    pub(crate) async fn submit(&self, submission: &Submission) -> Result<Submitted> {
        let submission = &self.accept(submission).await?;
        let submitted = jobs::submit(&mut *self.db.connection().await?, submission).await?;
        tracing::info!(job = %submitted.job, problems = submission.entries.len(), "a job is submitted");
        let present = slots::platforms(&mut *self.db.connection().await?).await?;
        self.enrol(submitted.job, &present).await?;
        self.sweep_now.notify_one();
        Ok(submitted)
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

    /// What was measured stays, for later jobs to reuse.
    pub(crate) async fn cancel(&self, job: JobId) -> Result<()> {
        let mut db = self.db.connection().await?;
        if jobs::end(&mut db, job, JobState::Cancelled).await? {
            tracing::info!(%job, "a job is cancelled");
        } else if jobs::summary(&mut db, job).await?.state == JobState::Finished {
            return Err(Error::invalid(format!("job {job} has finished already")));
        }
        let enrolled = studies::enrolled(&mut db, job).await?;
        drop(db);
        for study in enrolled.iter().filter(|study| study.open) {
            self.drop_study(study.id, "cancelled").await?;
        }
        Ok(())
    }

    /// Two keys can need one file, and the second would lose its winners.
    async fn check_file_names(&self, submission: &Submission) -> Result<()> {
        let mut keys = HashMap::new();
        for entry in &submission.entries {
            let problem = self.problem(entry.problem).await?;
            let (key, name) = (&problem.key, file_name(&problem.key));
            let text = wisdom::read(&mut *self.db.connection().await?, &name).await?;
            WisdomFile::parse_for(&text, key, &problem.space, &Objective::label(problem.objective.as_ref()))
                .map_err(|error| error.within(&name))?;
            if let Some(other) = keys.insert(name.clone(), key.clone()).filter(|other| other != key) {
                return Err(Error::invalid(format!(
                    "the keys `{other}` and `{key}` both need {name}; rename one"
                )));
            }
        }
        Ok(())
    }
}
