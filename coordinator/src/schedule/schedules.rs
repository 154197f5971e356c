//! Adds, describes, pauses and removes schedules.

use std::collections::HashMap;

use tunefleet_shared::wire::*;

use crate::Coordinator;
use crate::access::Caller;
use crate::db::log::{self, Effect};
use crate::db::schedules::{self, Row};
use crate::db::{self, channels, drafts, inputs, jobs};
use crate::error::{Error, Result, check_name};
use crate::policy::staleness::Times;
use crate::policy::versions;

impl Coordinator {
    pub(crate) async fn add_schedule(&self, caller: &Caller, schedule: &Schedule) -> Result<()> {
        let Publishing { channel, no_publish, fail_if_slower } = &schedule.submission.publishing;
        caller.may_submit(&schedule.submission)?;
        check_name("a schedule's name", &schedule.name)?;
        if matches!(schedule.name.as_str(), "." | "..") {
            return Err(Error::invalid("a schedule cannot be called `.` or `..`, since no URL can name it"));
        }
        if *no_publish || fail_if_slower.is_some() {
            return Err(Error::invalid(
                "a schedule always publishes; give it a channel of its own, and promote from there",
            ));
        }
        let now_ms = db::now_ms(&mut *self.db.connection().await?).await?;
        if Times::of(schedule)?.is_some_and(|times| times.next(now_ms).is_none()) {
            return Err(Error::invalid("the cron expression names no time in the future"));
        }
        let schedule =
            Schedule { submission: self.accept(caller, &schedule.submission).await?, ..schedule.clone() };
        let uploaded = self.uploads_of(&schedule.submission).await?;

        let mut tx = self.db.begin().await?;
        channels::lock(&mut tx, channel).await?;
        let action = match schedules::find(&mut tx, channel, &schedule.name).await? {
            Some(Row { owner: Some(owner), .. }) => {
                format!("replaced the schedule `{}` of {owner}", schedule.name)
            }
            Some(_) => format!("replaced the schedule `{}`", schedule.name),
            None => format!("added the schedule `{}`", schedule.name),
        };
        schedules::put(&mut tx, &schedule, &caller.name).await?;
        log::add(&mut tx, Some(channel), &caller.did(action), Effect::None).await?;
        self.end_claims(&mut tx, uploaded).await?;
        Ok(tx.commit().await?)
    }

    pub(crate) async fn pause_schedule(
        &self,
        caller: &Caller,
        channel: &Channel,
        name: &str,
        paused: bool,
    ) -> Result<()> {
        caller.may_change(channel)?;
        check_name("a schedule's name", name)?;
        let mut tx = self.db.begin().await?;
        schedules::set_paused(&mut tx, channel, name, paused).await?;
        let action = format!("{} the schedule `{name}`", if paused { "paused" } else { "resumed" });
        log::add(&mut tx, Some(channel), &caller.did(action), Effect::None).await?;
        Ok(tx.commit().await?)
    }

    pub(crate) async fn remove_schedule(&self, caller: &Caller, channel: &Channel, name: &str) -> Result<()> {
        caller.may_change(channel)?;
        check_name("a schedule's name", name)?;
        let mut tx = self.db.begin().await?;
        schedules::remove(&mut tx, channel, name).await?;
        log::add(&mut tx, Some(channel), &caller.did(format!("removed the schedule `{name}`")), Effect::None)
            .await?;
        Ok(tx.commit().await?)
    }

    pub(crate) async fn schedules(&self, channel: &Channel) -> Result<Vec<ScheduleStatus>> {
        let rows = schedules::all(&mut *self.db.connection().await?, Some(channel)).await?;
        let mut all = Vec::new();
        for row in &rows {
            all.push(self.schedule_status(row).await?);
        }
        Ok(all)
    }

    pub(crate) async fn schedule_status(&self, row: &Row) -> Result<ScheduleStatus> {
        let mut problems = Vec::new();
        for entry in &row.schedule.submission.entries {
            let problem = self.outline(entry.problem).await?;
            let mut db = self.db.connection().await?;
            let file = drafts::file(&mut db, row.channel(), &problem.key).await?;
            problems.push(ScheduledProblem {
                key: problem.key.clone(),
                problem_size: problem.size,
                path: inputs::path(&mut db, entry.problem).await?,
                superseded: file.is_some_and(|file| versions::is_superseded(&file, &problem, row.added_ms)),
            });
        }
        let mut db = self.db.connection().await?;
        let now_ms = db::now_ms(&mut db).await?;
        let last_job_summary = match row.last_job {
            Some(job) => Some(jobs::summary(&mut db, job).await?),
            None => None,
        };
        Ok(ScheduleStatus {
            schedule: row.schedule.clone(),
            paused: row.paused,
            next: Times::of(&row.schedule)?.and_then(|times| times.next(now_ms)).map(db::date),
            last_job: row.last_job,
            owner: row.owner.clone(),
            last_job_summary,
            problems,
        })
    }

    /// Names the schedules that will stop tuning a kernel once this submission has published its own version.
    pub(super) async fn warn_of_outdated_schedules(&self, submission: &Submission) -> Result<Vec<String>> {
        if submission.publishing.no_publish || !self.publishes {
            return Ok(Vec::new());
        }
        let rows =
            schedules::all(&mut *self.db.connection().await?, Some(&submission.publishing.channel)).await?;
        let mut submitted = HashMap::<_, Vec<_>>::new();
        for entry in &submission.entries {
            let problem = self.outline(entry.problem).await?;
            submitted.entry(problem.key.clone()).or_default().push(problem);
        }
        let mut warnings = Vec::new();
        for Row { schedule, .. } in &rows {
            for entry in &schedule.submission.entries {
                let old = self.outline(entry.problem).await?;
                let mut same_key = submitted.get(&old.key).into_iter().flatten();
                if same_key.any(|new| versions::supersedes(new, &old)) {
                    warnings.push(format!(
                        "the schedule `{}` has another version of `{}`, and will leave that out; add it again from the new files",
                        schedule.name, old.key
                    ));
                }
            }
        }
        warnings.dedup();
        Ok(warnings)
    }
}
