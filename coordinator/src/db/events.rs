//! Queries on the webhook calls that are still to be made.

use serde_json::Value as Json;
use sqlx::{query, query_as};

use super::Connection;
use crate::error::Result;

pub(crate) async fn add(db: &mut Connection, body: &Json) -> Result<()> {
    query("INSERT INTO events (body, attempts, due_ms) VALUES ($1, 0, 0)")
        .bind(body.to_string())
        .execute(db)
        .await?;
    Ok(())
}

/// The id, body and attempt number of an event that is due. No other coordinator gets it for `lease_ms`.
pub(crate) async fn claim(db: &mut Connection, lease_ms: i64) -> Result<Option<(i64, String, i64)>> {
    let sql = "UPDATE events SET attempts = attempts + 1, due_ms = (SELECT now_ms FROM clock) + $1
        WHERE id = (SELECT MIN(id) FROM events WHERE due_ms < (SELECT now_ms FROM clock))
        AND due_ms < (SELECT now_ms FROM clock) RETURNING id, body, attempts";
    Ok(query_as(sql).bind(lease_ms).fetch_optional(db).await?)
}

pub(crate) async fn postpone(db: &mut Connection, id: i64, delay_ms: i64) -> Result<()> {
    query("UPDATE events SET due_ms = (SELECT now_ms FROM clock) + $2 WHERE id = $1")
        .bind(id)
        .bind(delay_ms)
        .execute(db)
        .await?;
    Ok(())
}

pub(crate) async fn remove(db: &mut Connection, id: i64) -> Result<()> {
    query("DELETE FROM events WHERE id = $1").bind(id).execute(db).await?;
    Ok(())
}
