//! Talks to the coordinator: leases shards for each device, and reports their trials.

mod downloads;
mod exit_policy;
mod ledger;
mod lookahead;
mod outbox;
mod slot;

use std::path::PathBuf;
use std::sync::Arc;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tunefleet_client::Client;
use tunefleet_shared::wire::{Finding, JobId};

use self::downloads::Downloads;
pub use self::exit_policy::ExitPolicy;
pub use self::ledger::{Activity, Ledger};
use self::slot::{Services, Slot};
use crate::task::Task;
use crate::worker_device::WorkerDevice;

type RunningSlots = JoinSet<anyhow::Result<()>>;
/// Starts a slot, whatever the type of its device is.
type StartSlot = Box<dyn FnOnce(Option<JobId>, CancellationToken, &mut RunningSlots) + Send>;

/// Drives any number of devices, each in a slot of its own.
pub struct Worker {
    services: Arc<Services>,
    slots: Vec<StartSlot>,
}

impl Worker {
    /// Downloads go into the folder `cache`, which may grow to `cache_bytes`. The worker takes no work that
    /// would outlast its exit policy, but it is up to the caller to stop it then.
    pub fn new(
        client: Client,
        cache: PathBuf,
        cache_bytes: u64,
        exit_policy: ExitPolicy,
    ) -> anyhow::Result<Self> {
        let downloads = Downloads::open(cache, cache_bytes)?;
        let services = Services { client, downloads, ledger: Arc::default(), exit_policy };
        Ok(Self { services: services.into(), slots: Vec::new() })
    }

    pub fn ledger(&self) -> Arc<Ledger> {
        self.services.ledger.clone()
    }

    /// Spares it the download of a problem whose files are on this machine.
    pub async fn add_local_task(&self, task: Arc<Task>) {
        self.services.downloads.add_local(task).await;
    }

    /// Announces the devices, waiting for the coordinator if need be.
    pub async fn add(&mut self, devices: Vec<impl WorkerDevice>) -> anyhow::Result<()> {
        for device in devices {
            self.add_examined(device, Vec::new()).await?;
        }
        Ok(())
    }

    /// Like [`Worker::add`], with what the coordinator should show about the device and its machine.
    pub async fn add_examined(
        &mut self,
        device: impl WorkerDevice,
        findings: Vec<Finding>,
    ) -> anyhow::Result<()> {
        let description = device.device().clone();
        let slot = Slot::announce(self.services.clone(), device, findings).await?;
        tracing::info!(device = %description.class, uuid = description.uuid, "offering a device");
        self.slots.push(Box::new(move |job, stop, running| drop(running.spawn(slot.run(job, stop)))));
        Ok(())
    }

    /// Works, on one job or on all, until `stop`. Then it delivers what it has measured and
    /// hands back the rest.
    pub async fn run(self, job: Option<JobId>, stop: CancellationToken) -> anyhow::Result<()> {
        let stop = stop.child_token();
        let mut running = RunningSlots::new();
        for start in self.slots {
            start(job, stop.clone(), &mut running);
        }
        let mut result = Ok(());
        while let Some(ended) = running.join_next().await {
            stop.cancel();
            result = result.and(ended.unwrap_or_else(|panic| Err(panic.into())));
        }
        result
    }
}
