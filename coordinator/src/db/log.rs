//! Queries on the log of changes.

use sqlx::{query, query_as, query_scalar};
use tunefleet_shared::wire::{Cause, Channel, JobId, LogEntry};

use super::{Connection, date, parse_optional, positive};
use crate::error::Result;

/// What a change has to do with its channel's releases.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    None,
    /// It has edited the draft, and is a cause of the next release.
    Unreleased,
    Release(i64),
}

/// Returns the entry's id.
pub(crate) async fn add(
    db: &mut Connection,
    channel: Option<&Channel>,
    cause: &Cause,
    effect: Effect,
) -> Result<i64> {
    let sql = "INSERT INTO log (created_ms, channel, owner, action, job_id, release_number, unreleased)
        VALUES ((SELECT now_ms FROM clock), $1, $2, $3, $4, $5, $6) RETURNING id";
    let channel = channel.map_or("", Channel::as_str);
    tracing::info!(channel, "{cause}");
    let insert = query_scalar(sql)
        .bind(channel)
        .bind(&cause.owner)
        // PostgreSQL's text cannot hold a NUL, and the action may quote a user's key.
        .bind(cause.action.replace('\0', "\u{fffd}"))
        .bind(cause.job.map_or(0, |job| job.0))
        .bind(if let Effect::Release(number) = effect { number } else { 0 })
        .bind(i64::from(effect == Effect::Unreleased));
    Ok(insert.fetch_one(db).await?)
}

/// The causes of the channel's next release, oldest first.
pub(crate) async fn unreleased(db: &mut Connection, channel: &Channel) -> Result<Vec<Cause>> {
    let sql = "SELECT owner, action, job_id FROM log WHERE channel = $1 AND unreleased = 1 ORDER BY id";
    let rows = query_as(sql).bind(channel.as_str()).fetch_all(db).await?;
    Ok(rows
        .into_iter()
        .map(|(owner, action, job)| Cause { owner, action, job: positive(job).map(JobId) })
        .collect())
}

/// Notes, in the log and in their jobs, that this release has all of the channel's changes so far.
pub(crate) async fn mark_released(db: &mut Connection, channel: &Channel, release: i64) -> Result<()> {
    let of_jobs = "UPDATE jobs SET release_number = $2, withheld = ''
        WHERE channel = $1 AND id IN (SELECT job_id FROM log WHERE channel = $1 AND unreleased = 1)";
    let of_log = "UPDATE log SET release_number = $2, unreleased = 0 WHERE channel = $1 AND unreleased = 1";
    for sql in [of_jobs, of_log] {
        query(sql).bind(channel.as_str()).bind(release).execute(&mut *db).await?;
    }
    Ok(())
}

/// The newest entries up to this id, newest first.
pub(crate) async fn list(
    db: &mut Connection,
    channel: Option<&Channel>,
    up_to: i64,
    count: i64,
) -> Result<Vec<LogEntry>> {
    let sql = "SELECT id, created_ms, channel, owner, action, job_id, release_number FROM log
        WHERE id <= $1 AND ($2 = '' OR channel = $2) ORDER BY id DESC LIMIT $3";
    let select = query_as(sql).bind(up_to).bind(channel.map_or("", Channel::as_str)).bind(count);
    let entry = |(id, created, channel, owner, action, job, release): (
        i64,
        i64,
        String,
        String,
        String,
        i64,
        i64,
    )| {
        Ok(LogEntry {
            id,
            date: date(created),
            channel: parse_optional(&channel)?,
            owner,
            action,
            job: positive(job).map(JobId),
            release: positive(release),
        })
    };
    select.fetch_all(db).await?.into_iter().map(entry).collect()
}
