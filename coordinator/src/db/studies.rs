//! Queries on studies.

use serde::{Deserialize, Serialize};
use sqlx::{query, query_as, query_scalar};
use tunefleet_shared::Digest;
use tunefleet_shared::device::{DeviceClass, Toolchain};
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::space::Count;
use tunefleet_shared::trial::Trial;
use tunefleet_shared::wire::{JobId, JobSettings, Phase, StudyId, StudyStatus, Tally, Verdict};

use super::{Connection, json, parse};
use crate::error::{Error, Result};

/// What is fixed when a study is created.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Spec {
    pub problem: Digest,
    pub key: String,
    pub size: ProblemSize,
    pub parameters: Vec<String>,
    pub class: DeviceClass,
    pub toolchain: Toolchain,
    pub platform: Digest,
    pub context: Digest,
    pub space: Count,
    pub settings: JobSettings,
    /// Earlier studies may hold trials that this one can take over.
    pub reuses: bool,
}

/// What changes, always under the study's lock.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub tally: Tally,
    /// Configurations put into screening shards.
    pub proposed: u64,
    /// No further screening shard will be cut.
    pub exhausted: bool,
    pub open_shards: u64,
    pub waiting_shards: u64,
    /// Shards that a device gave up since the last trial.
    pub faults: u32,
    pub finals_rounds: usize,
    /// Finalists of earlier rounds that failed there.
    pub disqualified: Vec<Trial>,
    pub verdict: Option<Verdict>,
}

impl Progress {
    pub(crate) fn phase(&self) -> Phase {
        match (&self.verdict, self.finals_rounds) {
            (Some(_), _) => Phase::Finished,
            (None, 0) => Phase::Screening,
            (None, _) => Phase::Finals,
        }
    }

    fn offers(&self) -> i64 {
        (self.verdict.is_none() && (self.waiting_shards > 0 || !self.exhausted)).into()
    }
}

pub(crate) async fn insert(
    db: &mut Connection,
    job: JobId,
    entry: usize,
    spec: &Spec,
    progress: &Progress,
) -> Result<()> {
    let sql = "INSERT INTO studies (job_id, entry, platform, context, phase, offers, spec, progress)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING";
    let keys = query(sql)
        .bind(job.0)
        .bind(entry as i64)
        .bind(spec.platform.to_string())
        .bind(spec.context.to_string());
    let state = keys.bind(progress.phase().to_string()).bind(progress.offers());
    state.bind(json(spec)?).bind(json(progress)?).execute(db).await?;
    Ok(())
}

pub(crate) async fn any_in_context(db: &mut Connection, context: Digest) -> Result<bool> {
    let sql = "SELECT id FROM studies WHERE context = $1 LIMIT 1";
    Ok(query(sql).bind(context.to_string()).fetch_optional(db).await?.is_some())
}

/// The entry and platform of each study of a job.
pub(crate) async fn enrolled(db: &mut Connection, job: JobId) -> Result<Vec<(usize, Digest)>> {
    let rows: Vec<(i64, String)> =
        query_as("SELECT entry, platform FROM studies WHERE job_id = $1").bind(job.0).fetch_all(db).await?;
    rows.iter().map(|(entry, platform)| Ok((*entry as usize, parse(platform)?))).collect()
}

pub(crate) async fn spec(db: &mut Connection, id: StudyId) -> Result<(JobId, usize, Spec)> {
    let row: Option<(i64, i64, String)> = query_as("SELECT job_id, entry, spec FROM studies WHERE id = $1")
        .bind(id.0)
        .fetch_optional(db)
        .await?;
    let (job, entry, spec) = row.ok_or_else(|| Error::NotFound(format!("study {id}")))?;
    Ok((JobId(job), entry as usize, serde_json::from_str(&spec)?))
}

/// Takes the study's row lock until the transaction ends.
pub(crate) async fn lock(db: &mut Connection, id: StudyId) -> Result<Progress> {
    let sql = "UPDATE studies SET entry = entry WHERE id = $1 RETURNING progress";
    Ok(serde_json::from_str(&query_scalar::<_, String>(sql).bind(id.0).fetch_one(db).await?)?)
}

pub(crate) async fn save(db: &mut Connection, id: StudyId, progress: &Progress) -> Result<()> {
    let update = query("UPDATE studies SET phase = $2, offers = $3, progress = $4 WHERE id = $1").bind(id.0);
    update
        .bind(progress.phase().to_string())
        .bind(progress.offers())
        .bind(json(progress)?)
        .execute(db)
        .await?;
    Ok(())
}

/// The studies that may have work for a platform, the most deserving first.
pub(crate) async fn offering(
    db: &mut Connection,
    platform: Digest,
    job: Option<JobId>,
) -> Result<Vec<StudyId>> {
    let sql = "SELECT id FROM studies WHERE offers = 1 AND platform = $1 AND job_id = COALESCE($2, job_id)
        ORDER BY job_id, entry";
    let ids: Vec<i64> =
        query_scalar(sql).bind(platform.to_string()).bind(job.map(|id| id.0)).fetch_all(db).await?;
    Ok(ids.into_iter().map(StudyId).collect())
}

pub(crate) async fn statuses(db: &mut Connection, job: JobId) -> Result<Vec<StudyStatus>> {
    let sql = "SELECT id, entry, spec, progress FROM studies WHERE job_id = $1 ORDER BY entry, id";
    let rows: Vec<(i64, i64, String, String)> = query_as(sql).bind(job.0).fetch_all(db).await?;
    let status = |(id, entry, spec, progress): &(i64, i64, String, String)| {
        let (spec, progress): (Spec, Progress) =
            (serde_json::from_str(spec)?, serde_json::from_str(progress)?);
        Ok(StudyStatus {
            id: StudyId(*id),
            entry: *entry as usize,
            key: spec.key,
            problem_size: spec.size,
            parameters: spec.parameters,
            device: spec.class,
            toolchain: spec.toolchain,
            phase: progress.phase(),
            space: spec.space,
            tally: progress.tally,
            verdict: progress.verdict,
        })
    };
    rows.iter().map(status).collect()
}
