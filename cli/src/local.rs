//! A coordinator and a worker inside this process, talking over loopback as they would in a fleet.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tunefleet_client::Client;
use tunefleet_coordinator::Coordinator;
use tunefleet_shared::wire::JobId;
use tunefleet_worker::Worker;

use crate::state::State;

pub(crate) struct Local {
    pub client: Client,
    coordinator: Arc<Coordinator>,
    server: JoinHandle<anyhow::Result<()>>,
    state: State,
}

impl Local {
    pub(crate) async fn start(state: State) -> anyhow::Result<Self> {
        // Whoever can submit can run code, and other users of this machine can reach the port.
        let token = format!("{:032x}", rand::random::<u128>());
        let listener = TcpListener::bind("127.0.0.1:0").await.context("cannot listen on loopback")?;
        let client = Client::new(&format!("http://{}", listener.local_addr()?), &token)?;
        let (database, store) = (state.database(), state.store());
        let settings =
            tunefleet_coordinator::Settings { database, store, token, lease: Duration::from_secs(60) };
        let coordinator = Coordinator::open(settings).await?;
        coordinator.forget_workers().await?;
        Ok(Self { client, server: tokio::spawn(coordinator.clone().serve(listener)), coordinator, state })
    }

    pub(crate) fn worker(&self) -> anyhow::Result<Worker> {
        let report_interval = Duration::from_millis(100);
        Worker::new(
            self.client.clone(),
            tunefleet_worker::Settings { cache: self.downloads(), cache_bytes: 0, report_interval },
        )
    }

    fn downloads(&self) -> PathBuf {
        self.state.folder.join("tune-downloads")
    }

    /// Keeps the trials, and removes the copies of the job's data: a later run uploads them again.
    pub(crate) async fn stop(self, job: JobId) -> anyhow::Result<()> {
        std::fs::remove_dir_all(self.downloads())?;
        self.coordinator.remove_data(job).await?;
        self.coordinator.stop();
        self.server.await?
    }
}
