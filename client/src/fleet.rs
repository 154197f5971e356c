//! The routes for devices, pools and tokens.

use tunefleet_shared::wire::{
    CreatedToken, FleetDevice, NewToken, OwnToken, PoolStatus, TokenId, TokenInfo, TokenLimits,
};

use crate::{Client, ClientError, TIMEOUT, segment};

impl Client {
    pub async fn devices(&self) -> Result<Vec<FleetDevice>, ClientError> {
        self.get("/devices").await
    }

    pub async fn pools(&self) -> Result<Vec<PoolStatus>, ClientError> {
        self.get("/pools").await
    }

    /// The device finishes the shards that it holds, and gets no more.
    pub async fn drain(&self, uuid: &str) -> Result<(), ClientError> {
        self.post(&format!("/devices/{}/drain", segment(uuid)), &(), TIMEOUT).await
    }

    /// Gives a quarantined or drained device work again.
    pub async fn release(&self, uuid: &str) -> Result<(), ClientError> {
        self.delete(&format!("/quarantine/{}", segment(uuid))).await
    }

    pub async fn own_token(&self) -> Result<OwnToken, ClientError> {
        self.get("/token").await
    }

    pub async fn tokens(&self) -> Result<Vec<TokenInfo>, ClientError> {
        self.get("/tokens").await
    }

    pub async fn create_token(&self, new: &NewToken) -> Result<CreatedToken, ClientError> {
        if new.limits != TokenLimits::default() {
            self.require_channels().await?;
        }
        self.post("/tokens", new, TIMEOUT).await
    }

    pub async fn revoke_token(&self, id: TokenId) -> Result<(), ClientError> {
        self.delete(&format!("/tokens/{id}")).await
    }
}
