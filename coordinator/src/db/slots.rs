//! Queries on the devices that workers have announced.

use std::time::Duration;

use sqlx::{query, query_as, query_scalar};
use tunefleet_shared::Digest;
use tunefleet_shared::device::{DeviceClass, Toolchain};
use tunefleet_shared::wire::{FleetDevice, Heartbeat, JobId, SlotId};

use super::{Connection, json, parse};
use crate::error::{Error, Result};
use crate::model::{Platform, Spec};

/// Identifies a platform: the devices of one class and one toolchain, which can share a study.
pub(crate) fn platform_of(class: &DeviceClass, toolchain: &Toolchain) -> Digest {
    Digest::of(&(class, toolchain))
}

/// Returns whether the slot is new.
pub(crate) async fn announce(db: &mut Connection, id: SlotId, heartbeat: &Heartbeat) -> Result<bool> {
    let seen = query("UPDATE slots SET seen_ms = (SELECT now_ms FROM clock) WHERE id = $1");
    if seen.bind(id.0).execute(&mut *db).await?.rows_affected() > 0 {
        return Ok(false);
    }
    let sql = "INSERT INTO slots (id, host, platform, device, uuid, reach, findings, seen_ms)
        VALUES ($1, $2, $3, $4, $5, $6, $7, (SELECT now_ms FROM clock)) ON CONFLICT DO NOTHING";
    let platform = platform_of(&heartbeat.device.class, &heartbeat.device.toolchain).to_string();
    query(sql)
        .bind(id.0)
        .bind(&heartbeat.host)
        .bind(platform)
        .bind(json(&heartbeat.device)?)
        .bind(&heartbeat.device.uuid)
        .bind(heartbeat.device.reach as i64)
        .bind(json(&heartbeat.findings)?)
        .execute(db)
        .await?;
    Ok(true)
}

/// A device that asks for work.
pub(crate) struct Asker {
    pub slot: SlotId,
    pub uuid: String,
    pub platform: Digest,
    /// How much it may run: its `Reach`, as the number that the database stores.
    pub reach: i64,
    /// The healthy devices of its platform.
    pub devices: usize,
    pub quarantined: bool,
}

pub(crate) async fn asker(db: &mut Connection, slot: SlotId) -> Result<Asker> {
    let sql =
        "SELECT s.uuid, s.platform, s.reach, (SELECT COUNT(*) FROM healthy_slots h WHERE h.platform = s.platform),
        (SELECT COUNT(*) FROM quarantine q WHERE q.uuid = s.uuid) FROM slots s WHERE s.id = $1";
    let row: Option<(String, String, i64, i64, i64)> = query_as(sql).bind(slot.0).fetch_optional(db).await?;
    let (uuid, platform, reach, devices, quarantined) =
        row.ok_or_else(|| Error::NotFound(format!("slot {slot}")))?;
    Ok(Asker {
        slot,
        uuid,
        platform: parse(&platform)?,
        reach,
        devices: devices as usize,
        quarantined: quarantined > 0,
    })
}

pub(crate) async fn platforms(db: &mut Connection) -> Result<Vec<Platform>> {
    let sql = "SELECT s.platform, s.device, g.devices FROM slots s
        JOIN (SELECT MIN(id) AS id, COUNT(*) AS devices FROM healthy_slots GROUP BY platform, reach) g
        ON g.id = s.id ORDER BY s.reach DESC";
    let rows: Vec<(String, String, i64)> = query_as(sql).fetch_all(db).await?;
    let platform = |(digest, device, devices): &(String, String, i64)| {
        Ok(Platform {
            digest: parse(digest)?,
            device: serde_json::from_str(device)?,
            devices: *devices as usize,
        })
    };
    let mut platforms: Vec<_> = rows.iter().map(platform).collect::<Result<_>>()?;
    platforms.sort_by_cached_key(|platform| (platform.device.class.name.clone(), platform.digest));
    platforms.dedup_by(|lesser, kept| {
        let same = lesser.digest == kept.digest;
        kept.devices += if same { lesser.devices } else { 0 };
        same
    });
    Ok(platforms)
}

/// The platforms that are connected, and then those that pools offer. The latter have a device count of 0.
pub(crate) async fn obtainable(db: &mut Connection) -> Result<Vec<Platform>> {
    let mut all = platforms(db).await?;
    for device in super::pools::all(db).await?.into_iter().flat_map(|pool| pool.devices) {
        all.push(Platform { digest: platform_of(&device.class, &device.toolchain), device, devices: 0 });
    }
    Ok(all)
}

/// The UUIDs of some healthy devices that can run a study.
pub(crate) async fn some_healthy(db: &mut Connection, study: &Spec, count: usize) -> Result<Vec<String>> {
    let sql = "SELECT DISTINCT uuid FROM healthy_slots WHERE platform = $1 AND reach >= $2 LIMIT $3";
    Ok(query_scalar(sql)
        .bind(study.platform.to_string())
        .bind(study.reach as i64)
        .bind(count as i64)
        .fetch_all(db)
        .await?)
}

pub(crate) async fn fleet(db: &mut Connection) -> Result<Vec<FleetDevice>> {
    describe_all(db, false).await
}

pub(crate) async fn with_findings(db: &mut Connection) -> Result<Vec<FleetDevice>> {
    describe_all(db, true).await
}

async fn describe_all(db: &mut Connection, only_with_findings: bool) -> Result<Vec<FleetDevice>> {
    let sql = "SELECT s.host, s.device, s.findings, q.reason, COALESCE(q.drained, 0),
        (SELECT MIN(t.job_id) FROM shards h JOIN studies t ON t.id = h.study_id
        WHERE h.slot_id = s.id AND h.state = 'leased') FROM slots s LEFT JOIN quarantine q ON q.uuid = s.uuid
        WHERE $1 = 0 OR s.findings <> '[]' ORDER BY s.host, s.uuid";
    type Row = (String, String, String, Option<String>, i64, Option<i64>);
    let rows = query_as(sql).bind(i64::from(only_with_findings)).fetch_all(db).await?;
    let describe = |(host, device, findings, quarantine, drained, job): Row| {
        Ok(FleetDevice {
            host,
            device: serde_json::from_str(&device)?,
            job: job.map(JobId),
            quarantine,
            drained: drained != 0,
            findings: serde_json::from_str(&findings)?,
        })
    };
    rows.into_iter().map(describe).collect()
}

/// All slots that the database knows. That includes one that has left, if a shard was leased to it at that moment.
pub(crate) async fn all(db: &mut Connection) -> Result<Vec<SlotId>> {
    let sql = "SELECT id FROM slots UNION SELECT slot_id FROM shards WHERE state = 'leased'";
    let ids: Vec<i64> = query_scalar(sql).fetch_all(db).await?;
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
