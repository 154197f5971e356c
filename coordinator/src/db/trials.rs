//! Queries on screening trials.

use std::collections::{HashMap, HashSet};

use sqlx::{AssertSqlSafe, query_as, query_scalar};
use tunefleet_shared::Digest;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Trial;
use tunefleet_shared::wire::{StoredTrial, StudyId};

use super::{Connection, json};
use crate::error::Result;

/// Rows per statement. Few distinct lengths keep the prepared statements few.
const BATCH: usize = 64;

/// The key of a trial. 128 bits are enough, and halve the index.
pub(crate) fn identity(context: Digest, config: &Config) -> String {
    format!("{:.32}", Digest::of(&(context, config)))
}

/// Stores those trials that the study lacks, and returns them.
pub(crate) async fn insert<'a>(
    db: &mut Connection,
    study: StudyId,
    context: Digest,
    trials: &'a [Trial],
) -> Result<Vec<&'a Trial>> {
    let mut added = Vec::new();
    for batch in trials.chunks(BATCH) {
        let rows: Vec<_> = (0..batch.len())
            .map(|n| format!("($1, ${}, ${}, ${})", 3 * n + 2, 3 * n + 3, 3 * n + 4))
            .collect();
        let sql = format!(
            "INSERT INTO trials (study_id, identity, time_ms, trial) VALUES {} ON CONFLICT DO NOTHING RETURNING identity",
            rows.join(", ")
        );
        let identities: Vec<_> = batch.iter().map(|trial| identity(context, &trial.config)).collect();
        let mut insert = query_scalar(AssertSqlSafe(sql)).bind(study.0);
        for (trial, identity) in batch.iter().zip(&identities) {
            insert = insert.bind(identity).bind(trial.outcome.time().map(|time| time.0)).bind(json(trial)?);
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
pub(crate) async fn newest(db: &mut Connection, context: Digest, configs: &[Config]) -> Result<Vec<Trial>> {
    let mut found = Vec::new();
    for batch in configs.chunks(BATCH) {
        let list: Vec<_> = (1..=batch.len()).map(|n| format!("${n}")).collect();
        let sql = format!(
            "SELECT identity, trial FROM trials
             WHERE id IN (SELECT MAX(id) FROM trials WHERE identity IN ({}) GROUP BY identity)",
            list.join(", ")
        );
        let identities: Vec<_> = batch.iter().map(|config| identity(context, config)).collect();
        let select =
            identities.iter().fold(query_as(AssertSqlSafe(sql)), |select, identity| select.bind(identity));
        let rows: HashMap<String, String> = select.fetch_all(&mut *db).await?.into_iter().collect();
        for text in identities.iter().filter_map(|identity| rows.get(identity)) {
            found.push(serde_json::from_str(text)?);
        }
    }
    Ok(found)
}

pub(crate) async fn has_failed(
    db: &mut Connection,
    study: StudyId,
    context: Digest,
    config: &Config,
) -> Result<bool> {
    let sql = "SELECT id FROM trials WHERE identity = $1 AND study_id = $2 AND time_ms IS NULL";
    Ok(query_scalar::<_, i64>(sql)
        .bind(identity(context, config))
        .bind(study.0)
        .fetch_optional(db)
        .await?
        .is_some())
}

/// The fastest configurations after the first `skip`. Ties do not depend on the order of arrival.
pub(crate) async fn fastest(
    db: &mut Connection,
    study: StudyId,
    skip: usize,
    count: usize,
) -> Result<Vec<Config>> {
    let sql = "SELECT trial FROM trials WHERE study_id = $1 AND time_ms IS NOT NULL
        ORDER BY time_ms, identity LIMIT $2 OFFSET $3";
    let rows: Vec<String> =
        query_scalar(sql).bind(study.0).bind(count as i64).bind(skip as i64).fetch_all(db).await?;
    rows.iter().map(|text| Ok(serde_json::from_str::<Trial>(text)?.config)).collect()
}

pub(crate) async fn page(db: &mut Connection, study: StudyId, after: i64) -> Result<Vec<StoredTrial>> {
    let sql = "SELECT id, trial FROM trials WHERE study_id = $1 AND id > $2 ORDER BY id LIMIT 1000";
    let rows: Vec<(i64, String)> = query_as(sql).bind(study.0).bind(after).fetch_all(db).await?;
    rows.iter()
        .map(|(number, text)| Ok(StoredTrial { number: *number, trial: serde_json::from_str(text)? }))
        .collect()
}
