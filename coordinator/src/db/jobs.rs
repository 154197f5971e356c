//! Queries on jobs.

use sqlx::any::AnyRow;
use sqlx::{Row, query, query_as, query_scalar};
use tunefleet_shared::Digest;
use tunefleet_shared::wire::*;

use super::{Connection, date, json, parse, parse_optional, positive};
use crate::error::{Error, Result};

/// Adds the job, or gives its name, incumbents and priority to an equal job that is still running.
/// `kernels_ms` is when its kernels were handed to the coordinator.
pub(crate) async fn submit(
    db: &mut Connection,
    submission: &Submission,
    owner: &str,
    kernels_ms: i64,
) -> Result<Submitted> {
    let publishing = &submission.publishing;
    let entries: Vec<_> = submission.entries.iter().map(|entry| (entry.problem, &entry.devices)).collect();
    let mut identity = Digest::of(&(&entries, submission.settings, submission.scope));
    // Jobs from before channels keep their identity, so that they can still be resumed.
    if *publishing != Publishing::default() {
        identity = Digest::of(&(identity, publishing));
    }
    let (identity, text) = (identity.to_string(), json(submission)?);
    let statement = |sql| {
        query_scalar(sql)
            .bind(&identity)
            .bind(&text)
            .bind(i64::from(submission.priority))
            .bind(submission.name.as_deref().unwrap_or_default())
            .bind(kernels_ms)
    };
    let resume = "UPDATE jobs SET submission = $2, priority = $3, name = $4,
        kernels_ms = CASE WHEN $5 > kernels_ms THEN $5 ELSE kernels_ms END
        WHERE identity = $1 AND state = 'running' RETURNING id";
    let insert = "INSERT INTO jobs (identity, submission, priority, name, kernels_ms, problems, channel, owner, withheld,
        state, created_ms, published_ms) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9,
        'running', (SELECT now_ms FROM clock), (SELECT now_ms FROM clock)) ON CONFLICT DO NOTHING RETURNING id";
    let submitted = |id, resumed| Submitted { job: JobId(id), resumed, warnings: Vec::new() };
    loop {
        if let Some(id) = statement(resume).fetch_optional(&mut *db).await? {
            return Ok(submitted(id, true));
        }
        let insert = statement(insert)
            .bind(entries.len() as i64)
            .bind(publishing.channel.as_str())
            .bind(owner)
            .bind(if publishing.no_publish { Withheld::NoPublish.to_string() } else { String::new() });
        if let Some(id) = insert.fetch_optional(&mut *db).await? {
            return Ok(submitted(id, false));
        }
    }
}

pub(crate) async fn submission(db: &mut Connection, id: JobId) -> Result<Submission> {
    let text: Option<String> =
        query_scalar("SELECT submission FROM jobs WHERE id = $1").bind(id.0).fetch_optional(db).await?;
    Ok(serde_json::from_str(&text.ok_or_else(|| not_found(id))?)?)
}

/// When the job's kernels were handed to the coordinator.
pub(crate) async fn kernels_ms(db: &mut Connection, id: JobId) -> Result<i64> {
    let found =
        query_scalar("SELECT kernels_ms FROM jobs WHERE id = $1").bind(id.0).fetch_optional(db).await?;
    found.ok_or_else(|| not_found(id))
}

fn not_found(id: JobId) -> Error {
    Error::NotFound(format!("job {id}"))
}

/// The newest jobs up to this id, newest first, of one channel or of all.
pub(crate) async fn list(
    db: &mut Connection,
    channel: Option<&Channel>,
    up_to: JobId,
    count: i64,
) -> Result<Vec<JobSummary>> {
    let sql = "SELECT id, state, priority, created_ms, problems, name, channel, owner, release_number, withheld, outcome,
        studies, failed, slower, faster, (SELECT COUNT(*) FROM log l JOIN channels c ON c.name = l.channel
            WHERE l.unreleased = 1 AND l.channel = j.channel AND l.job_id = j.id AND c.held = 1) AS held
        FROM jobs j WHERE id <= $1 AND ($2 = '' OR channel = $2) ORDER BY id DESC LIMIT $3";
    let select = query(sql).bind(up_to.0).bind(channel.map_or("", Channel::as_str)).bind(count);
    select.fetch_all(db).await?.iter().map(read_summary).collect()
}

fn read_summary(row: &AnyRow) -> Result<JobSummary> {
    let text = |column| row.try_get::<String, _>(column);
    let number = |column| row.try_get::<i64, _>(column);
    let outcome: Option<JobOutcome> = parse_optional(&text("outcome")?)?;
    let counts = StudyCounts {
        studies: number("studies")? as usize,
        failed: number("failed")? as usize,
        slower: number("slower")? as usize,
        faster: number("faster")? as usize,
    };
    Ok(JobSummary {
        id: JobId(number("id")?),
        state: parse(&text("state")?)?,
        priority: number("priority")? as i32,
        submitted: date(number("created_ms")?),
        problems: number("problems")? as usize,
        name: text("name")?,
        channel: parse(&text("channel")?)?,
        owner: parse_optional(&text("owner")?)?,
        outcome,
        counts: outcome.map(|_| counts),
        release: positive(number("release_number")?),
        withheld: if number("held")? > 0 {
            Some(Withheld::Held)
        } else {
            parse_optional(&text("withheld")?)?
        },
    })
}

pub(crate) async fn summary(db: &mut Connection, id: JobId) -> Result<JobSummary> {
    list(db, None, id, 1).await?.pop().filter(|job| job.id == id).ok_or_else(|| not_found(id))
}

pub(crate) async fn running(db: &mut Connection) -> Result<Vec<JobId>> {
    let ids: Vec<i64> =
        query_scalar("SELECT id FROM jobs WHERE state = 'running' ORDER BY id").fetch_all(db).await?;
    Ok(ids.into_iter().map(JobId).collect())
}

/// Those with winners that have not been delivered, each with the time since it was created or last published.
pub(crate) async fn with_awaited_winners(db: &mut Connection) -> Result<Vec<(JobId, i64)>> {
    let sql = "SELECT id, (SELECT now_ms FROM clock) - published_ms FROM jobs
        WHERE id IN (SELECT job_id FROM studies WHERE delivery = 'awaited') ORDER BY id";
    Ok(query_as(sql).fetch_all(db).await?.into_iter().map(|(id, since_ms)| (JobId(id), since_ms)).collect())
}

pub(crate) async fn note_delivery(db: &mut Connection, id: JobId, withheld: Option<Withheld>) -> Result<()> {
    let sql = "UPDATE jobs SET published_ms = (SELECT now_ms FROM clock), withheld = $2 WHERE id = $1";
    query(sql).bind(id.0).bind(withheld.map(|why| why.to_string()).unwrap_or_default()).execute(db).await?;
    Ok(())
}

/// Returns whether it was running. It cannot finish while a study is open, or a winner is not delivered.
pub(crate) async fn end(db: &mut Connection, id: JobId, state: JobState) -> Result<bool> {
    let sql = "UPDATE jobs SET state = $2 WHERE id = $1 AND state = 'running' AND ($2 = 'cancelled'
        OR NOT EXISTS (SELECT 1 FROM studies WHERE job_id = $1 AND (phase <> 'finished' OR delivery = 'awaited')))";
    Ok(query(sql).bind(id.0).bind(state.to_string()).execute(db).await?.rows_affected() > 0)
}

pub(crate) async fn set_counts(db: &mut Connection, id: JobId, counts: StudyCounts) -> Result<()> {
    let sql =
        "UPDATE jobs SET outcome = $2, studies = $3, failed = $4, slower = $5, faster = $6 WHERE id = $1";
    query(sql)
        .bind(id.0)
        .bind(counts.outcome().to_string())
        .bind(counts.studies as i64)
        .bind(counts.failed as i64)
        .bind(counts.slower as i64)
        .bind(counts.faster as i64)
        .execute(db)
        .await?;
    Ok(())
}

/// Those that finished under a format that did not count their studies.
pub(crate) async fn uncounted(db: &mut Connection) -> Result<Vec<JobId>> {
    let sql = "SELECT id FROM jobs WHERE state = 'finished' AND outcome = ''";
    Ok(query_scalar(sql).fetch_all(db).await?.into_iter().map(JobId).collect())
}

/// The finished jobs of one channel that have one outcome.
pub(crate) struct Totals {
    pub channel: String,
    pub outcome: String,
    pub jobs: i64,
    pub failed_studies: i64,
    pub slower_studies: i64,
}

pub(crate) async fn totals(db: &mut Connection) -> Result<Vec<Totals>> {
    let sql = "SELECT channel, outcome, COUNT(*), CAST(SUM(failed) AS BIGINT), CAST(SUM(slower) AS BIGINT) FROM jobs
        WHERE outcome <> '' GROUP BY channel, outcome";
    let totals = |(channel, outcome, jobs, failed_studies, slower_studies)| Totals {
        channel,
        outcome,
        jobs,
        failed_studies,
        slower_studies,
    };
    Ok(query_as(sql).fetch_all(db).await?.into_iter().map(totals).collect())
}
