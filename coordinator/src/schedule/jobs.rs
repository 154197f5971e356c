//! Accepts jobs, opens their studies, and ends them.

use std::collections::HashSet;

use tunefleet_shared::Digest;
use tunefleet_shared::device::Device;
use tunefleet_shared::space::Count;
use tunefleet_shared::trial::MAX_SAMPLES;
use tunefleet_shared::wire::{JobId, JobSettings, JobState, JobStatus, Submission, Submitted, Verdict};

use crate::Coordinator;
use crate::db::studies::{self, Progress, Spec};
use crate::db::{jobs, slots};
use crate::error::{Error, Result};

const MAX_PROBLEMS: usize = 10_000;

impl Coordinator {
    pub(crate) async fn submit(&self, submission: &Submission) -> Result<Submitted> {
        if !(1..=MAX_PROBLEMS).contains(&submission.entries.len()) {
            return Err(Error::invalid(format!("a job has 1 to {MAX_PROBLEMS} problems")));
        }
        let JobSettings { protocol, search, .. } = submission.settings;
        let counts_fit =
            protocol.iterations.is_none_or(|n| (1..=MAX_SAMPLES).contains(&n)) && search.max_evals != Some(0);
        if !counts_fit || protocol.timeout_ms.0 <= 0.0 {
            return Err(Error::invalid("iterations, max_evals or timeout_ms is out of range"));
        }
        for blob in self.data_of(submission).await? {
            self.blobs.size(blob).await?;
        }
        let submitted = jobs::submit(&mut *self.db.connection().await?, submission).await?;
        self.settle(submitted.job).await?;
        Ok(submitted)
    }

    async fn data_of(&self, submission: &Submission) -> Result<HashSet<Digest>> {
        let mut data = HashSet::new();
        for entry in &submission.entries {
            data.extend(self.problem(entry.problem).await?.blobs().map(|blob| blob.digest));
        }
        Ok(data)
    }

    /// Removes those of a job's data files that no other running job needs.
    /// Nobody may be submitting meanwhile.
    pub async fn remove_data(&self, job: JobId) -> anyhow::Result<()> {
        let (_, submission) = jobs::get(&mut *self.db.connection().await?, job).await?;
        let mut unused = self.data_of(&submission).await?;
        let running = jobs::running(&mut *self.db.connection().await?).await?;
        for other in running.into_iter().filter(|other| *other != job) {
            let (_, submission) = jobs::get(&mut *self.db.connection().await?, other).await?;
            unused = &unused - &self.data_of(&submission).await?;
        }
        for blob in unused {
            self.blobs.remove(blob).await?;
        }
        Ok(())
    }

    pub(crate) async fn job_status(&self, id: JobId) -> Result<JobStatus> {
        let mut db = self.db.connection().await?;
        let (state, submission) = jobs::get(&mut db, id).await?;
        Ok(JobStatus {
            id,
            state,
            settings: submission.settings,
            studies: studies::statuses(&mut db, id).await?,
        })
    }

    pub(super) async fn settle_all(&self) -> Result<()> {
        let running = jobs::running(&mut *self.db.connection().await?).await?;
        for job in running {
            // One job whose problem cannot be read must not hold up the others.
            if let Err(error) = self.settle(job).await {
                tracing::warn!(%job, %error, "cannot open the job's studies");
            }
        }
        Ok(())
    }

    /// Opens a study for each selected platform that lacks one, and ends the job if all have ended.
    pub(super) async fn settle(&self, job: JobId) -> Result<()> {
        let mut db = self.db.connection().await?;
        let (JobState::Running, submission) = jobs::get(&mut db, job).await? else { return Ok(()) };
        let (present, enrolled) = (slots::platforms(&mut db).await?, studies::enrolled(&mut db, job).await?);
        drop(db);
        for (device, _) in &present {
            let platform = slots::platform_of(device);
            for (position, entry) in submission.entries.iter().enumerate() {
                if entry.devices.selects(&device.class) && !enrolled.contains(&(position, platform)) {
                    self.open_study(job, position, entry.problem, submission.settings, device).await?;
                }
            }
        }
        jobs::finish_if_done(&mut *self.db.connection().await?, job, submission.entries.len()).await
    }

    async fn open_study(
        &self,
        job: JobId,
        entry: usize,
        digest: Digest,
        settings: JobSettings,
        device: &Device,
    ) -> Result<()> {
        let problem = self.problem(digest).await?;
        let (space, verdict) = match self.domain(digest, &device.class.attributes).await {
            Ok(domain) => (domain.count(), None),
            Err(Error::Invalid(reason)) => {
                (Count { configurations: 0, exact: true }, Some(Verdict::NoWinner(reason.0)))
            }
            Err(error) => return Err(error),
        };
        let platform = slots::platform_of(device);
        let context =
            Digest::of(&(problem.code_digest(), problem.data_digest(), platform, settings.protocol));
        let mut db = self.db.connection().await?;
        let spec = Spec {
            problem: digest,
            key: problem.key.clone(),
            size: problem.size,
            parameters: problem.space.names(),
            class: device.class.clone(),
            toolchain: device.toolchain.clone(),
            platform,
            context,
            space,
            settings,
            reuses: !settings.remeasure && studies::any_in_context(&mut db, context).await?,
        };
        studies::insert(&mut db, job, entry, &spec, &Progress { verdict, ..Progress::default() }).await?;
        self.new_work.notify_waiters();
        Ok(())
    }
}
