//! Queries on channels. A channel's head says which of its releases is the latest.

use sqlx::{query, query_as, query_scalar};
use tunefleet_shared::wire::{Channel, ChannelStatus};

use super::{Connection, parse, positive};
use crate::error::Result;

/// A channel that does not exist yet has the default head.
#[derive(Clone, Copy, Default)]
pub(crate) struct Head {
    pub latest: i64,
    pub copied: i64,
    pub held: bool,
    pub edited: bool,
}

impl Head {
    fn from_row((latest, copied, held, edited): (i64, i64, i64, i64)) -> Self {
        Self { latest, copied, held: held != 0, edited: edited != 0 }
    }

    /// Whether a release is still to be made, or to be copied to `latest/`.
    pub(crate) fn is_behind(self) -> bool {
        self.copied != self.latest || (self.edited && !self.held)
    }
}

pub(crate) async fn head(db: &mut Connection, channel: &Channel) -> Result<Head> {
    let sql = "SELECT latest, copied, held, edited FROM channels WHERE name = $1";
    let row = query_as(sql).bind(channel.as_str()).fetch_optional(db).await?;
    Ok(row.map(Head::from_row).unwrap_or_default())
}

/// Creates the channel if need be. Every change to its draft, releases or tags holds this lock until its
/// transaction ends.
pub(crate) async fn lock(db: &mut Connection, channel: &Channel) -> Result<Head> {
    let sql = "INSERT INTO channels (name, latest, copied, held, edited) VALUES ($1, 0, 0, 0, 0)
        ON CONFLICT (name) DO UPDATE SET held = channels.held RETURNING latest, copied, held, edited";
    Ok(Head::from_row(query_as(sql).bind(channel.as_str()).fetch_one(db).await?))
}

/// The caller holds the channel's lock.
pub(crate) async fn save(db: &mut Connection, channel: &Channel, head: Head) -> Result<()> {
    query("UPDATE channels SET latest = $2, copied = $3, held = $4, edited = $5 WHERE name = $1")
        .bind(channel.as_str())
        .bind(head.latest)
        .bind(head.copied)
        .bind(i64::from(head.held))
        .bind(i64::from(head.edited))
        .execute(db)
        .await?;
    Ok(())
}

/// Notes which release has been copied to `latest/`. If a slow coordinator overwrites a newer copy with an older one,
/// this notes the older number too, so the copy is made again.
pub(crate) async fn set_copied(db: &mut Connection, channel: &Channel, release: i64) -> Result<()> {
    let sql = "UPDATE channels SET copied = $2 WHERE name = $1";
    query(sql).bind(channel.as_str()).bind(release).execute(db).await?;
    Ok(())
}

/// Those whose head [`Head::is_behind`].
pub(crate) async fn behind(db: &mut Connection) -> Result<Vec<Channel>> {
    let sql = "SELECT name FROM channels WHERE copied <> latest OR (edited = 1 AND held = 0)";
    let names: Vec<String> = query_scalar(sql).fetch_all(db).await?;
    names.iter().map(|name| parse(name)).collect()
}

pub(crate) async fn all(db: &mut Connection) -> Result<Vec<ChannelStatus>> {
    let rows = query_as("SELECT name, latest, held FROM channels ORDER BY name").fetch_all(db).await?;
    let status = |(name, latest, held): (String, i64, i64)| {
        Ok(ChannelStatus { name: parse(&name)?, latest: positive(latest), held: held != 0 })
    };
    rows.into_iter().map(status).collect()
}
