//! Queries on releases.

use sqlx::{query, query_scalar};
use tunefleet_shared::wire::{Channel, Manifest};

use super::{Connection, json};
use crate::error::Result;

/// The caller holds the channel's lock, and moves its head.
pub(crate) async fn insert(db: &mut Connection, manifest: &Manifest) -> Result<()> {
    query("INSERT INTO releases (channel, number, manifest) VALUES ($1, $2, $3)")
        .bind(manifest.channel.as_str())
        .bind(manifest.release)
        .bind(json(manifest)?)
        .execute(db)
        .await?;
    Ok(())
}

pub(crate) async fn get(db: &mut Connection, channel: &Channel, number: i64) -> Result<Option<Manifest>> {
    let select = query_scalar("SELECT manifest FROM releases WHERE channel = $1 AND number = $2");
    let text: Option<String> = select.bind(channel.as_str()).bind(number).fetch_optional(db).await?;
    Ok(text.as_deref().map(serde_json::from_str).transpose()?)
}

/// Oldest first.
pub(crate) async fn since(db: &mut Connection, channel: &Channel, first: i64) -> Result<Vec<Manifest>> {
    let sql = "SELECT manifest FROM releases WHERE channel = $1 AND number >= $2 ORDER BY number";
    let rows: Vec<String> = query_scalar(sql).bind(channel.as_str()).bind(first).fetch_all(db).await?;
    rows.iter().map(|text| Ok(serde_json::from_str(text)?)).collect()
}

pub(crate) async fn remove(db: &mut Connection, channel: &Channel, number: i64) -> Result<()> {
    let sql = "DELETE FROM releases WHERE channel = $1 AND number = $2";
    query(sql).bind(channel.as_str()).bind(number).execute(db).await?;
    Ok(())
}
