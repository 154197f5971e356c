//! Queries on jobs.

use sqlx::{query, query_as, query_scalar};
use tunefleet_shared::Digest;
use tunefleet_shared::wire::{JobId, JobState, Submission, Submitted};

use super::{Connection, json, parse};
use crate::error::{Error, Result};

/// Adds the job, or gives its incumbents to an equal job that is still running.
pub(crate) async fn submit(db: &mut Connection, submission: &Submission) -> Result<Submitted> {
    let entries: Vec<_> = submission.entries.iter().map(|entry| (entry.problem, &entry.devices)).collect();
    let (identity, text) = (Digest::of(&(entries, submission.settings)).to_string(), json(submission)?);
    let resume = "UPDATE jobs SET submission = $2 WHERE identity = $1 AND state = 'running' RETURNING id";
    let insert = "INSERT INTO jobs (identity, state, submission, created_ms)
        VALUES ($1, 'running', $2, (SELECT now_ms FROM clock)) ON CONFLICT DO NOTHING RETURNING id";
    loop {
        for (sql, resumed) in [(resume, true), (insert, false)] {
            if let Some(id) = query_scalar(sql).bind(&identity).bind(&text).fetch_optional(&mut *db).await? {
                return Ok(Submitted { job: JobId(id), resumed });
            }
        }
    }
}

pub(crate) async fn get(db: &mut Connection, id: JobId) -> Result<(JobState, Submission)> {
    let row: Option<(String, String)> =
        query_as("SELECT state, submission FROM jobs WHERE id = $1").bind(id.0).fetch_optional(db).await?;
    let (state, submission) = row.ok_or_else(|| Error::NotFound(format!("job {id}")))?;
    Ok((parse(&state)?, serde_json::from_str(&submission)?))
}

pub(crate) async fn running(db: &mut Connection) -> Result<Vec<JobId>> {
    let ids: Vec<i64> = query_scalar("SELECT id FROM jobs WHERE state = 'running'").fetch_all(db).await?;
    Ok(ids.into_iter().map(JobId).collect())
}

/// Ends the job if each of its `entries` has a study, and all studies have ended.
pub(crate) async fn finish_if_done(db: &mut Connection, id: JobId, entries: usize) -> Result<()> {
    let sql = "UPDATE jobs SET state = 'finished' WHERE id = $1 AND state = 'running'
        AND (SELECT COUNT(DISTINCT entry) FROM studies WHERE job_id = $1) = $2
        AND NOT EXISTS (SELECT 1 FROM studies WHERE job_id = $1 AND phase <> 'finished')";
    query(sql).bind(id.0).bind(entries as i64).execute(db).await?;
    Ok(())
}
