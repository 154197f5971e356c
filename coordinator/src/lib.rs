//! Cuts studies into shards, leases them to workers, stores trials and picks winners.
//!
//! The database is the truth. Everything held in memory is a cache that can be rebuilt from it.

mod api;
mod blobs;
mod catalog;
mod db;
mod error;
mod policy;
mod schedule;
mod search;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tunefleet_shared::Digest;

use crate::blobs::Blobs;
use crate::catalog::Catalog;
use crate::db::Database;

pub struct Settings {
    /// The SQLite file, which no other process may use meanwhile.
    pub database: PathBuf,
    /// The folder of stored files.
    pub store: PathBuf,
    pub token: String,
    /// How long a silent worker keeps its shards.
    pub lease: Duration,
}

pub struct Coordinator {
    db: Database,
    blobs: Blobs,
    catalog: Catalog,
    token: Digest,
    lease: Duration,
    /// Wakes waiting lease requests.
    new_work: Notify,
    stopping: CancellationToken,
}

impl Coordinator {
    /// Opens the database and migrates it to this release's format.
    pub async fn open(settings: Settings) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            db: Database::open(&settings.database).await?,
            blobs: Blobs::open(&settings.store)?,
            catalog: Catalog::default(),
            token: Digest::of_bytes(settings.token.as_bytes()),
            lease: settings.lease,
            new_work: Notify::new(),
            stopping: CancellationToken::new(),
        }))
    }

    /// Answers requests until [`Coordinator::stop`], then closes the database.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> anyhow::Result<()> {
        use axum::serve::ListenerExt;
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let server = axum::serve(listener, api::router(self.clone()))
            .with_graceful_shutdown(self.stopping.clone().cancelled_owned());
        let (served, ()) = tokio::join!(server, self.keep_sweeping());
        self.db.close().await;
        Ok(served?)
    }

    pub fn stop(&self) {
        self.stopping.cancel();
    }
}
