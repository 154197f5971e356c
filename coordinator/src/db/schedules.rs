//! Queries on schedules. A schedule is known by its channel and its name.

use sqlx::any::AnyQueryResult;
use sqlx::{query, query_as};
use tunefleet_shared::wire::{Channel, JobId, Schedule};

use super::{Connection, json, positive};
use crate::error::{Error, Result};

pub(crate) struct Row {
    pub schedule: Schedule,
    pub paused: bool,
    pub last_job: Option<JobId>,
    pub created_ms: i64,
    /// When it was last added, which is the age of its kernels.
    pub added_ms: i64,
    pub owner: Option<String>,
}

impl Row {
    pub(crate) fn channel(&self) -> &Channel {
        &self.schedule.submission.publishing.channel
    }
}

/// Replaces a schedule of the same name, which stays paused if it was.
pub(crate) async fn put(db: &mut Connection, schedule: &Schedule, owner: &str) -> Result<()> {
    let sql = "INSERT INTO schedules (channel, name, schedule, owner, paused, last_job, created_ms, added_ms)
        VALUES ($1, $2, $3, $4, 0, 0, (SELECT now_ms FROM clock), $5)
        ON CONFLICT (channel, name) DO UPDATE
        SET schedule = excluded.schedule, owner = excluded.owner, added_ms = excluded.added_ms";
    let channel = schedule.submission.publishing.channel.as_str();
    let added_ms = super::clock::next_kernels_ms(db).await?;
    query(sql)
        .bind(channel)
        .bind(&schedule.name)
        .bind(json(schedule)?)
        .bind(owner)
        .bind(added_ms)
        .execute(db)
        .await?;
    Ok(())
}

/// Those of one channel, or of all.
pub(crate) async fn all(db: &mut Connection, channel: Option<&Channel>) -> Result<Vec<Row>> {
    let sql = "SELECT schedule, paused, last_job, created_ms, added_ms, owner FROM schedules
        WHERE $1 = '' OR channel = $1 ORDER BY channel, name";
    let rows = query_as(sql).bind(channel.map_or("", Channel::as_str)).fetch_all(db).await?;
    let read =
        |(schedule, paused, last_job, created_ms, added_ms, owner): (String, i64, i64, i64, i64, String)| {
            Ok(Row {
                schedule: serde_json::from_str(&schedule)?,
                paused: paused != 0,
                last_job: positive(last_job).map(JobId),
                created_ms,
                added_ms,
                owner: Some(owner).filter(|owner| !owner.is_empty()),
            })
        };
    rows.into_iter().map(read).collect()
}

pub(crate) async fn find(db: &mut Connection, channel: &Channel, name: &str) -> Result<Option<Row>> {
    Ok(all(db, Some(channel)).await?.into_iter().find(|row| row.schedule.name == name))
}

pub(crate) fn not_found(channel: &Channel, name: &str) -> Error {
    Error::not_in(channel, format_args!("the schedule `{name}`"))
}

fn found(channel: &Channel, name: &str, result: &AnyQueryResult) -> Result<()> {
    if result.rows_affected() > 0 { Ok(()) } else { Err(not_found(channel, name)) }
}

pub(crate) async fn set_paused(
    db: &mut Connection,
    channel: &Channel,
    name: &str,
    paused: bool,
) -> Result<()> {
    let update = query("UPDATE schedules SET paused = $3 WHERE channel = $1 AND name = $2");
    found(channel, name, &update.bind(channel.as_str()).bind(name).bind(i64::from(paused)).execute(db).await?)
}

pub(crate) async fn remove(db: &mut Connection, channel: &Channel, name: &str) -> Result<()> {
    let delete = query("DELETE FROM schedules WHERE channel = $1 AND name = $2");
    found(channel, name, &delete.bind(channel.as_str()).bind(name).execute(db).await?)
}

/// Notes the job that a schedule has started. Returns false if another coordinator has started one since `row` was
/// read.
pub(crate) async fn set_last_job(db: &mut Connection, row: &Row, job: JobId) -> Result<bool> {
    let update =
        query("UPDATE schedules SET last_job = $4 WHERE channel = $1 AND name = $2 AND last_job = $3")
            .bind(row.channel().as_str())
            .bind(&row.schedule.name)
            .bind(row.last_job.map_or(0, |job| job.0))
            .bind(job.0);
    Ok(update.execute(db).await?.rows_affected() > 0)
}
