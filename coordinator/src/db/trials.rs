//! Queries on screening trials.

use std::collections::{HashMap, HashSet};

use sqlx::{AssertSqlSafe, query, query_as, query_scalar};
use tunefleet_shared::Digest;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Outcome, Trial};
use tunefleet_shared::wire::{Report, StoredTrial, StudyId};

use super::{Connection, json};
use crate::error::Result;
use crate::model::Spec;

/// Rows are inserted this many at a time. A fixed number keeps the prepared statements few.
const BATCH: usize = 64;

/// Stands in the place of a device's UUID if the trial is a copy from an earlier study.
pub(crate) const REUSED: &str = "";
/// Stands in the place of a device's UUID if every worker that tried the configuration died.
pub(crate) const NOBODY: &str = "-";

/// Where trials come from.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    /// A UUID, [`REUSED`] or [`NOBODY`].
    pub device: &'a str,
    pub environment: Option<Digest>,
}

impl<'a> Origin<'a> {
    pub(crate) fn of(report: &'a Report) -> Self {
        Self { device: &report.device, environment: report.environment }
    }

    /// For [`REUSED`] and [`NOBODY`].
    pub(crate) fn named(device: &'a str) -> Self {
        Self { device, environment: None }
    }

    pub(crate) fn environment_text(self) -> String {
        environment_text(self.environment)
    }
}

/// Empty for an environment that is not known.
pub(crate) fn environment_text(environment: Option<Digest>) -> String {
    environment.map(|digest| format!("{digest:.32}")).unwrap_or_default()
}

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

fn restored_ms(trial: &Trial) -> Option<f64> {
    Some(trial.outcome.timing()?.restored_ms?.0)
}

/// Stores those trials that the study lacks, and returns them.
pub(crate) async fn insert<'a>(
    db: &mut Connection,
    study: StudyId,
    spec: &Spec,
    origin: Origin<'_>,
    trials: &'a [Trial],
) -> Result<Vec<&'a Trial>> {
    let mut added = Vec::new();
    for batch in trials.chunks(BATCH) {
        let rows: Vec<_> = (0..batch.len())
            .map(|n| {
                format!(
                    "($1, $2, $3, {})",
                    [4, 5, 6, 7, 8, 9].map(|column| format!("${}", 6 * n + column)).join(", ")
                )
            })
            .collect();
        let sql = format!(
            "INSERT INTO trials (study_id, device, environment, identity, time_ms, trial, cost, against_yardstick, restored_ms)
             VALUES {} ON CONFLICT DO NOTHING RETURNING identity",
            rows.join(", ")
        );
        let identities: Vec<_> = batch.iter().map(|trial| identity(spec.context, &trial.config)).collect();
        let mut insert = query_scalar(AssertSqlSafe(sql))
            .bind(study.0)
            .bind(origin.device)
            .bind(origin.environment_text());
        for (trial, identity) in batch.iter().zip(&identities) {
            insert = insert.bind(identity).bind(trial.outcome.time().map(|time| time.0)).bind(json(trial)?);
            insert = insert.bind(cost(spec, trial)).bind(against_yardstick(trial)).bind(restored_ms(trial));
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

/// The newest trial that any study has in this environment for each of these configurations, in their order.
/// Provisional failures and those of a quarantined device do not count, nor do times from a disturbed one.
pub(crate) async fn newest(
    db: &mut Connection,
    context: Digest,
    environment: Option<Digest>,
    configs: &[Config],
) -> Result<Vec<Trial>> {
    let mut found = Vec::new();
    for batch in configs.chunks(BATCH) {
        let list: Vec<_> = (2..batch.len() + 2).map(|n| format!("${n}")).collect();
        let sql = format!(
            "SELECT identity, trial FROM trials
             WHERE id IN (SELECT MAX(id) FROM trials WHERE identity IN ({}) AND device <> '' AND environment = $1
                AND (time_ms IS NOT NULL OR device NOT IN (SELECT uuid FROM quarantine)) GROUP BY identity)",
            list.join(", ")
        );
        let identities: Vec<_> = batch.iter().map(|config| identity(context, config)).collect();
        let select = query_as(AssertSqlSafe(sql)).bind(environment_text(environment));
        let select = identities.iter().fold(select, |select, identity| select.bind(identity));
        let rows: HashMap<String, String> = select.fetch_all(&mut *db).await?.into_iter().collect();
        for text in identities.iter().filter_map(|identity| rows.get(identity)) {
            let trial: Trial = serde_json::from_str(text)?;
            let is_reusable = match &trial.outcome {
                Outcome::Ok(timing) => timing.disturbed.is_none(),
                Outcome::Failed(failure) => !failure.provisional,
            };
            found.extend(is_reusable.then_some(trial));
        }
    }
    Ok(found)
}

fn stored((number, device, trial): (i64, String, String)) -> Result<StoredTrial> {
    Ok(StoredTrial { number, device, trial: serde_json::from_str(&trial)? })
}

pub(crate) async fn get(
    db: &mut Connection,
    study: StudyId,
    context: Digest,
    config: &Config,
) -> Result<Option<StoredTrial>> {
    let sql = "SELECT id, device, trial FROM trials WHERE identity = $1 AND study_id = $2";
    query_as(sql)
        .bind(identity(context, config))
        .bind(study.0)
        .fetch_optional(db)
        .await?
        .map(stored)
        .transpose()
}

/// Some of the study's failures on discredited devices.
pub(crate) async fn failures_in_quarantine(db: &mut Connection, study: StudyId) -> Result<Vec<StoredTrial>> {
    let sql = "SELECT id, device, trial FROM trials WHERE study_id = $1 AND time_ms IS NULL
        AND device IN (SELECT uuid FROM quarantine WHERE discredited = 1) LIMIT 1000";
    query_as(sql).bind(study.0).fetch_all(db).await?.into_iter().map(stored).collect()
}

pub(crate) async fn failures(db: &mut Connection, study: StudyId) -> Result<Vec<Trial>> {
    let sql = "SELECT trial FROM trials WHERE study_id = $1 AND time_ms IS NULL";
    let rows: Vec<String> = query_scalar(sql).bind(study.0).fetch_all(db).await?;
    rows.iter().map(|text| Ok(serde_json::from_str(text)?)).collect()
}

/// Whether the device has run anything of the study successfully.
pub(crate) async fn has_success(db: &mut Connection, study: StudyId, device: &str) -> Result<bool> {
    let sql = "SELECT id FROM trials WHERE study_id = $1 AND device = $2 AND time_ms IS NOT NULL LIMIT 1";
    Ok(query(sql).bind(study.0).bind(device).fetch_optional(db).await?.is_some())
}

pub(crate) async fn replace(
    db: &mut Connection,
    spec: &Spec,
    number: i64,
    origin: Origin<'_>,
    trial: &Trial,
) -> Result<()> {
    let sql = "UPDATE trials SET device = $2, environment = $3, time_ms = $4, trial = $5, cost = $6,
        against_yardstick = $7, restored_ms = $8 WHERE id = $1";
    query(sql)
        .bind(number)
        .bind(origin.device)
        .bind(origin.environment_text())
        .bind(trial.outcome.time().map(|time| time.0))
        .bind(json(trial)?)
        .bind(cost(spec, trial))
        .bind(against_yardstick(trial))
        .bind(restored_ms(trial))
        .execute(db)
        .await?;
    Ok(())
}

/// Each is written as the SQL for its value.
#[derive(Clone, Copy, strum::Display)]
pub(crate) enum Ranking {
    #[strum(serialize = "time_ms")]
    Time,
    /// Of those that were timed on a warm cache.
    #[strum(serialize = "CASE WHEN restored_ms IS NOT NULL THEN time_ms END")]
    WarmTime,
    /// The time right after the arrays were restored, which every trial has.
    #[strum(serialize = "COALESCE(restored_ms, time_ms)")]
    RestoredTime,
    #[strum(serialize = "cost")]
    Cost,
    #[strum(serialize = "against_yardstick")]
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
