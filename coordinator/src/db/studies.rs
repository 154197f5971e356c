//! Queries on studies.

use sqlx::{query, query_as, query_scalar};
use tunefleet_shared::Digest;
use tunefleet_shared::device::DeviceClass;
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{Channel, JobId, Phase, StudyId, StudyStatus, Verdict};
use tunefleet_shared::wisdom::Merge;

use super::slots::Asker;
use super::{Connection, json, parse};
use crate::error::{Error, Result};
use crate::model::{Enrolled, Offer, Past, Progress, Spec};

pub(crate) async fn insert(
    db: &mut Connection,
    job: JobId,
    entry: usize,
    spec: &Spec,
    progress: &Progress,
) -> Result<()> {
    let sql = "INSERT INTO studies (job_id, entry, platform, context, phase, offers, spec, progress, class, problem,
        reach, kernel, won, served_ms, spent_ms, ended_ms) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, 0, 0, 0,
        CASE WHEN $5 = 'finished' THEN (SELECT now_ms FROM clock) END) ON CONFLICT DO NOTHING";
    let keys = query(sql)
        .bind(job.0)
        .bind(entry as i64)
        .bind(spec.platform.to_string())
        .bind(spec.context.to_string());
    let state = keys.bind(progress.phase().to_string()).bind(i64::from(progress.has_work()));
    state
        .bind(json(spec)?)
        .bind(json(progress)?)
        .bind(json(&spec.class)?)
        .bind(spec.problem.to_string())
        .bind(spec.reach as i64)
        .bind(spec.kernel().to_string())
        .execute(db)
        .await?;
    Ok(())
}

pub(crate) async fn any_in_context(db: &mut Connection, context: Digest) -> Result<bool> {
    let sql = "SELECT id FROM studies WHERE context = $1 LIMIT 1";
    Ok(query(sql).bind(context.to_string()).fetch_optional(db).await?.is_some())
}

pub(crate) async fn enrolled(db: &mut Connection, job: JobId) -> Result<Vec<Enrolled>> {
    let sql = "SELECT id, entry, class, platform, phase, won FROM studies WHERE job_id = $1 ORDER BY entry";
    let enrolled = |(id, entry, class, platform, phase, won): (i64, i64, String, String, String, i64)| {
        Ok(Enrolled {
            id: StudyId(id),
            entry: entry as usize,
            class: serde_json::from_str(&class)?,
            platform: parse(&platform)?,
            open: parse::<Phase>(&phase)? != Phase::Finished,
            won: won != 0,
        })
    };
    query_as(sql).bind(job.0).fetch_all(db).await?.into_iter().map(enrolled).collect()
}

pub(crate) async fn spec(db: &mut Connection, id: StudyId) -> Result<(JobId, usize, Spec)> {
    let row: Option<(i64, i64, String)> = query_as("SELECT job_id, entry, spec FROM studies WHERE id = $1")
        .bind(id.0)
        .fetch_optional(db)
        .await?;
    let (job, entry, spec) = row.ok_or_else(|| Error::NotFound(format!("study {id}")))?;
    Ok((JobId(job), entry as usize, serde_json::from_str(&spec)?))
}

/// The newest studies of the same kernel on other devices, sizes or toolchains. Their trials are hints for this one.
pub(crate) async fn relatives(db: &mut Connection, spec: &Spec) -> Result<Vec<(StudyId, Spec, Progress)>> {
    // Studies that an earlier release stored have no `kernel`, so those are found by their problem.
    let sql = "SELECT id, spec, progress FROM studies
        WHERE id IN (SELECT id FROM studies WHERE kernel = $1 UNION SELECT id FROM studies WHERE problem = $2)
        AND context <> $3 ORDER BY id DESC LIMIT 200";
    let select = query_as(sql)
        .bind(spec.kernel().to_string())
        .bind(spec.problem.to_string())
        .bind(spec.context.to_string());
    let read = |(id, spec, progress): (i64, String, String)| {
        Ok((StudyId(id), serde_json::from_str(&spec)?, serde_json::from_str(&progress)?))
    };
    select.fetch_all(db).await?.into_iter().map(read).collect()
}

/// Reads a study's progress without taking its lock, so the result may be out of date at once.
pub(crate) async fn progress(db: &mut Connection, id: StudyId) -> Result<Progress> {
    let text: String =
        query_scalar("SELECT progress FROM studies WHERE id = $1").bind(id.0).fetch_one(db).await?;
    Ok(serde_json::from_str(&text)?)
}

/// Takes the study's row lock until the transaction ends.
pub(crate) async fn lock(db: &mut Connection, id: StudyId) -> Result<Progress> {
    let sql = "UPDATE studies SET entry = entry WHERE id = $1 RETURNING progress";
    Ok(serde_json::from_str(&query_scalar::<_, String>(sql).bind(id.0).fetch_one(db).await?)?)
}

/// Stores a study's progress. `served` says that it has just been given a device, so that other jobs go first next.
pub(crate) async fn save(db: &mut Connection, id: StudyId, progress: &Progress, served: bool) -> Result<()> {
    let sql = "UPDATE studies SET phase = $2, offers = $3, progress = $4, won = $5, spent_ms = $7,
        delivery = $8, ended_ms = CASE WHEN $2 = 'finished' THEN COALESCE(ended_ms, (SELECT now_ms FROM clock)) END,
        served_ms = CASE WHEN $6 = 1 THEN (SELECT now_ms FROM clock) ELSE served_ms END WHERE id = $1";
    let update = query(sql)
        .bind(id.0)
        .bind(progress.phase().to_string())
        .bind(i64::from(progress.has_work()))
        .bind(json(progress)?);
    let won =
        matches!(progress.verdict, Some(Verdict::Winner(_))) || progress.verdict_before_exchange.is_some();
    let delivery = match progress.delivery.as_ref().map(|delivery| &delivery.merge) {
        _ if progress.awaits_delivery => "awaited",
        Some(Merge::Written(_) | Merge::Unchanged) => "merged",
        Some(Merge::Refused(_)) => "refused",
        Some(Merge::KeptStronger) | None => "",
    };
    update
        .bind(i64::from(won))
        .bind(i64::from(served))
        .bind(progress.tally.spent_ms.0 as i64)
        .bind(delivery)
        .execute(db)
        .await?;
    Ok(())
}

/// The job's studies that are screening, and have not had a turn for this long.
pub(crate) async fn screening_unserved_for(
    db: &mut Connection,
    job: JobId,
    time: Millis,
) -> Result<Vec<StudyId>> {
    let sql = "SELECT id FROM studies WHERE job_id = $1 AND phase = 'screening'
        AND (SELECT now_ms FROM clock) - served_ms > $2";
    Ok(query_scalar(sql)
        .bind(job.0)
        .bind(time.0 as i64)
        .fetch_all(db)
        .await?
        .into_iter()
        .map(StudyId)
        .collect())
}

/// The running jobs that may have work for a device. With `only`, no other job counts.
pub(crate) async fn offers(db: &mut Connection, asker: &Asker, only: Option<JobId>) -> Result<Vec<Offer>> {
    let sql = "SELECT j.id, j.priority, COALESCE((SELECT s.served_ms FROM studies s
            WHERE s.offers = 1 AND s.job_id = j.id AND s.platform = $1 AND s.reach <= $3
            ORDER BY s.served_ms DESC LIMIT 1), -1)
        FROM jobs j WHERE j.state = 'running' AND j.id = COALESCE($2, j.id)";
    let select = query_as(sql).bind(asker.platform.to_string()).bind(only.map(|id| id.0)).bind(asker.reach);
    let offer = |(job, priority, served_ms)| {
        (served_ms >= 0).then_some(Offer { job: JobId(job), priority, served_ms })
    };
    Ok(select.fetch_all(db).await?.into_iter().filter_map(offer).collect())
}

/// The next few of a job's studies that may have work for a device, from this entry on. Each comes with its entry.
pub(crate) async fn offering(
    db: &mut Connection,
    asker: &Asker,
    job: JobId,
    first_entry: i64,
) -> Result<Vec<(StudyId, i64)>> {
    let sql =
        "SELECT id, entry FROM studies WHERE offers = 1 AND job_id = $1 AND platform = $2 AND entry >= $3
        AND reach <= $4 ORDER BY entry LIMIT 8";
    let select =
        query_as(sql).bind(job.0).bind(asker.platform.to_string()).bind(first_entry).bind(asker.reach);
    Ok(select.fetch_all(db).await?.into_iter().map(|(study, entry)| (StudyId(study), entry)).collect())
}

/// Whether any of a job's studies may have work for a device of this platform.
pub(crate) async fn any_offers(db: &mut Connection, job: JobId, platform: Digest) -> Result<bool> {
    let sql = "SELECT id FROM studies WHERE offers = 1 AND job_id = $1 AND platform = $2 LIMIT 1";
    Ok(query(sql).bind(job.0).bind(platform.to_string()).fetch_optional(db).await?.is_some())
}

pub(crate) fn status(job: JobId, id: StudyId, entry: usize, spec: Spec, progress: Progress) -> StudyStatus {
    StudyStatus {
        id,
        job,
        problem: spec.problem,
        entry,
        key: spec.key,
        problem_size: spec.size,
        parameters: spec.parameters,
        device: spec.class,
        toolchain: spec.toolchain,
        phase: progress.phase(),
        space: spec.space,
        tally: progress.tally,
        verdict: progress.verdict,
        delivery: progress.delivery,
        metrics: spec.metrics,
        objective: spec.objective,
    }
}

fn read_status((job, id, entry, spec, progress): (i64, i64, i64, String, String)) -> Result<StudyStatus> {
    Ok(status(
        JobId(job),
        StudyId(id),
        entry as usize,
        serde_json::from_str(&spec)?,
        serde_json::from_str(&progress)?,
    ))
}

pub(crate) async fn statuses(db: &mut Connection, job: JobId) -> Result<Vec<StudyStatus>> {
    let sql = "SELECT job_id, id, entry, spec, progress FROM studies WHERE job_id = $1 ORDER BY entry, id";
    query_as(sql).bind(job.0).fetch_all(db).await?.into_iter().map(read_status).collect()
}

pub(crate) async fn get(db: &mut Connection, id: StudyId) -> Result<StudyStatus> {
    let (job, entry, spec) = spec(db, id).await?;
    Ok(status(job, id, entry, spec, progress(db, id).await?))
}

/// For each class, the problem's newest study with a winner.
pub(crate) async fn last_won(db: &mut Connection, problem: Digest) -> Result<Vec<StudyStatus>> {
    let sql = "SELECT job_id, id, entry, spec, progress FROM studies
        WHERE id IN (SELECT MAX(id) FROM studies WHERE problem = $1 AND won = 1 GROUP BY class)";
    query_as(sql).bind(problem.to_string()).fetch_all(db).await?.into_iter().map(read_status).collect()
}

/// A job's studies, for a list of jobs.
pub(crate) struct Outline {
    pub studies: i64,
    pub finished: i64,
    pub first_key: Option<String>,
}

pub(crate) async fn outline(db: &mut Connection, job: JobId) -> Result<Outline> {
    let sql = "SELECT COUNT(*), COUNT(ended_ms), COALESCE(MIN(id), 0) FROM studies WHERE job_id = $1";
    let (studies, finished, first) = query_as(sql).bind(job.0).fetch_one(&mut *db).await?;
    let first_key = if studies > 0 { Some(spec(db, StudyId(first)).await?.2.key) } else { None };
    Ok(Outline { studies, finished, first_key })
}

/// The job's studies whose winners have not been delivered.
pub(crate) async fn awaiting_delivery(db: &mut Connection, job: JobId) -> Result<Vec<StudyId>> {
    let sql = "SELECT id FROM studies WHERE job_id = $1 AND delivery = 'awaited' ORDER BY ended_ms, id";
    Ok(query_scalar(sql).bind(job.0).fetch_all(db).await?.into_iter().map(StudyId).collect())
}

/// Every class that has had a study.
pub(crate) async fn classes(db: &mut Connection) -> Result<Vec<DeviceClass>> {
    let rows: Vec<String> = query_scalar("SELECT DISTINCT class FROM studies").fetch_all(db).await?;
    rows.iter().map(|text| Ok(serde_json::from_str(text)?)).collect()
}

/// The problem's studies in the channel, for each platform. Jobs that were not to publish do not count.
pub(crate) async fn past(db: &mut Connection, channel: &Channel, problem: Digest) -> Result<Vec<Past>> {
    let sql = "SELECT s.class, s.platform, MAX(j.id), COALESCE(MAX(s.ended_ms), 0), MAX(s.spent_ms), MAX(j.kernels_ms),
        COUNT(CASE WHEN (s.ended_ms IS NULL AND j.state = 'running') OR s.delivery = 'awaited' THEN 1 END),
        MAX(CASE WHEN s.won = 1 AND s.delivery <> 'refused' THEN j.id ELSE 0 END),
        MAX(CASE WHEN s.delivery = 'merged' THEN j.id ELSE 0 END)
        FROM studies s JOIN jobs j ON j.id = s.job_id
        WHERE s.problem = $1 AND j.channel = $2 AND j.withheld = '' GROUP BY s.class, s.platform";
    type Row = (String, String, i64, i64, i64, i64, i64, i64, i64);
    let read = |(class, platform, job, ended_ms, spent_ms, kernels_ms, open, won, merged): Row| {
        Ok(Past {
            class: serde_json::from_str(&class)?,
            platform: parse(&platform)?,
            last_job: JobId(job),
            last_won: JobId(won),
            last_merged: JobId(merged),
            ended_ms: (open == 0).then_some(ended_ms),
            spent_ms,
            kernels_ms,
        })
    };
    let select = query_as(sql).bind(problem.to_string()).bind(channel.as_str());
    select.fetch_all(db).await?.into_iter().map(read).collect()
}
