//! Queries on shards. A shard changes state only under its study's lock.

use std::time::Duration;

use sqlx::{query, query_as, query_scalar};
use strum::{Display, EnumString};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Stage;
use tunefleet_shared::wire::{Lease, ShardId, SlotId, StudyId};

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
) -> Result<Row> {
    let sql = "INSERT INTO shards (study_id, stage, state, attempt, lease_until_ms, configs, missing)
        VALUES ($1, $2, 'waiting', 0, 0, $3, $4) RETURNING id";
    let missing = Vec::from_iter(0..configs.len());
    let insert =
        query_scalar(sql).bind(study.0).bind(stage.to_string()).bind(json(&configs)?).bind(json(&missing)?);
    Ok(Row {
        id: ShardId(insert.fetch_one(db).await?),
        stage,
        state: State::Waiting,
        attempt: 0,
        configs,
        missing,
    })
}

pub(crate) async fn study_of(db: &mut Connection, id: ShardId) -> Result<StudyId> {
    let study =
        query_scalar("SELECT study_id FROM shards WHERE id = $1").bind(id.0).fetch_optional(db).await?;
    study.map(StudyId).ok_or_else(|| Error::NotFound(format!("shard {id}")))
}

pub(crate) async fn get(db: &mut Connection, id: ShardId) -> Result<Row> {
    let sql = "SELECT stage, state, attempt, configs, missing FROM shards WHERE id = $1";
    let (stage, state, attempt, configs, missing): (String, String, i64, String, String) =
        query_as(sql).bind(id.0).fetch_one(db).await?;
    let (configs, missing) = (serde_json::from_str(&configs)?, serde_json::from_str(&missing)?);
    Ok(Row { id, stage: parse(&stage)?, state: parse(&state)?, attempt, configs, missing })
}

pub(crate) async fn first_waiting(db: &mut Connection, study: StudyId) -> Result<Option<ShardId>> {
    let sql = "SELECT MIN(id) FROM shards WHERE study_id = $1 AND state <> 'closed' AND state = 'waiting'";
    Ok(query_scalar::<_, Option<i64>>(sql).bind(study.0).fetch_one(db).await?.map(ShardId))
}

pub(crate) async fn save(db: &mut Connection, row: &Row) -> Result<()> {
    let update = query("UPDATE shards SET state = $2, missing = $3 WHERE id = $1").bind(row.id.0);
    update.bind(row.state.to_string()).bind(json(&row.missing)?).execute(db).await?;
    Ok(())
}

pub(crate) async fn lease(db: &mut Connection, row: &Row, slot: SlotId, term: Duration) -> Result<()> {
    let sql = "UPDATE shards SET state = 'leased', attempt = $2, slot_id = $3,
        lease_until_ms = (SELECT now_ms FROM clock) + $4 WHERE id = $1";
    query(sql)
        .bind(row.id.0)
        .bind(row.attempt)
        .bind(slot.0)
        .bind(term.as_millis() as i64)
        .execute(db)
        .await?;
    Ok(())
}

/// Closes all open shards of a study, and returns their last leases.
pub(crate) async fn close_all(db: &mut Connection, study: StudyId) -> Result<Vec<Lease>> {
    let sql = "UPDATE shards SET state = 'closed' WHERE study_id = $1 AND state <> 'closed'
        RETURNING study_id, id, attempt";
    Ok(query_as(sql).bind(study.0).fetch_all(db).await?.into_iter().map(|row| held(row).lease).collect())
}

pub(crate) async fn leased_to(db: &mut Connection, slot: SlotId) -> Result<Vec<Held>> {
    let sql = "SELECT study_id, id, attempt FROM shards WHERE slot_id = $1 AND state = 'leased'";
    Ok(query_as(sql).bind(slot.0).fetch_all(db).await?.into_iter().map(held).collect())
}

/// Returns false if the lease has ended.
pub(crate) async fn extend(db: &mut Connection, lease: Lease, term: Duration) -> Result<bool> {
    let sql = "UPDATE shards SET lease_until_ms = (SELECT now_ms FROM clock) + $3
        WHERE id = $1 AND attempt = $2 AND state = 'leased'";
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
