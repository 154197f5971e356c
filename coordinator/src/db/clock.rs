//! The database's clock, which all coordinators share, and which may step back.

use std::time::Duration;

use sqlx::{query, query_scalar};

use super::Connection;
use crate::error::Result;

pub(crate) async fn now_ms(db: &mut Connection) -> Result<i64> {
    Ok(query_scalar("SELECT now_ms FROM clock").fetch_one(db).await?)
}

/// The latest reading that has been written down.
pub(crate) async fn latest_stamp_ms(db: &mut Connection) -> Result<i64> {
    let sql = "SELECT COALESCE(MAX(ms), 0) FROM (SELECT seen_ms AS ms FROM slots UNION SELECT tended_ms FROM pools) stamps";
    Ok(query_scalar(sql).fetch_one(db).await?)
}

/// The time to give kernels that are handed over now. It tells the versions of a kernel apart, so it never goes back.
pub(crate) async fn next_kernels_ms(db: &mut Connection) -> Result<i64> {
    let sql = "SELECT MAX(ms) FROM (SELECT now_ms AS ms FROM clock UNION SELECT MAX(kernels_ms) FROM jobs
        UNION SELECT MAX(added_ms) FROM schedules) stamps";
    Ok(query_scalar(sql).fetch_one(db).await?)
}

/// After the clock has stepped back, this makes all that was stamped or due later so now. Leases get one more term.
pub(crate) async fn bring_deadlines_forward(db: &mut Connection, now_ms: i64, lease: Duration) -> Result<()> {
    let end_of_lease_ms = now_ms + lease.as_millis() as i64;
    let updates = [
        (
            "UPDATE shards SET lease_until_ms = $1 WHERE state = 'leased' AND lease_until_ms > $1",
            end_of_lease_ms,
        ),
        ("UPDATE shards SET reissue_ms = $1 WHERE state = 'leased' AND reissue_ms > $1", end_of_lease_ms),
        ("UPDATE slots SET seen_ms = $1 WHERE seen_ms > $1", now_ms),
        ("UPDATE studies SET served_ms = $1 WHERE served_ms > $1", now_ms),
        ("UPDATE jobs SET published_ms = $1 WHERE state = 'running' AND published_ms > $1", now_ms),
        ("UPDATE events SET due_ms = $1 WHERE due_ms > $1", now_ms),
        ("UPDATE pools SET tended_ms = $1, due_ms = $1, retry_ms = 0 WHERE tended_ms > $1", now_ms),
    ];
    for (sql, latest_ms) in updates {
        query(sql).bind(latest_ms).execute(&mut *db).await?;
    }
    Ok(())
}
