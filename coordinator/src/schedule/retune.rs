//! Runs schedules: finds their stale studies, and submits a job for those.

use std::time::Instant;

use tunefleet_shared::device::DeviceClass;
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::*;
use tunefleet_shared::wisdom::WisdomFile;

use super::sweep::INTERVAL;
use crate::Coordinator;
use crate::access::Caller;
use crate::db::log::{self, Effect};
use crate::db::schedules::{self, Row};
use crate::db::{self, drafts, jobs, slots, studies};
use crate::error::Result;
use crate::model::ProblemOutline;
use crate::policy::staleness::{self, Holding, Times};
use crate::policy::versions;

fn holding(
    file: Option<&WisdomFile>,
    problem: &ProblemOutline,
    class: &DeviceClass,
    added_ms: i64,
) -> Holding {
    let record =
        file.and_then(|file| file.exact((&class.name, problem.size))).filter(|record| !record.is_converted());
    match file.zip(record) {
        None => Holding::Nothing,
        Some((file, record)) if versions::is_of_another_version(file, record, problem) => {
            Holding::OtherVersion { added_ms }
        }
        Some(_) => Holding::Record,
    }
}

impl Coordinator {
    /// Tunes a schedule's stale studies now, even if it is paused.
    pub(crate) async fn run_schedule(
        &self,
        caller: &Caller,
        channel: &Channel,
        name: &str,
        request: RunRequest,
    ) -> Result<ScheduleRun> {
        if !request.dry_run {
            caller.may_change(channel)?;
        }
        let row = schedules::find(&mut *self.db.connection().await?, channel, name).await?;
        let row = row.ok_or_else(|| schedules::not_found(channel, name))?;
        if !request.dry_run {
            caller.may_submit(&row.schedule.submission)?;
        }
        self.fire(&row, request, Some(caller)).await
    }

    pub(super) async fn keep_retuning(&self) {
        let mut pause = INTERVAL;
        // A private coordinator has no workers for a fleet's schedules.
        while self.publishes && self.stopping.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
            let began = Instant::now();
            let all = async { schedules::all(&mut *self.db.connection().await?, None).await }.await;
            for row in all.iter().flatten().filter(|row| !row.paused) {
                if let Err(error) = self.fire(row, RunRequest::default(), None).await {
                    tracing::warn!(schedule = row.schedule.name, %error, "cannot run a schedule");
                }
            }
            pause = (20 * began.elapsed()).clamp(INTERVAL, 30 * INTERVAL);
        }
    }

    /// The job belongs to the caller or, without one, to the schedule's owner.
    async fn fire(&self, row: &Row, request: RunRequest, caller: Option<&Caller>) -> Result<ScheduleRun> {
        let (stale, entries) = self.stale_studies(row, request).await?;
        if request.dry_run || stale.is_empty() {
            return Ok(ScheduleRun { stale, job: None });
        }
        let name = &row.schedule.name;
        let mut submission =
            Submission { entries, name: Some(name.clone()), ..row.schedule.submission.clone() };
        let may_reuse_trials = |study: &StaleStudy| {
            matches!(study.reason, Staleness::NewDevice | Staleness::Toolchain | Staleness::LostRecord)
        };
        submission.settings.remeasure |= !stale.iter().all(may_reuse_trials);
        let owner = caller.map(|caller| caller.name.clone()).or(row.owner.clone()).unwrap_or_default();
        let mut tx = self.db.begin().await?;
        let job = jobs::submit(&mut tx, &submission, &owner, row.added_ms).await?.job;
        if !schedules::set_last_job(&mut tx, row, job).await? {
            return Ok(ScheduleRun { stale, job: None });
        }
        let cause = match caller {
            Some(caller) => caller.did(format!("ran the schedule `{name}` as job {job}")),
            None => Cause {
                owner: format!("the schedule `{name}`"),
                action: format!("started job {job}"),
                job: None,
            },
        };
        log::add(&mut tx, Some(row.channel()), &Cause { job: Some(job), ..cause }, Effect::None).await?;
        tx.commit().await?;
        self.sweep_now.notify_one();
        Ok(ScheduleRun { stale, job: Some(job) })
    }

    /// Only on classes that are present or that a pool offers, never what is being tuned already, and never a
    /// kernel of which the channel has a newer version. Returns them with the entries of a job that tunes them.
    pub(crate) async fn stale_studies(
        &self,
        row: &Row,
        request: RunRequest,
    ) -> Result<(Vec<StaleStudy>, Vec<Entry>)> {
        let Submission { entries, settings, .. } = &row.schedule.submission;
        let mut db = self.db.connection().await?;
        let now_ms = db::now_ms(&mut db).await?;
        let present = slots::obtainable(&mut db).await?;
        let mut running = None;
        if let Some(job) = row.last_job
            && jobs::summary(&mut db, job).await?.state == JobState::Running
        {
            running = Some((job, jobs::submission(&mut db, job).await?.entries));
        }
        drop(db);
        let cut_off = match request.all {
            true => Some((i64::MAX, Staleness::Asked)),
            false => {
                staleness::cut_off(&row.schedule, Times::of(&row.schedule)?.as_ref(), row.created_ms, now_ms)
            }
        };

        let mut stale = Vec::new();
        let mut wanted = Vec::new();
        for entry in entries {
            let problem = self.outline(entry.problem).await?;
            let mut db = self.db.connection().await?;
            let past = studies::past(&mut db, row.channel(), entry.problem).await?;
            // The file is read after the studies, so that it has the winners which they count as merged.
            let file = drafts::file(&mut db, row.channel(), &problem.key).await?;
            drop(db);
            if file.as_ref().is_some_and(|file| versions::is_superseded(file, &problem, row.added_ms)) {
                continue;
            }
            let mut classes = Vec::new();
            let selected = present.iter().filter(|platform| entry.takes(&platform.device));
            for class in selected.map(|platform| &platform.device.class) {
                let of_class: Vec<_> = past.iter().filter(|past| past.class == *class).collect();
                let platforms: Vec<_> =
                    present.iter().filter(|p| p.device.class == *class).map(|p| p.digest).collect();
                // The last job may not have opened its study yet.
                let promised = running.as_ref().is_some_and(|(job, entries)| {
                    of_class.iter().all(|past| past.last_job < *job)
                        && entries.iter().any(|e| e.problem == entry.problem && e.devices.selects(class))
                });
                let reason = match request.failed {
                    true => staleness::has_failed(&of_class).then_some(Staleness::Failed),
                    false => staleness::judge(
                        &of_class,
                        &platforms,
                        cut_off,
                        holding(file.as_ref(), &problem, class, row.added_ms),
                    ),
                };
                let Some(reason) = reason.filter(|_| !promised && !classes.contains(class)) else { continue };
                let spent_here = of_class.iter().map(|past| past.spent_ms).max();
                let spent = spent_here.or(past.iter().map(|past| past.spent_ms).max());
                stale.push(StaleStudy {
                    key: problem.key.clone(),
                    problem_size: problem.size,
                    device: class.clone(),
                    reason,
                    estimate_ms: spent.map(|ms| Millis(ms as f64)).or(settings.search.time_ms),
                });
                classes.push(class.clone());
            }
            if !classes.is_empty() {
                wanted.push(Entry { devices: Selector::Classes(classes), ..entry.clone() });
            }
        }
        Ok((stale, wanted))
    }
}
