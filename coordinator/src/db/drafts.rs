//! Queries on the wisdom files that each channel's next release will hold. Writers hold the channel's lock.

use std::collections::BTreeMap;

use sqlx::{query, query_as, query_scalar};
use tunefleet_shared::Digest;
use tunefleet_shared::wire::Channel;
use tunefleet_shared::wisdom::{WisdomFile, file_name};

use super::{Connection, parse};
use crate::error::Result;

/// Empty if there is no such file.
pub(crate) async fn read(db: &mut Connection, channel: &Channel, name: &str) -> Result<String> {
    let select = query_scalar("SELECT content FROM drafts WHERE channel = $1 AND name = $2");
    Ok(select.bind(channel.as_str()).bind(name).fetch_optional(db).await?.unwrap_or_default())
}

/// The file in which this key's records belong. Another key may have taken its name.
pub(crate) async fn file(db: &mut Connection, channel: &Channel, key: &str) -> Result<Option<WisdomFile>> {
    let text = read(db, channel, &file_name(key)).await?;
    Ok(Some(text).filter(|text| !text.is_empty()).as_deref().map(WisdomFile::open).transpose()?)
}

pub(crate) async fn write(db: &mut Connection, channel: &Channel, name: &str, content: &str) -> Result<()> {
    let sql = "INSERT INTO drafts (channel, name, content, hash) VALUES ($1, $2, $3, $4)
        ON CONFLICT (channel, name) DO UPDATE SET content = excluded.content, hash = excluded.hash";
    let hash = Digest::of_bytes(content.as_bytes()).to_string();
    query(sql).bind(channel.as_str()).bind(name).bind(content).bind(hash).execute(db).await?;
    Ok(())
}

pub(crate) async fn remove(db: &mut Connection, channel: &Channel, name: &str) -> Result<()> {
    query("DELETE FROM drafts WHERE channel = $1 AND name = $2")
        .bind(channel.as_str())
        .bind(name)
        .execute(db)
        .await?;
    Ok(())
}

pub(crate) async fn hashes(db: &mut Connection, channel: &Channel) -> Result<BTreeMap<String, Digest>> {
    let select = query_as("SELECT name, hash FROM drafts WHERE channel = $1").bind(channel.as_str());
    let rows: Vec<(String, String)> = select.fetch_all(db).await?;
    rows.into_iter().map(|(name, hash)| Ok((name, parse(&hash)?))).collect()
}

/// The text with this digest, if any channel's draft has it.
pub(crate) async fn with_hash(db: &mut Connection, digest: Digest) -> Result<Option<String>> {
    let sql = "SELECT content FROM drafts WHERE hash = $1 LIMIT 1";
    Ok(query_scalar(sql).bind(digest.to_string()).fetch_optional(db).await?)
}
