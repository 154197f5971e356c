//! Gives each running job the studies that it needs, and ends it when they are done.

use serde_json::json;
use tunefleet_shared::Digest;
use tunefleet_shared::device::Device;
use tunefleet_shared::space::Count;
use tunefleet_shared::wire::{JobId, JobSettings, JobState, StudyId, StudyStatus, Verdict};

use super::incumbents::look_up;
use super::jobs::needs;
use super::study::Study;
use crate::Coordinator;
use crate::db::slots;
use crate::db::studies;
use crate::db::{jobs, pools};
use crate::error::{Error, Result};
use crate::model::{Platform, Progress, Spec};
use crate::policy::{demand, enrolment};

impl Coordinator {
    pub(super) async fn settle_all(&self) -> Result<()> {
        let mut db = self.db.connection().await?;
        let (running, present) = (jobs::running(&mut db).await?, slots::platforms(&mut db).await?);
        drop(db);
        self.metrics.running_jobs.set(running.len() as i64);
        self.metrics.devices.set(present.iter().map(|platform| platform.devices as i64).sum());
        let mut done = Vec::new();
        for job in running {
            // One job whose problem cannot be read must not hold up the others.
            match self.enrol(job, &present).await {
                Ok(is_done) => done.extend(is_done.then_some(job)),
                Err(error) => tracing::warn!(%job, %error, "cannot open the job's studies"),
            }
        }
        // Whoever sees a job finished must find its wisdom in the store.
        self.publish().await?;
        for job in done {
            self.finish(job).await?;
        }
        Ok(())
    }

    async fn finish(&self, job: JobId) -> Result<()> {
        let mut tx = self.db.begin().await?;
        if jobs::end(&mut tx, job, JobState::Finished).await? {
            tracing::info!(%job, "a job has finished");
            let all = studies::statuses(&mut tx, job).await?;
            let describe = |study: &StudyStatus| json!({"key": study.key, "problem_size": study.problem_size, "device": study.device.name, "reason": study.error()});
            let failed: Vec<_> = StudyStatus::unanswered(&all).map(describe).collect();
            if !failed.is_empty() {
                let text = format!("tunefleet job {job}: {} studies have no record", failed.len());
                self.announce(
                    &mut tx,
                    json!({"event": "job_failed", "text": text, "job": job, "studies": failed}),
                )
                .await?;
            }
        }
        Ok(tx.commit().await?)
    }

    /// Opens and drops studies as devices come and go. Returns whether nothing is left to do.
    pub(super) async fn enrol(&self, job: JobId, present: &[Platform]) -> Result<bool> {
        let mut db = self.db.connection().await?;
        let (submission, all) =
            (jobs::submission(&mut db, job).await?, studies::enrolled(&mut db, job).await?);
        let pools = pools::all(&mut db).await?;
        drop(db);
        let mut done = all.iter().all(|study| !study.open);
        for (position, entry) in submission.entries.iter().enumerate() {
            let own = &all
                [all.partition_point(|s| s.entry < position)..all.partition_point(|s| s.entry <= position)];
            let selected: Vec<_> = present.iter().filter(|platform| entry.takes(&platform.device)).collect();
            for platform in enrolment::to_open(position, &selected, own) {
                self.open_study(job, position, entry.problem, submission.settings, &platform.device).await?;
                done = false;
            }
            for study in enrolment::outrun(own) {
                self.drop_study(study.id, "the class has its winner under another toolchain").await?;
            }
            let studied: Vec<_> = own.iter().map(|study| &study.class).collect();
            done &= entry.devices.unmet(&studied).is_empty();
            done &= !pools.iter().any(|pool| demand::awaits(entry, &studied, pool));
        }
        Ok(done)
    }

    pub(super) async fn drop_study(&self, id: StudyId, reason: &str) -> Result<()> {
        let plan = self.plan(id).await?;
        let mut study = Study::lock(self, &plan).await?;
        study.end(Verdict::Dropped(reason.to_owned())).await?;
        study.commit().await.map(drop)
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
        let (domain, verdict) = match self.domain(digest, &device.class.attributes).await {
            Ok(domain) => (Some(domain), None),
            Err(Error::Invalid(reason)) => (None, Some(Verdict::NoWinner(reason.0))),
            Err(error) => return Err(error),
        };
        let space = domain.as_ref().map_or(Count { configurations: 0, exact: true }, |domain| domain.count());
        let platform = slots::platform_of(&device.class, &device.toolchain);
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
            reach: needs(&problem, settings.protocol).reach,
            objective: problem.objective.clone(),
            metrics: problem.metrics.clone(),
            reuses: !settings.remeasure && studies::any_in_context(&mut db, context).await?,
        };
        let file = self.wisdom_of(&mut db, &spec).await?;
        let found = file
            .as_ref()
            .zip(domain)
            .and_then(|(file, domain)| look_up(file, &spec, &problem.space, &domain));
        let incumbent = found.map(|(_, _, config)| config);
        studies::insert(&mut db, job, entry, &spec, &Progress { verdict, incumbent, ..Progress::default() })
            .await?;
        self.new_work.notify_waiters();
        Ok(())
    }
}
