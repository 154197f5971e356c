//! Cuts studies into shards, leases them to workers, stores trials and picks winners.
//!
//! The database is the truth. Everything held in memory is a cache that can be rebuilt from it.

mod access;
mod api;
mod binaries;
mod bucket;
mod catalog;
mod dashboard;
mod db;
mod error;
mod metrics;
mod model;
mod policy;
mod pools;
mod release;
mod schedule;
mod selectors;
mod settings;
mod store;

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tunefleet_shared::wisdom::Folder;

use crate::access::Access;
pub use crate::access::new_secret;
use crate::binaries::Binaries;
pub use crate::bucket::Bucket;
use crate::catalog::Catalog;
use crate::db::Database;
use crate::error::StorageFailure;
use crate::metrics::Metrics;
pub use crate::pools::{Kubernetes, OWN_COMMAND, Pool, Slurm};
use crate::release::Webhook;
pub use crate::settings::{Location, Settings, Tls};
use crate::store::Store;

/// How long requests under way may take after a stop.
const DRAIN: Duration = Duration::from_secs(10);

pub struct Coordinator {
    db: Database,
    store: Store,
    catalog: Catalog,
    binaries: Binaries,
    access: Access,
    metrics: Metrics,
    tls: Option<RustlsConfig>,
    lease: Duration,
    allows_replay: bool,
    publishes: bool,
    private_wisdom: Option<Folder>,
    public_wisdom: bool,
    webhook: Option<Webhook>,
    pools: BTreeMap<String, Pool>,
    first_storage_failure: OnceLock<StorageFailure>,
    /// Wakes waiting lease requests.
    new_work: Notify,
    /// Has the background task update the jobs' states now, and not at its next regular time.
    sweep_now: Notify,
    stopping: CancellationToken,
}

impl Coordinator {
    /// Opens the database and the store, and migrates the database to this release's format.
    pub async fn open(settings: Settings) -> anyhow::Result<Arc<Self>> {
        Self::open_with_pools(settings, BTreeMap::new()).await
    }

    /// With pools from [`Pool::complete`], by name.
    pub async fn open_with_pools(
        settings: Settings,
        pools: BTreeMap<String, Pool>,
    ) -> anyhow::Result<Arc<Self>> {
        let mut tls = None;
        if let Some(Tls { certificate, key }) = &settings.tls {
            let loaded = RustlsConfig::from_pem_file(certificate, key).await;
            tls =
                Some(loaded.with_context(|| {
                    format!("cannot use {} with {}", certificate.display(), key.display())
                })?);
        }
        let db = Database::open(&settings.database).await?;
        let coordinator = Self {
            db,
            store: Store::open(&settings.store).await.context("cannot open the store")?,
            catalog: Catalog::default(),
            binaries: Binaries::new(settings.cache_bytes),
            access: Access::new(settings.private_token.as_deref()),
            metrics: Metrics::new(),
            tls,
            lease: settings.lease,
            allows_replay: settings.allow_replay,
            publishes: settings.private_token.is_none(),
            private_wisdom: settings.private_wisdom,
            public_wisdom: settings.public_wisdom,
            webhook: settings.webhook.map(Webhook::new).transpose()?,
            pools,
            first_storage_failure: OnceLock::new(),
            new_work: Notify::new(),
            sweep_now: Notify::new(),
            stopping: CancellationToken::new(),
        };
        // Only with SQLite is it certain that no other coordinator is writing.
        if matches!(settings.database, Location::Path(_)) {
            coordinator.store.remove_unfinished(Duration::ZERO, false);
        }
        coordinator.register_pools().await?;
        coordinator.count_old_jobs().await?;
        if coordinator.publishes {
            coordinator
                .adopt_store()
                .await
                .context("cannot compare the store's releases with the database's")?;
        }
        Ok(Arc::new(coordinator))
    }

    /// Answers requests until [`Coordinator::stop`], then closes the database.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> anyhow::Result<()> {
        listener.set_nonblocking(true)?;
        let handle = axum_server::Handle::new();
        let app = dashboard::router(self.clone()).merge(api::router(self.clone())).into_make_service();
        let server = axum_server::from_tcp(listener)?.handle(handle.clone());
        let serve = async {
            let _stop = self.stopping.clone().drop_guard();
            match self.tls.clone() {
                Some(tls) => {
                    server.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor)).serve(app).await
                }
                None => server.acceptor(NoDelayAcceptor).serve(app).await,
            }
        };
        let drain = async {
            self.stopping.cancelled().await;
            handle.graceful_shutdown(Some(DRAIN));
        };
        let (served, (), ()) = tokio::join!(serve, drain, self.keep_sweeping());
        self.db.close().await;
        Ok(served?)
    }

    /// How the database or the store first failed, if either has. A service waits for them to recover, but a
    /// process with a coordinator of its own gives up.
    pub fn storage_failure(&self) -> Option<&str> {
        self.first_storage_failure.get().map(|failure| failure.0.as_str())
    }

    fn note_storage_failure(&self, failure: Option<StorageFailure>) {
        if let Some(failure) = failure {
            self.first_storage_failure.get_or_init(|| failure);
        }
    }

    pub fn stop(&self) {
        self.stopping.cancel();
    }
}
