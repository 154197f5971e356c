//! Queries on pools, their devices and their requests.

use serde::{Deserialize, Serialize};
use sqlx::{query, query_as, query_scalar};
use tunefleet_shared::Digest;
use tunefleet_shared::device::Device;
use tunefleet_shared::wire::{PoolRequest, PoolStatus, RequestStage};

use super::{Connection, json};
use crate::error::Result;

/// A pool is no longer taken to have a class of device once this many of its workers in a row have come without it.
const MEMORY: i64 = 8;

/// What every coordinator should know of a pool's settings.
#[derive(Serialize, Deserialize)]
pub(crate) struct Terms {
    pub engine: String,
    pub max_workers: usize,
}

/// Stores a pool's settings. A pool that is known already keeps its requests, and may ask for workers again at once.
pub(crate) async fn register(
    db: &mut Connection,
    name: &str,
    placement: Digest,
    terms: &Terms,
) -> Result<()> {
    let sql =
        "DELETE FROM pool_devices WHERE pool IN (SELECT name FROM pools WHERE name = $1 AND placement <> $2)";
    query(sql).bind(name).bind(placement.to_string()).execute(&mut *db).await?;
    let sql = "INSERT INTO pools (name, placement, terms, tended_ms, due_ms, arrivals, failures, retry_ms, error)
        VALUES ($1, $2, $3, (SELECT now_ms FROM clock), 0, 0, 0, 0, '') ON CONFLICT (name) DO UPDATE
        SET placement = excluded.placement, terms = excluded.terms, tended_ms = excluded.tended_ms, retry_ms = 0";
    query(sql).bind(name).bind(placement.to_string()).bind(json(terms)?).execute(db).await?;
    Ok(())
}

/// Removes every pool. The tokens of their requests stop working.
pub(crate) async fn forget_all(db: &mut Connection) -> Result<()> {
    for sql in ["DELETE FROM pool_devices", "DELETE FROM pools"] {
        query(sql).execute(&mut *db).await?;
    }
    Ok(())
}

/// The right of one coordinator to manage a pool for a while.
pub(crate) struct Turn {
    pub failures: u32,
    pub is_backing_off: bool,
}

/// Takes a turn at a pool if one is due. No other coordinator then gets one for `length_ms`.
pub(crate) async fn claim(db: &mut Connection, name: &str, length_ms: i64) -> Result<Option<Turn>> {
    let sql =
        "UPDATE pools SET tended_ms = (SELECT now_ms FROM clock), due_ms = (SELECT now_ms FROM clock) + $2
        WHERE name = $1 AND due_ms <= (SELECT now_ms FROM clock) RETURNING failures, retry_ms - tended_ms";
    let row: Option<(i64, i64)> = query_as(sql).bind(name).bind(length_ms).fetch_optional(db).await?;
    Ok(row.map(|(failures, wait)| Turn { failures: failures as u32, is_backing_off: wait > 0 }))
}

pub(crate) async fn end_turn(db: &mut Connection, name: &str, rest_ms: i64) -> Result<()> {
    let sql = "UPDATE pools SET due_ms = (SELECT now_ms FROM clock) + $2 WHERE name = $1";
    query(sql).bind(name).bind(rest_ms).execute(db).await?;
    Ok(())
}

pub(crate) async fn note_failure(db: &mut Connection, name: &str, error: &str, wait_ms: i64) -> Result<()> {
    let sql =
        "UPDATE pools SET failures = failures + 1, error = $2, retry_ms = (SELECT now_ms FROM clock) + $3
        WHERE name = $1";
    query(sql).bind(name).bind(error).bind(wait_ms).execute(db).await?;
    Ok(())
}

pub(crate) async fn forgive(db: &mut Connection, name: &str) -> Result<()> {
    query("UPDATE pools SET failures = 0, error = '', retry_ms = 0 WHERE name = $1")
        .bind(name)
        .execute(db)
        .await?;
    Ok(())
}

/// The pools that have failed this many times in a row.
pub(crate) async fn failing(db: &mut Connection, times: i64) -> Result<Vec<String>> {
    Ok(query_scalar("SELECT name FROM live_pools WHERE failures >= $1").bind(times).fetch_all(db).await?)
}

pub(crate) async fn all(db: &mut Connection) -> Result<Vec<PoolStatus>> {
    let rows: Vec<(String, String, String, i64)> =
        query_as("SELECT name, terms, error, arrivals FROM live_pools ORDER BY name")
            .fetch_all(&mut *db)
            .await?;
    let mut pools = Vec::new();
    for (name, terms, error, arrivals) in rows {
        let Terms { engine, max_workers } = serde_json::from_str(&terms)?;
        let sql = "SELECT device FROM pool_devices WHERE pool = $1 AND arrival > $2 ORDER BY class";
        let devices: Vec<String> =
            query_scalar(sql).bind(&name).bind(arrivals - MEMORY).fetch_all(&mut *db).await?;
        pools.push(PoolStatus {
            engine,
            max_workers,
            devices: devices.iter().map(|text| serde_json::from_str(text)).collect::<Result<_, _>>()?,
            requests: requests(db, &name).await?,
            error: Some(error).filter(|error| !error.is_empty()),
            name,
        });
    }
    Ok(pools)
}

pub(crate) async fn requests(db: &mut Connection, pool: &str) -> Result<Vec<PoolRequest>> {
    let sql = "SELECT name, stage, note FROM pool_requests WHERE pool = $1 ORDER BY created_ms, name";
    let read = |(name, stage, note): (String, i64, String)| PoolRequest {
        name,
        stage: RequestStage::from_repr(stage as usize).unwrap_or(RequestStage::Withdrawn),
        note,
    };
    Ok(query_as(sql).bind(pool).fetch_all(db).await?.into_iter().map(read).collect())
}

pub(crate) async fn add_request(db: &mut Connection, pool: &str, name: &str, hash: Digest) -> Result<()> {
    let sql = "INSERT INTO pool_requests (name, pool, hash, stage, note, created_ms)
        VALUES ($1, $2, $3, 0, '', (SELECT now_ms FROM clock))";
    query(sql).bind(name).bind(pool).bind(hash.to_string()).execute(db).await?;
    Ok(())
}

/// The request whose worker has this token.
pub(crate) async fn request_of(db: &mut Connection, hash: Digest) -> Result<Option<String>> {
    let sql = "SELECT r.name FROM pool_requests r JOIN live_pools p ON p.name = r.pool WHERE r.hash = $1";
    Ok(query_scalar(sql).bind(hash.to_string()).fetch_optional(db).await?)
}

/// Moves a request on to a stage. Returns the request's pool, unless the request had got that far already.
pub(crate) async fn advance(
    db: &mut Connection,
    request: &str,
    stage: RequestStage,
) -> Result<Option<String>> {
    let sql = "UPDATE pool_requests SET stage = $2 WHERE name = $1 AND stage < $2 RETURNING pool";
    Ok(query_scalar(sql).bind(request).bind(stage as i64).fetch_optional(db).await?)
}

pub(crate) async fn set_note(db: &mut Connection, request: &str, note: &str) -> Result<()> {
    query("UPDATE pool_requests SET note = $2 WHERE name = $1").bind(request).bind(note).execute(db).await?;
    Ok(())
}

pub(crate) async fn remove_request(db: &mut Connection, request: &str) -> Result<()> {
    query("DELETE FROM pool_requests WHERE name = $1").bind(request).execute(db).await?;
    Ok(())
}

/// How long ago one of the pool's workers last connected.
pub(crate) async fn unseen_for_ms(db: &mut Connection, name: &str) -> Result<i64> {
    let sql = "SELECT (SELECT now_ms FROM clock) - arrived_ms FROM pools WHERE name = $1";
    Ok(query_scalar(sql).bind(name).fetch_one(db).await?)
}

/// A request's worker has announced a device.
pub(crate) async fn note_arrival(db: &mut Connection, request: &str, device: &Device) -> Result<()> {
    if let Some(pool) = advance(db, request, RequestStage::Connected).await? {
        query("UPDATE pools SET arrivals = arrivals + 1, arrived_ms = (SELECT now_ms FROM clock) WHERE name = $1")
            .bind(pool)
            .execute(&mut *db)
            .await?;
    }
    let sql = "INSERT INTO pool_devices (pool, class, device, arrival)
        SELECT p.name, $2, $3, p.arrivals FROM pools p JOIN pool_requests r ON r.pool = p.name WHERE r.name = $1
        ON CONFLICT (pool, class) DO UPDATE SET device = excluded.device, arrival = excluded.arrival";
    query(sql)
        .bind(request)
        .bind(Digest::of(&device.class).to_string())
        .bind(json(device)?)
        .execute(db)
        .await?;
    Ok(())
}
