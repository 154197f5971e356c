//! Gives each running job the studies that it needs, has it publish, and ends it when it is done.

use std::collections::BTreeMap;

use serde_json::json;
use tunefleet_shared::Digest;
use tunefleet_shared::device::Device;
use tunefleet_shared::space::Count;
use tunefleet_shared::wire::{
    Channel, JobId, JobState, StudyCounts, StudyId, StudyStatus, Submission, Verdict,
};

use super::incumbents::look_up;
use super::jobs::needs;
use super::study::Study;
use crate::Coordinator;
use crate::db::{channels, jobs, pools, slots, studies};
use crate::error::{Error, Result};
use crate::model::{Enrolled, Platform, Progress, Spec};
use crate::policy::publishing::{self, Standing};
use crate::policy::{demand, enrolment};

impl Coordinator {
    pub(super) async fn settle_all(&self) -> Result<()> {
        let mut db = self.db.connection().await?;
        let (running, present) = (jobs::running(&mut db).await?, slots::platforms(&mut db).await?);
        drop(db);
        self.metrics.running_jobs.set(running.len() as i64);
        self.metrics.devices.set(present.iter().map(|platform| platform.devices as i64).sum());
        let mut standings = BTreeMap::new();
        for job in running {
            // One job whose problem cannot be read must not hold up the others.
            match self.enrol(job, &present).await {
                Ok(standing) => _ = standings.insert(job, standing),
                Err(error) => tracing::warn!(%job, %error, "cannot open the job's studies"),
            }
        }
        // Whoever sees a job finished must find its wisdom in the store.
        let unpublished = if self.publishes { self.publish_all(&mut standings).await? } else { Vec::new() };
        for (job, _) in standings.into_iter().filter(|(_, standing)| *standing == Standing::Done) {
            self.finish(job, &unpublished).await?;
        }
        Ok(())
    }

    /// Gives each job that is due a release of its own. A job that keeps winners back no longer counts as done.
    /// Returns the channels that could not be published.
    async fn publish_all(&self, standings: &mut BTreeMap<JobId, Standing>) -> Result<Vec<Channel>> {
        let with_winners = jobs::with_awaited_winners(&mut *self.db.connection().await?).await?;
        for (job, since_last_ms) in with_winners {
            let published = self.publish_job(job, standings.get(&job).copied(), since_last_ms).await;
            if !published
                .inspect_err(|error| tracing::warn!(%job, %error, "cannot publish the job"))
                .unwrap_or(false)
            {
                standings.remove(&job);
            }
        }
        let behind = channels::behind(&mut *self.db.connection().await?).await?;
        let mut unpublished = Vec::new();
        for channel in behind {
            if let Err(error) = self.publish(&channel).await {
                tracing::warn!(%channel, %error, "cannot publish the channel");
                unpublished.push(channel);
            }
        }
        Ok(unpublished)
    }

    /// Returns whether its winners are delivered.
    async fn publish_job(&self, job: JobId, standing: Option<Standing>, since_last_ms: i64) -> Result<bool> {
        let mut db = self.db.connection().await?;
        let standing = match jobs::summary(&mut db, job).await?.state {
            JobState::Cancelled => Standing::Cancelled,
            _ => standing.unwrap_or(Standing::Working),
        };
        drop(db);
        let terms = self.submission(job).await?.publishing.clone();
        if !publishing::is_due(&terms, standing, since_last_ms)
            || !self.deliver(job, &terms, standing).await?
        {
            return Ok(false);
        }
        self.publish(&terms.channel).await.map(|()| true)
    }

    async fn finish(&self, job: JobId, unpublished: &[Channel]) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let channel = jobs::summary(&mut tx, job).await?.channel;
        if !unpublished.contains(&channel) && jobs::end(&mut tx, job, JobState::Finished).await? {
            let all = studies::statuses(&mut tx, job).await?;
            let counts = StudyCounts::of(&all);
            jobs::set_counts(&mut tx, job, counts).await?;
            tracing::info!(%job, outcome = %counts.outcome(), "a job has finished");
            if counts.failed > 0 {
                let describe = |study: &StudyStatus| json!({"key": study.key, "problem_size": study.problem_size, "device": study.device.name, "reason": study.error()});
                let failed: Vec<_> = StudyStatus::unanswered(&all).map(describe).collect();
                let text = format!("tunefleet job {job}: {} studies have no record", failed.len());
                let event = json!({"event": "job_failed", "text": text, "job": job, "channel": channel, "studies": failed});
                self.announce(&mut tx, event).await?;
            }
        }
        Ok(tx.commit().await?)
    }

    /// Gives an outcome to the jobs that finished before outcomes were stored.
    pub(crate) async fn count_old_jobs(&self) -> Result<()> {
        let mut tx = self.db.begin().await?;
        for job in jobs::uncounted(&mut tx).await? {
            let counts = StudyCounts::of(&studies::statuses(&mut tx, job).await?);
            jobs::set_counts(&mut tx, job, counts).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Opens and drops studies as devices come and go.
    pub(super) async fn enrol(&self, job: JobId, present: &[Platform]) -> Result<Standing> {
        let submission = self.submission(job).await?;
        if let Some(timeout) = submission.settings.search.searcher_timeout_ms {
            self.stop_abandoned_searches(job, timeout).await?;
        }
        let mut db = self.db.connection().await?;
        let all = studies::enrolled(&mut db, job).await?;
        let pools = pools::all(&mut db).await?;
        drop(db);
        let mut done = all.iter().all(|study| !study.open);
        let mut can_work = all
            .iter()
            .any(|study| study.open && present.iter().any(|platform| platform.digest == study.platform));
        for (position, entry) in submission.entries.iter().enumerate() {
            let own = &all
                [all.partition_point(|s| s.entry < position)..all.partition_point(|s| s.entry <= position)];
            let selected: Vec<_> = present.iter().filter(|platform| entry.takes(&platform.device)).collect();
            for platform in enrolment::to_open(position, &selected, own) {
                self.open_study(job, position, &submission, &platform.device).await?;
                done = false;
                can_work = true;
            }
            for study in enrolment::outrun(own) {
                self.drop_study(study.id, "the class has its winner under another toolchain").await?;
            }
            let has_left =
                |study: &Enrolled| present.iter().all(|platform| platform.digest != study.platform);
            for study in own.iter().filter(|study| study.open && study.won && has_left(study)) {
                self.drop_study(study.id, "its devices have left during the exchange").await?;
            }
            let studied: Vec<_> = own.iter().map(|study| &study.class).collect();
            done &= entry.devices.unmet(&studied).is_empty();
            done &= !pools.iter().any(|pool| demand::awaits(entry, &studied, pool));
        }
        if done && self.start_exchange(job, present).await? {
            return Ok(Standing::Working);
        }
        Ok(match (done, can_work) {
            (true, _) => Standing::Done,
            (false, true) => Standing::Working,
            (false, false) => Standing::WaitsForDevices,
        })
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
        submission: &Submission,
        device: &Device,
    ) -> Result<()> {
        let digest = submission.entries[entry].problem;
        let settings = submission.settings;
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
            channel: submission.publishing.channel.clone(),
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
