//! Queries on the devices that workers have announced.

use std::time::Duration;

use sqlx::{query, query_as, query_scalar};
use tunefleet_shared::Digest;
use tunefleet_shared::device::Device;
use tunefleet_shared::wire::{Heartbeat, SlotId};

use super::{Connection, json, parse};
use crate::error::{Error, Result};

/// Devices of one class and toolchain, which can share a study.
pub(crate) fn platform_of(device: &Device) -> Digest {
    Digest::of(&(&device.class, &device.toolchain))
}

/// Returns whether the slot is new.
pub(crate) async fn announce(db: &mut Connection, id: SlotId, heartbeat: &Heartbeat) -> Result<bool> {
    let seen = query("UPDATE slots SET seen_ms = (SELECT now_ms FROM clock) WHERE id = $1");
    if seen.bind(id.0).execute(&mut *db).await?.rows_affected() > 0 {
        return Ok(false);
    }
    let sql = "INSERT INTO slots (id, host, platform, device, seen_ms)
        VALUES ($1, $2, $3, $4, (SELECT now_ms FROM clock)) ON CONFLICT DO NOTHING";
    let platform = platform_of(&heartbeat.device).to_string();
    query(sql)
        .bind(id.0)
        .bind(&heartbeat.host)
        .bind(platform)
        .bind(json(&heartbeat.device)?)
        .execute(db)
        .await?;
    Ok(true)
}

pub(crate) async fn platform(db: &mut Connection, id: SlotId) -> Result<Digest> {
    let text: Option<String> =
        query_scalar("SELECT platform FROM slots WHERE id = $1").bind(id.0).fetch_optional(db).await?;
    parse(&text.ok_or_else(|| Error::NotFound(format!("slot {id}")))?)
}

/// One device of each platform that is present, and how many there are.
pub(crate) async fn platforms(db: &mut Connection) -> Result<Vec<(Device, usize)>> {
    let sql = "SELECT MIN(device), COUNT(*) FROM slots GROUP BY platform ORDER BY 1";
    let rows: Vec<(String, i64)> = query_as(sql).fetch_all(db).await?;
    rows.iter().map(|(device, count)| Ok((serde_json::from_str(device)?, *count as usize))).collect()
}

pub(crate) async fn count(db: &mut Connection, platform: Digest) -> Result<usize> {
    let sql = "SELECT COUNT(*) FROM slots WHERE platform = $1";
    Ok(query_scalar::<_, i64>(sql).bind(platform.to_string()).fetch_one(db).await? as usize)
}

pub(crate) async fn all(db: &mut Connection) -> Result<Vec<SlotId>> {
    let ids: Vec<i64> = query_scalar("SELECT id FROM slots").fetch_all(db).await?;
    Ok(ids.into_iter().map(SlotId).collect())
}

pub(crate) async fn remove(db: &mut Connection, id: SlotId) -> Result<()> {
    query("DELETE FROM slots WHERE id = $1").bind(id.0).execute(db).await?;
    Ok(())
}

pub(crate) async fn remove_silent(db: &mut Connection, silence: Duration) -> Result<()> {
    let sql = "DELETE FROM slots WHERE seen_ms < (SELECT now_ms FROM clock) - $1";
    query(sql).bind(silence.as_millis() as i64).execute(db).await?;
    Ok(())
}
