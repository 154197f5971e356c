//! Queries on jobs.

use sqlx::{query, query_as, query_scalar};
use tunefleet_shared::Digest;
use tunefleet_shared::wire::{JobId, JobState, JobSummary, Submission, Submitted};

use super::{Connection, date, json, parse};
use crate::error::{Error, Result};

/// Adds the job, or gives its incumbents and priority to an equal job that is still running.
pub(crate) async fn submit(db: &mut Connection, submission: &Submission) -> Result<Submitted> {
    let entries: Vec<_> = submission.entries.iter().map(|entry| (entry.problem, &entry.devices)).collect();
    let (identity, text) =
        (Digest::of(&(&entries, submission.settings, submission.scope)).to_string(), json(submission)?);
    let resume = "UPDATE jobs SET submission = $2, priority = $3, problems = $4
        WHERE identity = $1 AND state = 'running' RETURNING id";
    let insert = "INSERT INTO jobs (identity, state, submission, priority, problems, created_ms)
        VALUES ($1, 'running', $2, $3, $4, (SELECT now_ms FROM clock)) ON CONFLICT DO NOTHING RETURNING id";
    loop {
        for (sql, resumed) in [(resume, true), (insert, false)] {
            let statement =
                query_scalar(sql).bind(&identity).bind(&text).bind(i64::from(submission.priority));
            if let Some(id) = statement.bind(entries.len() as i64).fetch_optional(&mut *db).await? {
                return Ok(Submitted { job: JobId(id), resumed });
            }
        }
    }
}

pub(crate) async fn submission(db: &mut Connection, id: JobId) -> Result<Submission> {
    let text: Option<String> =
        query_scalar("SELECT submission FROM jobs WHERE id = $1").bind(id.0).fetch_optional(db).await?;
    Ok(serde_json::from_str(&text.ok_or_else(|| not_found(id))?)?)
}

fn not_found(id: JobId) -> Error {
    Error::NotFound(format!("job {id}"))
}

/// The newest jobs up to this id, newest first.
pub(crate) async fn list(db: &mut Connection, up_to: JobId, count: i64) -> Result<Vec<JobSummary>> {
    let sql =
        "SELECT id, state, priority, created_ms, problems FROM jobs WHERE id <= $1 ORDER BY id DESC LIMIT $2";
    let rows: Vec<(i64, String, i64, i64, i64)> =
        query_as(sql).bind(up_to.0).bind(count).fetch_all(db).await?;
    let summary = |(id, state, priority, created, problems): (i64, String, i64, i64, i64)| {
        Ok(JobSummary {
            id: JobId(id),
            state: parse(&state)?,
            priority: priority as i32,
            submitted: date(created),
            problems: problems as usize,
        })
    };
    rows.into_iter().map(summary).collect()
}

pub(crate) async fn summary(db: &mut Connection, id: JobId) -> Result<JobSummary> {
    list(db, id, 1).await?.pop().filter(|job| job.id == id).ok_or_else(|| not_found(id))
}

pub(crate) async fn running(db: &mut Connection) -> Result<Vec<JobId>> {
    let ids: Vec<i64> = query_scalar("SELECT id FROM jobs WHERE state = 'running'").fetch_all(db).await?;
    Ok(ids.into_iter().map(JobId).collect())
}

/// Returns whether it was running. It cannot finish while a study is open.
pub(crate) async fn end(db: &mut Connection, id: JobId, state: JobState) -> Result<bool> {
    let sql = "UPDATE jobs SET state = $2 WHERE id = $1 AND state = 'running'
        AND ($2 = 'cancelled' OR NOT EXISTS (SELECT 1 FROM studies WHERE job_id = $1 AND phase <> 'finished'))";
    Ok(query(sql).bind(id.0).bind(state.to_string()).execute(db).await?.rows_affected() > 0)
}
