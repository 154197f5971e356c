//! Asks a coordinator for shards, and compiles, verifies and times their configurations.

mod backend;
mod child;
mod cuda;
mod downloads;
mod replay;
mod slot;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tunefleet_client::Client;
use tunefleet_shared::wire::JobId;

use crate::backend::Backend;
pub use crate::backend::{Setback, Task};
pub use crate::child::{CHILD_COMMAND, run_child};
pub use crate::cuda::{CompilePool, CudaDevice, Gpus, Inspection};
use crate::downloads::Downloads;
pub use crate::replay::ReplayDevice;
use crate::slot::Slot;

pub struct Settings {
    /// The folder for downloads, and how large it may grow.
    pub cache: PathBuf,
    pub cache_bytes: u64,
    /// How long a trial may wait before it is sent.
    pub report_interval: Duration,
}

/// Drives any number of devices, each in a slot of its own.
pub struct Worker {
    shared: Arc<Shared>,
    slots: Vec<Start>,
}

type Slots = JoinSet<anyhow::Result<()>>;
type Start = Box<dyn FnOnce(Option<JobId>, CancellationToken, &mut Slots) + Send>;

/// What all of a worker's slots use.
struct Shared {
    client: Client,
    downloads: Downloads,
    report_interval: Duration,
}

impl Worker {
    pub fn new(client: Client, settings: Settings) -> anyhow::Result<Self> {
        let downloads = Downloads::open(settings.cache, settings.cache_bytes)?;
        let shared = Shared { client, downloads, report_interval: settings.report_interval };
        Ok(Self { shared: Arc::new(shared), slots: Vec::new() })
    }

    /// Announces the device to the coordinator.
    pub async fn add(&mut self, backend: impl Backend) -> anyhow::Result<()> {
        let slot = Slot::announce(self.shared.clone(), backend).await?;
        self.slots.push(Box::new(move |job, stop, slots| drop(slots.spawn(slot.run(job, stop)))));
        Ok(())
    }

    /// Works, on one job or on all, until `stop`. Then it delivers what it has measured and
    /// hands back the rest.
    pub async fn run(self, job: Option<JobId>, stop: CancellationToken) -> anyhow::Result<()> {
        let (stop, mut slots) = (stop.child_token(), Slots::new());
        self.slots.into_iter().for_each(|start| start(job, stop.clone(), &mut slots));
        let mut result = Ok(());
        while let Some(ended) = slots.join_next().await {
            stop.cancel();
            result = result.and(ended.unwrap_or_else(|panic| Err(panic.into())));
        }
        result
    }
}
