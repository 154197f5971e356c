//! Queries on screening trials.

use std::collections::{HashMap, HashSet};

use sqlx::{AssertSqlSafe, query, query_as, query_scalar};
use tunefleet_shared::Digest;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Trial;
use tunefleet_shared::wire::{StoredTrial, StudyId};

use super::{Connection, json};
use crate::error::Result;
use crate::model::Spec;

/// Rows per statement. Few distinct lengths keep the prepared statements few.
const BATCH: usize = 64;

/// In the place of a device: the trial is a copy from an earlier study.
pub(crate) const REUSED: &str = "";
/// In the place of a device: none survived the configuration.
pub(crate) const NOBODY: &str = "-";

/// The key of a trial. 128 bits are enough, and halve the index.
pub(crate) fn identity(context: Digest, config: &Config) -> String {
    format!("{:.32}", Digest::of(&(context, config)))
}

fn cost(spec: &Spec, trial: &Trial) -> Option<f64> {
    spec.objective.as_ref().and_then(|_| spec.cost(trial)).map(|cost| cost.median)
}

fn against_yardstick(trial: &Trial) -> Option<f64> {
    let timing = trial.outcome.timing()?;
    Some(timing.median().0 / timing.yardstick_ms?.0).filter(|ratio| ratio.is_finite())
}

/// Stores those trials that the study lacks, and returns them.
pub(crate) async fn insert<'a>(
    db: &mut Connection,
    study: StudyId,
    spec: &Spec,
    device: &str,
    trials: &'a [Trial],
) -> Result<Vec<&'a Trial>> {
    let mut added = Vec::new();
    for batch in trials.chunks(BATCH) {
        let rows: Vec<_> = (0..batch.len())
            .map(|n| {
                format!(
                    "($1, $2, {})",
                    [3, 4, 5, 6, 7].map(|column| format!("${}", 5 * n + column)).join(", ")
                )
            })
            .collect();
        let sql = format!(
            "INSERT INTO trials (study_id, device, identity, time_ms, trial, cost, against_yardstick) VALUES {}
             ON CONFLICT DO NOTHING RETURNING identity",
            rows.join(", ")
        );
        let identities: Vec<_> = batch.iter().map(|trial| identity(spec.context, &trial.config)).collect();
        let mut insert = query_scalar(AssertSqlSafe(sql)).bind(study.0).bind(device);
        for (trial, identity) in batch.iter().zip(&identities) {
            insert = insert.bind(identity).bind(trial.outcome.time().map(|time| time.0)).bind(json(trial)?);
            insert = insert.bind(cost(spec, trial)).bind(against_yardstick(trial));
        }
        let mut new: HashSet<String> = insert.fetch_all(&mut *db).await?.into_iter().collect();
        added.extend(
            batch
                .iter()
                .zip(&identities)
                .filter(|(_, identity)| new.remove(*identity))
                .map(|(trial, _)| trial),
        );
    }
    Ok(added)
}

/// The newest trial that any study has for each of these configurations, in their order.
/// Failures on a device that has been quarantined do not count, nor do times from a disturbed one.
pub(crate) async fn newest(db: &mut Connection, context: Digest, configs: &[Config]) -> Result<Vec<Trial>> {
    let mut found = Vec::new();
    for batch in configs.chunks(BATCH) {
        let list: Vec<_> = (1..=batch.len()).map(|n| format!("${n}")).collect();
        let sql = format!(
            "SELECT identity, trial FROM trials
             WHERE id IN (SELECT MAX(id) FROM trials WHERE identity IN ({}) AND device <> ''
                AND (time_ms IS NOT NULL OR device NOT IN (SELECT uuid FROM quarantine)) GROUP BY identity)",
            list.join(", ")
        );
        let identities: Vec<_> = batch.iter().map(|config| identity(context, config)).collect();
        let select =
            identities.iter().fold(query_as(AssertSqlSafe(sql)), |select, identity| select.bind(identity));
        let rows: HashMap<String, String> = select.fetch_all(&mut *db).await?.into_iter().collect();
        for text in identities.iter().filter_map(|identity| rows.get(identity)) {
            let trial: Trial = serde_json::from_str(text)?;
            found.extend(
                trial.outcome.timing().is_none_or(|timing| timing.disturbed.is_none()).then_some(trial),
            );
        }
    }
    Ok(found)
}

fn stored((number, device, trial): (i64, String, String)) -> Result<StoredTrial> {
    Ok(StoredTrial { number, device, trial: serde_json::from_str(&trial)? })
}

/// The configuration's trial, if it is a failure.
pub(crate) async fn failure(
    db: &mut Connection,
    study: StudyId,
    context: Digest,
    config: &Config,
) -> Result<Option<StoredTrial>> {
    let sql =
        "SELECT id, device, trial FROM trials WHERE identity = $1 AND study_id = $2 AND time_ms IS NULL";
    query_as(sql)
        .bind(identity(context, config))
        .bind(study.0)
        .fetch_optional(db)
        .await?
        .map(stored)
        .transpose()
}

/// Some of the study's failures on quarantined devices.
pub(crate) async fn failures_in_quarantine(db: &mut Connection, study: StudyId) -> Result<Vec<StoredTrial>> {
    let sql = "SELECT id, device, trial FROM trials WHERE study_id = $1 AND time_ms IS NULL
        AND device IN (SELECT uuid FROM quarantine) LIMIT 1000";
    query_as(sql).bind(study.0).fetch_all(db).await?.into_iter().map(stored).collect()
}

/// Whether the device has run anything successfully since this trial.
pub(crate) async fn recovered(db: &mut Connection, study: StudyId, since: &StoredTrial) -> Result<bool> {
    let sql = "SELECT id FROM trials WHERE study_id = $1 AND id > $2 AND device = $3 AND time_ms IS NOT NULL LIMIT 1";
    Ok(query(sql).bind(study.0).bind(since.number).bind(&since.device).fetch_optional(db).await?.is_some())
}

pub(crate) async fn replace(
    db: &mut Connection,
    spec: &Spec,
    number: i64,
    device: &str,
    trial: &Trial,
) -> Result<()> {
    let update = query("UPDATE trials SET device = $2, time_ms = $3, trial = $4, cost = $5, against_yardstick = $6 WHERE id = $1")
        .bind(number)
        .bind(device);
    update
        .bind(trial.outcome.time().map(|time| time.0))
        .bind(json(trial)?)
        .bind(cost(spec, trial))
        .bind(against_yardstick(trial))
        .execute(db)
        .await?;
    Ok(())
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Ranking {
    TimeMs,
    Cost,
    AgainstYardstick,
}

/// The trials with the lowest values. Ties do not depend on the order of arrival.
pub(crate) async fn best(
    db: &mut Connection,
    study: StudyId,
    by: Ranking,
    count: usize,
) -> Result<Vec<Trial>> {
    let sql = format!(
        "SELECT trial FROM trials WHERE study_id = $1 AND {by} IS NOT NULL ORDER BY {by}, identity LIMIT $2"
    );
    let rows: Vec<String> =
        query_scalar(AssertSqlSafe(sql)).bind(study.0).bind(count as i64).fetch_all(db).await?;
    rows.iter().map(|text| Ok(serde_json::from_str(text)?)).collect()
}

pub(crate) async fn page(db: &mut Connection, study: StudyId, after: i64) -> Result<Vec<StoredTrial>> {
    let sql = "SELECT id, device, trial FROM trials WHERE study_id = $1 AND id > $2 ORDER BY id LIMIT 1000";
    query_as(sql).bind(study.0).bind(after).fetch_all(db).await?.into_iter().map(stored).collect()
}

/// The next trials as lines of `cost|JSON`, and the number of the last. One row for each would take several
/// times as long to fetch from SQLite.
pub(crate) async fn lines(
    db: &mut Connection,
    study: StudyId,
    after: i64,
    count: i64,
) -> Result<Option<(i64, String)>> {
    let sql = "SELECT MAX(id), string_agg(COALESCE(CAST(cost AS TEXT), '') || '|' || trial, $4 ORDER BY id)
        FROM (SELECT id, cost, trial FROM trials WHERE study_id = $1 AND id > $2 ORDER BY id LIMIT $3) batch
        HAVING COUNT(*) > 0";
    Ok(query_as(sql).bind(study.0).bind(after).bind(count).bind("\n").fetch_optional(db).await?)
}
