//! Queries on shards. A shard changes state only under its study's lock.

use std::collections::HashMap;
use std::time::Duration;

use sqlx::{AssertSqlSafe, query, query_as, query_scalar};
use strum::{Display, EnumString};
use tunefleet_shared::Digest;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Stage;
use tunefleet_shared::wire::{JobId, Lease, ShardId, SlotId, StudyId};

use super::slots::Asker;
use super::{Connection, json, parse};
use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum State {
    Waiting,
    Leased,
    Closed,
}

pub(crate) struct Row {
    pub id: ShardId,
    pub stage: Stage,
    pub state: State,
    pub attempt: i64,
    pub configs: Vec<Config>,
    /// Positions in `configs` that have no trial yet.
    pub missing: Vec<usize>,
    /// How many of its leases ran out.
    pub lost: i64,
    /// The UUID of the device whose failures it re-checks. Its column is called `doubted`.
    pub rechecks: Option<String>,
}

impl Row {
    pub(crate) fn lease(&self) -> Lease {
        Lease { shard: self.id, attempt: self.attempt }
    }
}

/// A lease, and the study to lock before it is changed.
#[derive(Clone, Copy)]
pub(crate) struct Held {
    pub study: StudyId,
    pub lease: Lease,
}

fn held((study, shard, attempt): (i64, i64, i64)) -> Held {
    Held { study: StudyId(study), lease: Lease { shard: ShardId(shard), attempt } }
}

pub(crate) async fn insert(
    db: &mut Connection,
    study: StudyId,
    stage: Stage,
    configs: Vec<Config>,
    rechecks: Option<String>,
) -> Result<Row> {
    let sql = "INSERT INTO shards (study_id, stage, state, attempt, lease_until_ms, lost, configs, missing, doubted)
        VALUES ($1, $2, 'waiting', 0, 0, 0, $3, $4, $5) RETURNING id";
    let missing = Vec::from_iter(0..configs.len());
    let insert =
        query_scalar(sql).bind(study.0).bind(stage.to_string()).bind(json(&configs)?).bind(json(&missing)?);
    let id = ShardId(insert.bind(rechecks.clone()).fetch_one(db).await?);
    Ok(Row { id, stage, state: State::Waiting, attempt: 0, configs, missing, lost: 0, rechecks })
}

pub(crate) async fn study_of(db: &mut Connection, id: ShardId) -> Result<StudyId> {
    let study =
        query_scalar("SELECT study_id FROM shards WHERE id = $1").bind(id.0).fetch_optional(db).await?;
    study.map(StudyId).ok_or_else(|| Error::NotFound(format!("shard {id}")))
}

pub(crate) async fn get(db: &mut Connection, id: ShardId) -> Result<Row> {
    let sql = "SELECT stage, state, attempt, configs, missing, lost, doubted FROM shards WHERE id = $1";
    let (stage, state, attempt, configs, missing, lost, rechecks): (
        String,
        String,
        i64,
        String,
        String,
        _,
        _,
    ) = query_as(sql).bind(id.0).fetch_one(db).await?;
    let (configs, missing) = (serde_json::from_str(&configs)?, serde_json::from_str(&missing)?);
    Ok(Row { id, stage: parse(&stage)?, state: parse(&state)?, attempt, configs, missing, lost, rechecks })
}

/// The oldest waiting shard that does not re-check this device's failures.
pub(crate) async fn first_waiting(
    db: &mut Connection,
    study: StudyId,
    device: &str,
) -> Result<Option<ShardId>> {
    let sql = "SELECT id FROM shards WHERE study_id = $1 AND state <> 'closed' AND state = 'waiting'
        AND COALESCE(doubted, '') <> $2 ORDER BY state, id LIMIT 1";
    Ok(query_scalar(sql).bind(study.0).bind(device).fetch_optional(db).await?.map(ShardId))
}

pub(crate) async fn save(db: &mut Connection, row: &Row) -> Result<()> {
    let update = query("UPDATE shards SET state = $2, missing = $3, lost = $4, doubted = $5 WHERE id = $1")
        .bind(row.id.0);
    update
        .bind(row.state.to_string())
        .bind(json(&row.missing)?)
        .bind(row.lost)
        .bind(row.rechecks.clone())
        .execute(db)
        .await?;
    Ok(())
}

/// Leases a shard to a device. Once `patience` has passed, an idle device may run the same shard too.
pub(crate) async fn lease(
    db: &mut Connection,
    row: &Row,
    slot: SlotId,
    term: Duration,
    patience: Option<Duration>,
) -> Result<()> {
    let sql = "UPDATE shards SET state = 'leased', attempt = $2, slot_id = $3, lost = $4,
        lease_until_ms = (SELECT now_ms FROM clock) + $5, reissue_ms = (SELECT now_ms FROM clock) + $6 WHERE id = $1";
    let update =
        query(sql).bind(row.id.0).bind(row.attempt).bind(slot.0).bind(row.lost).bind(term.as_millis() as i64);
    update.bind(patience.map(|patience| patience.as_millis() as i64)).execute(db).await?;
    Ok(())
}

/// Which of a study's open shards to close.
pub(crate) enum Closing {
    All,
    /// All but re-checks.
    FirstRuns,
    /// The re-checks of screening trials that nobody has taken.
    WaitingRechecks,
}

/// Closes some of a study's shards, and returns the last lease of each.
pub(crate) async fn close(db: &mut Connection, study: StudyId, which: Closing) -> Result<Vec<Lease>> {
    let condition = match which {
        Closing::All => "",
        Closing::FirstRuns => "AND doubted IS NULL",
        Closing::WaitingRechecks => "AND doubted IS NOT NULL AND state = 'waiting' AND stage = 'screening'",
    };
    let sql = format!(
        "UPDATE shards SET state = 'closed' WHERE study_id = $1 AND state <> 'closed' {condition} RETURNING study_id, id, attempt"
    );
    Ok(query_as(AssertSqlSafe(sql))
        .bind(study.0)
        .fetch_all(db)
        .await?
        .into_iter()
        .map(|row| held(row).lease)
        .collect())
}

/// How many of a study's shards are open, and how many of those wait for a device.
pub(crate) async fn count_open(db: &mut Connection, study: StudyId) -> Result<(u64, u64)> {
    let sql = "SELECT COUNT(*), COUNT(NULLIF(state, 'leased')) FROM shards WHERE study_id = $1 AND state <> 'closed'";
    let (open, waiting): (i64, i64) = query_as(sql).bind(study.0).fetch_one(db).await?;
    Ok((open as u64, waiting as u64))
}

/// The lease on this platform that has run longest past its patience, so that a second device should run its shard
/// too.
pub(crate) async fn straggler(
    db: &mut Connection,
    asker: &Asker,
    job: Option<JobId>,
) -> Result<Option<Held>> {
    let sql = "SELECT h.study_id, h.id, h.attempt FROM shards h JOIN studies s ON s.id = h.study_id
        WHERE h.state = 'leased' AND h.reissue_ms < (SELECT now_ms FROM clock) AND s.platform = $1
        AND s.job_id = COALESCE($2, s.job_id) AND s.reach <= $3 ORDER BY h.reissue_ms LIMIT 1";
    Ok(query_as(sql)
        .bind(asker.platform.to_string())
        .bind(job.map(|id| id.0))
        .bind(asker.reach)
        .fetch_optional(db)
        .await?
        .map(held))
}

/// The platforms at work, each with the jobs that it works on.
pub(crate) async fn at_work(db: &mut Connection) -> Result<Vec<(Digest, JobId)>> {
    let sql = "SELECT DISTINCT s.platform, s.job_id FROM shards h JOIN studies s ON s.id = h.study_id WHERE h.state = 'leased'";
    let rows: Vec<(String, i64)> = query_as(sql).fetch_all(db).await?;
    rows.iter().map(|(platform, job)| Ok((parse(platform)?, JobId(*job)))).collect()
}

pub(crate) async fn leased_to(db: &mut Connection, slot: SlotId) -> Result<Vec<Held>> {
    let sql = "SELECT study_id, id, attempt FROM shards WHERE slot_id = $1 AND state = 'leased'";
    Ok(query_as(sql).bind(slot.0).fetch_all(db).await?.into_iter().map(held).collect())
}

/// Extends the lease if it is the shard's newest. Returns whether the shard still wants trials.
pub(crate) async fn extend(db: &mut Connection, lease: Lease, term: Duration) -> Result<bool> {
    let sql = "UPDATE shards SET lease_until_ms = CASE WHEN attempt = $2 THEN (SELECT now_ms FROM clock) + $3
        ELSE lease_until_ms END WHERE id = $1 AND state <> 'closed'";
    let update = query(sql).bind(lease.shard.0).bind(lease.attempt).bind(term.as_millis() as i64);
    Ok(update.execute(db).await?.rows_affected() > 0)
}

pub(crate) async fn expired(db: &mut Connection) -> Result<Vec<Held>> {
    let sql = "SELECT study_id, id, attempt FROM shards
        WHERE state = 'leased' AND lease_until_ms < (SELECT now_ms FROM clock)";
    Ok(query_as(sql).fetch_all(db).await?.into_iter().map(held).collect())
}

/// The next page of the configurations that a study has proposed.
pub(crate) async fn proposed_after(
    db: &mut Connection,
    study: StudyId,
    after: ShardId,
) -> Result<Vec<(ShardId, Vec<Config>)>> {
    let sql = "SELECT id, configs FROM shards WHERE study_id = $1 AND id > $2 ORDER BY id LIMIT 100";
    let rows: Vec<(i64, String)> = query_as(sql).bind(study.0).bind(after.0).fetch_all(db).await?;
    rows.iter().map(|(id, configs)| Ok((ShardId(*id), serde_json::from_str(configs)?))).collect()
}

/// By UUID, the study of each device's oldest shard.
pub(crate) async fn holders(db: &mut Connection) -> Result<HashMap<String, StudyId>> {
    let sql =
        "SELECT s.uuid, h.study_id FROM shards h JOIN slots s ON s.id = h.slot_id WHERE h.state = 'leased'
        ORDER BY h.id DESC";
    let rows: Vec<(String, i64)> = query_as(sql).fetch_all(db).await?;
    Ok(rows.into_iter().map(|(uuid, study)| (uuid, StudyId(study))).collect())
}
