//! Queries on schedules.

use sqlx::any::AnyQueryResult;
use sqlx::{query, query_as};
use tunefleet_shared::wire::{JobId, Schedule};

use super::{Connection, json};
use crate::error::{Error, Result};

pub(crate) struct Row {
    pub schedule: Schedule,
    pub paused: bool,
    pub last_job: Option<JobId>,
    pub created_ms: i64,
}

/// Replaces a schedule of the same name, which stays paused if it was.
pub(crate) async fn put(db: &mut Connection, schedule: &Schedule) -> Result<()> {
    let sql = "INSERT INTO schedules (name, schedule, paused, last_job, created_ms) VALUES ($1, $2, 0, 0, (SELECT now_ms FROM clock))
        ON CONFLICT (name) DO UPDATE SET schedule = excluded.schedule";
    query(sql).bind(&schedule.name).bind(json(schedule)?).execute(db).await?;
    Ok(())
}

pub(crate) async fn all(db: &mut Connection) -> Result<Vec<Row>> {
    let rows = query_as("SELECT schedule, paused, last_job, created_ms FROM schedules ORDER BY name")
        .fetch_all(db)
        .await?;
    let read = |(schedule, paused, last_job, created_ms): (String, i64, i64, i64)| {
        Ok(Row {
            schedule: serde_json::from_str(&schedule)?,
            paused: paused != 0,
            last_job: (last_job > 0).then_some(JobId(last_job)),
            created_ms,
        })
    };
    rows.into_iter().map(read).collect()
}

pub(crate) fn not_found(name: &str) -> Error {
    Error::NotFound(format!("the schedule `{name}`"))
}

fn found(name: &str, result: &AnyQueryResult) -> Result<()> {
    if result.rows_affected() > 0 { Ok(()) } else { Err(not_found(name)) }
}

pub(crate) async fn set_paused(db: &mut Connection, name: &str, paused: bool) -> Result<()> {
    found(
        name,
        &query("UPDATE schedules SET paused = $2 WHERE name = $1")
            .bind(name)
            .bind(i64::from(paused))
            .execute(db)
            .await?,
    )
}

pub(crate) async fn remove(db: &mut Connection, name: &str) -> Result<()> {
    found(name, &query("DELETE FROM schedules WHERE name = $1").bind(name).execute(db).await?)
}

/// Returns false if another coordinator has fired the schedule since `row` was read.
pub(crate) async fn set_last_job(db: &mut Connection, row: &Row, job: JobId) -> Result<bool> {
    let update = query("UPDATE schedules SET last_job = $3 WHERE name = $1 AND last_job = $2")
        .bind(&row.schedule.name);
    Ok(update.bind(row.last_job.map_or(0, |job| job.0)).bind(job.0).execute(db).await?.rows_affected() > 0)
}
