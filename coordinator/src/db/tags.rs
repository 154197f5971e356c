//! Queries on the names of releases. Writers hold the channel's lock.

use std::collections::BTreeMap;

use sqlx::{query, query_as};
use tunefleet_shared::wire::Channel;

use super::Connection;
use crate::error::Result;

/// Each tag with its release.
pub(crate) async fn all(db: &mut Connection, channel: &Channel) -> Result<BTreeMap<String, i64>> {
    let select = query_as("SELECT name, release_number FROM tags WHERE channel = $1").bind(channel.as_str());
    Ok(select.fetch_all(db).await?.into_iter().collect())
}

/// A tag that exists stays where it is.
pub(crate) async fn insert(db: &mut Connection, channel: &Channel, name: &str, release: i64) -> Result<()> {
    let sql = "INSERT INTO tags (channel, name, release_number) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    query(sql).bind(channel.as_str()).bind(name).bind(release).execute(db).await?;
    Ok(())
}

/// Returns whether there was such a tag.
pub(crate) async fn remove(db: &mut Connection, channel: &Channel, name: &str) -> Result<bool> {
    let delete = query("DELETE FROM tags WHERE channel = $1 AND name = $2").bind(channel.as_str()).bind(name);
    Ok(delete.execute(db).await?.rows_affected() > 0)
}
