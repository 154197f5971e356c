//! Queries on the wisdom files that the next release will hold.

use std::collections::BTreeMap;

use sqlx::{query, query_as, query_scalar};
use tunefleet_shared::Digest;

use super::{Connection, parse};
use crate::error::Result;

/// Empty if there is no such file.
pub(crate) async fn read(db: &mut Connection, name: &str) -> Result<String> {
    Ok(query_scalar("SELECT content FROM wisdom WHERE name = $1")
        .bind(name)
        .fetch_optional(db)
        .await?
        .unwrap_or_default())
}

/// The caller holds the head's lock.
pub(crate) async fn write(db: &mut Connection, name: &str, content: &str) -> Result<()> {
    let sql = "INSERT INTO wisdom (name, content, hash) VALUES ($1, $2, $3)
        ON CONFLICT (name) DO UPDATE SET content = excluded.content, hash = excluded.hash";
    query(sql)
        .bind(name)
        .bind(content)
        .bind(Digest::of_bytes(content.as_bytes()).to_string())
        .execute(db)
        .await?;
    Ok(())
}

pub(crate) async fn hashes(db: &mut Connection) -> Result<BTreeMap<String, Digest>> {
    let rows: Vec<(String, String)> = query_as("SELECT name, hash FROM wisdom").fetch_all(db).await?;
    rows.into_iter().map(|(name, hash)| Ok((name, parse(&hash)?))).collect()
}

pub(crate) async fn clear(db: &mut Connection) -> Result<()> {
    query("DELETE FROM wisdom").execute(db).await?;
    Ok(())
}
