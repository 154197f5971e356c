//! Queries on the devices that get no work.

use sqlx::{query, query_as, query_scalar};

use super::Connection;
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    /// Other devices run what fails on it, so its failures are no evidence against a configuration.
    Contradicted,
    /// It gives up work that other devices do.
    Faults,
    /// An operator has taken it out of service.
    Drained,
}

pub(crate) async fn add(db: &mut Connection, uuid: &str, cause: Cause, reason: &str) -> Result<()> {
    let sql = "INSERT INTO quarantine (uuid, reason, discredited, drained) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    query(sql)
        .bind(uuid)
        .bind(reason.replace('\0', ""))
        .bind(i64::from(cause == Cause::Contradicted))
        .bind(i64::from(cause == Cause::Drained))
        .execute(db)
        .await?;
    Ok(())
}

pub(crate) async fn reason(db: &mut Connection, uuid: &str) -> Result<Option<String>> {
    Ok(query_scalar("SELECT reason FROM quarantine WHERE uuid = $1").bind(uuid).fetch_optional(db).await?)
}

pub(crate) async fn is_discredited(db: &mut Connection, uuid: &str) -> Result<bool> {
    let sql = "SELECT uuid FROM quarantine WHERE uuid = $1 AND discredited = 1";
    Ok(query(sql).bind(uuid).fetch_optional(db).await?.is_some())
}

pub(crate) async fn release(db: &mut Connection, uuid: &str) -> Result<()> {
    match query("DELETE FROM quarantine WHERE uuid = $1").bind(uuid).execute(db).await?.rows_affected() {
        0 => Err(Error::NotFound(format!("a quarantined or drained device `{uuid}`"))),
        _ => Ok(()),
    }
}

pub(crate) async fn release_all(db: &mut Connection) -> Result<()> {
    query("DELETE FROM quarantine").execute(db).await?;
    Ok(())
}

/// Each UUID with its reason.
pub(crate) async fn all(db: &mut Connection) -> Result<Vec<(String, String)>> {
    Ok(query_as("SELECT uuid, reason FROM quarantine ORDER BY uuid").fetch_all(db).await?)
}
