//! Queries on wisdom files.

use sqlx::{query, query_as, query_scalar};

use super::Connection;
use crate::error::Result;

/// Empty if there is no such file.
pub(crate) async fn read(db: &mut Connection, name: &str) -> Result<String> {
    Ok(query_scalar("SELECT content FROM wisdom WHERE name = $1")
        .bind(name)
        .fetch_optional(db)
        .await?
        .unwrap_or_default())
}

/// Like [`read`], and holds the file's lock until the transaction ends.
pub(crate) async fn lock(db: &mut Connection, name: &str) -> Result<String> {
    let sql = "INSERT INTO wisdom (name, content, version, published) VALUES ($1, '', 0, 0)
        ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING content";
    Ok(query_scalar(sql).bind(name).fetch_one(db).await?)
}

pub(crate) async fn write(db: &mut Connection, name: &str, content: &str) -> Result<()> {
    query("UPDATE wisdom SET content = $2, version = version + 1 WHERE name = $1")
        .bind(name)
        .bind(content)
        .execute(db)
        .await?;
    Ok(())
}

/// The name, content and version of a file whose copy in the store is out of date.
pub(crate) async fn unpublished(db: &mut Connection) -> Result<Option<(String, String, i64)>> {
    Ok(query_as("SELECT name, content, version FROM wisdom WHERE published <> version LIMIT 1")
        .fetch_optional(db)
        .await?)
}

/// An older version may overwrite a newer one here, as it may have in the store. The file then
/// counts as out of date again.
pub(crate) async fn set_published(db: &mut Connection, name: &str, version: i64) -> Result<()> {
    query("UPDATE wisdom SET published = $2 WHERE name = $1").bind(name).bind(version).execute(db).await?;
    Ok(())
}

pub(crate) async fn distrust_copies(db: &mut Connection) -> Result<()> {
    query("UPDATE wisdom SET published = 0").execute(db).await?;
    Ok(())
}
