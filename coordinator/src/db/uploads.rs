//! Queries on the data that jobs are being submitted with, which clean-up must leave.
//!
//! A client claims each file as it uploads it or finds it present, and its submission ends the claim.

use sqlx::{query, query_as};
use tunefleet_shared::Digest;

use super::Connection;
use crate::error::Result;

/// A client that has not submitted its job after a day has given up.
const CLAIM_MS: i64 = 86_400_000;

/// `change` is 1 for a new claim, and -1 for the end of one.
pub(crate) async fn count_claim(db: &mut Connection, digest: Digest, change: i64) -> Result<()> {
    let sql = "INSERT INTO uploads (digest, claims, touched_ms)
        VALUES ($1, CASE WHEN $2 > 0 THEN $2 ELSE 0 END, (SELECT now_ms FROM clock)) ON CONFLICT (digest) DO UPDATE
        SET claims = CASE WHEN uploads.claims + $2 > 0 THEN uploads.claims + $2 ELSE 0 END, touched_ms = excluded.touched_ms";
    query(sql).bind(digest.to_string()).bind(change).execute(db).await?;
    Ok(())
}

/// Whether a submission may need the file that a clean-up, which began at `began_ms`, has found unused. Nobody can
/// claim it until the transaction ends.
pub(crate) async fn lock_and_check(db: &mut Connection, digest: Digest, began_ms: i64) -> Result<bool> {
    let sql = "INSERT INTO uploads (digest, claims, touched_ms) VALUES ($1, 0, 0)
        ON CONFLICT (digest) DO UPDATE SET claims = uploads.claims RETURNING claims, touched_ms";
    let (claims, touched_ms): (i64, i64) = query_as(sql).bind(digest.to_string()).fetch_one(db).await?;
    Ok(touched_ms >= began_ms || (claims > 0 && touched_ms > began_ms - CLAIM_MS))
}

pub(crate) async fn remove(db: &mut Connection, digest: Digest) -> Result<()> {
    query("DELETE FROM uploads WHERE digest = $1").bind(digest.to_string()).execute(db).await?;
    Ok(())
}
