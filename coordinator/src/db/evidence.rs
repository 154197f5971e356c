//! Queries on the crashes and wrong outputs that bar configurations from winning.

use sqlx::{query, query_as};
use tunefleet_shared::trial::Failure;
use tunefleet_shared::wire::JobId;

use super::trials::Origin;
use super::{Connection, json};
use crate::error::Result;

pub(crate) struct Evidence {
    /// As [`Origin::environment_text`] writes it.
    pub environment: String,
    pub job: JobId,
    pub failure: Failure,
}

pub(crate) async fn add(
    db: &mut Connection,
    identity: &str,
    origin: Origin<'_>,
    job: JobId,
    failure: &Failure,
) -> Result<()> {
    let sql =
        "INSERT INTO evidence (identity, environment, device, job_id, failure) VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT DO NOTHING";
    let insert = query(sql).bind(identity).bind(origin.environment_text()).bind(origin.device);
    insert.bind(job.0).bind(json(failure)?).execute(db).await?;
    Ok(())
}

/// All under either identity, but that of discredited devices.
pub(crate) async fn find(db: &mut Connection, [one, other]: &[String; 2]) -> Result<Vec<Evidence>> {
    let sql = "SELECT environment, job_id, failure FROM evidence
        WHERE identity IN ($1, $2) AND device NOT IN (SELECT uuid FROM quarantine WHERE discredited = 1)
        ORDER BY job_id";
    let read = |(environment, job, failure): (String, i64, String)| {
        Ok(Evidence { environment, job: JobId(job), failure: serde_json::from_str(&failure)? })
    };
    query_as(sql).bind(one).bind(other).fetch_all(db).await?.into_iter().map(read).collect()
}

/// Removes what a broken device has reported under either identity.
pub(crate) async fn withdraw(db: &mut Connection, [one, other]: &[String; 2], device: &str) -> Result<()> {
    let sql = "DELETE FROM evidence WHERE identity IN ($1, $2) AND device = $3";
    query(sql).bind(one).bind(other).bind(device).execute(db).await?;
    Ok(())
}
