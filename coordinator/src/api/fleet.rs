//! Devices, pools and tokens.

use axum::extract::{Path, State};
use axum::{Extension, Json};
use tunefleet_shared::wire::{CreatedToken, FleetDevice, NewToken, OwnToken, PoolStatus, TokenId, TokenInfo};

use super::{App, By};
use crate::db;
use crate::error::Result;

/// The devices that are connected
#[utoipa::path(get, path = "/devices", responses((status = OK, body = Vec<FleetDevice>)))]
pub(super) async fn devices(State(coordinator): App) -> Result<Json<Vec<FleetDevice>>> {
    db::slots::fleet(&mut *coordinator.db.connection().await?).await.map(Json)
}

/// The pools, with their requests
#[utoipa::path(get, path = "/pools", responses((status = OK, body = Vec<PoolStatus>)))]
pub(super) async fn pools(State(coordinator): App) -> Result<Json<Vec<PoolStatus>>> {
    db::pools::all(&mut *coordinator.db.connection().await?).await.map(Json)
}

/// Gives a quarantined or drained device work again
#[utoipa::path(delete, path = "/quarantine/{uuid}", params(("uuid" = String, Path)), responses((status = OK)))]
pub(super) async fn release(
    State(coordinator): App,
    Extension(caller): By,
    Path(uuid): Path<String>,
) -> Result<()> {
    coordinator.readmit(&caller, &uuid).await
}

/// Lets a device finish its shards, and gives it no more
#[utoipa::path(post, path = "/devices/{uuid}/drain", params(("uuid" = String, Path)), responses((status = OK)))]
pub(super) async fn drain(
    State(coordinator): App,
    Extension(caller): By,
    Path(uuid): Path<String>,
) -> Result<Json<()>> {
    coordinator.drain(&caller, &uuid).await.map(Json)
}

/// All tokens, without their secrets
#[utoipa::path(get, path = "/tokens", responses((status = OK, body = Vec<TokenInfo>)))]
pub(super) async fn tokens(State(coordinator): App, Extension(caller): By) -> Result<Json<Vec<TokenInfo>>> {
    caller.may_manage_tokens()?;
    db::tokens::list(&mut *coordinator.db.connection().await?, None).await.map(Json)
}

/// The name and rights of the token that asks
#[utoipa::path(get, path = "/token", responses((status = OK, body = OwnToken)))]
pub(super) async fn own_token(Extension(caller): By) -> Json<OwnToken> {
    Json(OwnToken { name: caller.name, role: caller.role, limits: caller.limits })
}

/// Creates a token
#[utoipa::path(post, path = "/tokens", request_body = NewToken, responses((status = OK, body = CreatedToken)))]
pub(super) async fn create_token(
    State(coordinator): App,
    Extension(caller): By,
    Json(new): Json<NewToken>,
) -> Result<Json<CreatedToken>> {
    coordinator.create_token(&caller, new).await.map(Json)
}

/// Revokes a token
#[utoipa::path(delete, path = "/tokens/{token}", params(("token" = TokenId, Path)), responses((status = OK)))]
pub(super) async fn revoke_token(
    State(coordinator): App,
    Extension(caller): By,
    Path(token): Path<TokenId>,
) -> Result<()> {
    coordinator.revoke_token(&caller, token).await
}
