//! Queries on tokens. Only their hashes are stored.

use sqlx::{query, query_as, query_scalar};
use tunefleet_shared::Digest;
use tunefleet_shared::wire::{NewToken, Role, TokenId, TokenInfo};

use super::{Connection, date, parse};
use crate::error::{Error, Result};

/// A token that is known already keeps its role, and stays revoked if it was.
pub(crate) async fn insert(db: &mut Connection, new: &NewToken, hash: Digest) -> Result<TokenId> {
    let sql = "INSERT INTO tokens (name, role, hash, revoked, created_ms) VALUES ($1, $2, $3, 0, (SELECT now_ms FROM clock))
        ON CONFLICT (hash) DO UPDATE SET hash = excluded.hash RETURNING id";
    Ok(TokenId(
        query_scalar(sql)
            .bind(&new.name)
            .bind(new.role.to_string())
            .bind(hash.to_string())
            .fetch_one(db)
            .await?,
    ))
}

pub(crate) async fn role(db: &mut Connection, hash: Digest) -> Result<Option<Role>> {
    let sql = "SELECT role FROM tokens WHERE hash = $1 AND revoked = 0";
    let role: Option<String> = query_scalar(sql).bind(hash.to_string()).fetch_optional(db).await?;
    role.as_deref().map(parse).transpose()
}

pub(crate) async fn list(db: &mut Connection) -> Result<Vec<TokenInfo>> {
    let rows =
        query_as("SELECT id, name, role, created_ms, revoked FROM tokens ORDER BY id").fetch_all(db).await?;
    let info = |(id, name, role, created, revoked): (i64, String, String, i64, i64)| {
        Ok(TokenInfo {
            id: TokenId(id),
            name,
            role: parse(&role)?,
            created: date(created),
            revoked: revoked != 0,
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
