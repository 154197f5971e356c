//! Queries on releases and on the head, which says which is the latest.

use sqlx::{query, query_as, query_scalar};
use tunefleet_shared::wire::Manifest;

use super::{Connection, json};
use crate::error::Result;

#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub latest: i64,
    pub copied: i64,
    pub held: bool,
}

fn to_head((latest, copied, held): (i64, i64, i64)) -> Head {
    Head { latest, copied, held: held != 0 }
}

pub(crate) async fn head(db: &mut Connection) -> Result<Head> {
    Ok(to_head(query_as("SELECT latest, copied, held FROM head").fetch_one(db).await?))
}

/// Every change to wisdom or releases holds this lock until its transaction ends.
pub(crate) async fn lock_head(db: &mut Connection) -> Result<Head> {
    Ok(to_head(query_as("UPDATE head SET held = held RETURNING latest, copied, held").fetch_one(db).await?))
}

pub(crate) async fn set_held(db: &mut Connection, held: bool) -> Result<()> {
    query("UPDATE head SET held = $1").bind(i64::from(held)).execute(db).await?;
    Ok(())
}

/// An older release may overwrite a newer one here, as it may have in the store. The copy then
/// counts as out of date again.
pub(crate) async fn set_copied(db: &mut Connection, release: i64) -> Result<()> {
    query("UPDATE head SET copied = $1").bind(release).execute(db).await?;
    Ok(())
}

/// Adds the release and moves the head to it.
pub(crate) async fn append(db: &mut Connection, manifest: &Manifest) -> Result<()> {
    query("INSERT INTO releases (number, manifest) VALUES ($1, $2)")
        .bind(manifest.release)
        .bind(json(manifest)?)
        .execute(&mut *db)
        .await?;
    query("UPDATE head SET latest = $1").bind(manifest.release).execute(db).await?;
    Ok(())
}

pub(crate) async fn get(db: &mut Connection, number: i64) -> Result<Option<Manifest>> {
    let text: Option<String> = query_scalar("SELECT manifest FROM releases WHERE number = $1")
        .bind(number)
        .fetch_optional(db)
        .await?;
    Ok(text.as_deref().map(serde_json::from_str).transpose()?)
}

/// Oldest first.
pub(crate) async fn since(db: &mut Connection, first: i64) -> Result<Vec<Manifest>> {
    let rows: Vec<String> = query_scalar("SELECT manifest FROM releases WHERE number >= $1 ORDER BY number")
        .bind(first)
        .fetch_all(db)
        .await?;
    rows.iter().map(|text| Ok(serde_json::from_str(text)?)).collect()
}

pub(crate) async fn remove(db: &mut Connection, number: i64) -> Result<()> {
    query("DELETE FROM releases WHERE number = $1").bind(number).execute(db).await?;
    Ok(())
}
