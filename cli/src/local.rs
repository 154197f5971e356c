//! A coordinator and a worker inside this process, talking over loopback as they would in a fleet.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::task::JoinHandle;
use tunefleet_client::Client;
use tunefleet_coordinator::{Coordinator, Location, Settings};
use tunefleet_shared::wire::JobId;
use tunefleet_worker::Worker;

use crate::state::{self, State};

pub(crate) struct Local {
    pub client: Client,
    coordinator: Arc<Coordinator>,
    server: JoinHandle<anyhow::Result<()>>,
    state: State,
}

impl Local {
    pub(crate) async fn start(state: State) -> anyhow::Result<Self> {
        // Whoever can submit can run code, and other users of this machine can reach the port.
        let token = tunefleet_coordinator::new_secret();
        let listener = TcpListener::bind("127.0.0.1:0").context("cannot listen on loopback")?;
        let client = Client::new(&format!("http://{}", listener.local_addr()?), &token, None)?;
        let coordinator = Coordinator::open(Settings {
            database: Location::Path(state::database(&state.folder)),
            store: Location::Path(state::store(&state.folder)),
            tls: None,
            lease: Duration::from_secs(60),
            allow_replay: true,
            public_wisdom: false,
            webhook: None,
            private_token: Some(token),
        })
        .await?;
        Ok(Self { client, server: tokio::spawn(coordinator.clone().serve(listener)), coordinator, state })
    }

    /// It takes the place of the last run's.
    pub(crate) async fn worker(&self) -> anyhow::Result<Worker> {
        self.coordinator.forget_workers().await?;
        Worker::new(self.client.clone(), self.downloads(), 0)
    }

    fn downloads(&self) -> PathBuf {
        self.state.folder.join("tune-downloads")
    }

    /// Keeps the trials, and removes the copies of the job's data: a later run uploads them again.
    pub(crate) async fn remove_data(&self, job: JobId) -> anyhow::Result<()> {
        std::fs::remove_dir_all(self.downloads())?;
        self.coordinator.remove_data(job).await
    }

    pub(crate) async fn stop(self) -> anyhow::Result<()> {
        self.coordinator.stop();
        self.server.await?
    }
}
