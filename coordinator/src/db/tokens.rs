//! Queries on tokens. Only their hashes are stored.

use sqlx::{query, query_as, query_scalar};
use tunefleet_shared::Digest;
use tunefleet_shared::wire::{NewToken, TokenId, TokenInfo, TokenLimits};

use super::{Connection, date, json, parse};
use crate::error::{Error, Result};

/// A token that is known already keeps its role, and stays revoked if it was.
pub(crate) async fn insert(db: &mut Connection, new: &NewToken, hash: Digest) -> Result<TokenId> {
    let sql = "INSERT INTO tokens (name, role, hash, limits, revoked, created_ms)
        VALUES ($1, $2, $3, $4, 0, (SELECT now_ms FROM clock)) ON CONFLICT (hash) DO UPDATE SET hash = excluded.hash RETURNING id";
    Ok(TokenId(
        query_scalar(sql)
            .bind(&new.name)
            .bind(new.role.to_string())
            .bind(hash.to_string())
            .bind(json(&new.limits)?)
            .fetch_one(db)
            .await?,
    ))
}

/// The token with this hash or, without one, all.
pub(crate) async fn list(db: &mut Connection, hash: Option<Digest>) -> Result<Vec<TokenInfo>> {
    let sql = "SELECT id, name, role, created_ms, revoked, limits, (SELECT now_ms FROM clock) FROM tokens
        WHERE hash = $1 OR $1 = '' ORDER BY id";
    let rows =
        query_as(sql).bind(hash.map(|hash| hash.to_string()).unwrap_or_default()).fetch_all(db).await?;
    let info =
        |(id, name, role, created, revoked, limits, now_ms): (i64, String, String, i64, i64, String, i64)| {
            let limits: TokenLimits = serde_json::from_str(&limits)?;
            let expires: Option<jiff::Timestamp> = limits.expires.as_deref().map(parse).transpose()?;
            Ok(TokenInfo {
                id: TokenId(id),
                name,
                role: parse(&role)?,
                created: date(created),
                revoked: revoked != 0,
                limits,
                expired: expires.is_some_and(|moment| moment.as_millisecond() <= now_ms),
            })
        };
    rows.into_iter().map(info).collect()
}

pub(crate) async fn revoke(db: &mut Connection, id: TokenId) -> Result<()> {
    match query("UPDATE tokens SET revoked = 1 WHERE id = $1").bind(id.0).execute(db).await?.rows_affected() {
        0 => Err(Error::NotFound(format!("token {id}"))),
        _ => Ok(()),
    }
}
