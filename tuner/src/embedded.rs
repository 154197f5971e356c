//! A coordinator inside this process, which clients and workers reach over loopback as they would in a fleet.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tunefleet_client::Client;
use tunefleet_coordinator::{Coordinator, Location, Pool, Settings, Tls};
use tunefleet_shared::Digest;
use tunefleet_shared::device::Device;
use tunefleet_shared::wire::{JobId, JobSettings, JobStatus, Submission};
use tunefleet_shared::wisdom::Folder;
use tunefleet_worker::{ExitPolicy, Ledger, LocalDevice, ReplayDevice, Task, Worker, WorkerDevice};

use crate::event::Events;
use crate::job::{Follower, JobItem, Polling, WisdomWriter, upload};
use crate::state::{self, State};

/// How much of what the workers of pools compile is kept for other workers.
const SHARED_CACHE_BYTES: u64 = 2 << 30;

/// How soon a failure of the state folder ends a run.
const STORAGE_LOOK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Devices {
    pub replays: Vec<ReplayDevice>,
    pub real: Vec<LocalDevice>,
}

impl Devices {
    pub(crate) fn all(&self) -> impl Iterator<Item = &Device> {
        self.replays.iter().map(ReplayDevice::device).chain(self.real.iter().map(LocalDevice::device))
    }

    /// After a change to the driver or to a header, an interrupted run's studies are no longer this run's.
    async fn scope(&self, tasks: &[Arc<Task>]) -> Digest {
        let toolchains: BTreeSet<_> = self.all().map(|device| device.toolchain.to_string()).collect();
        let mut environments = BTreeSet::new();
        for (task, device) in tasks.iter().flat_map(|task| self.real.iter().map(move |device| (task, device)))
        {
            // A device that cannot run the task has nothing to say, and any other failure shows again later.
            environments.extend(device.environment(task).await.ok().flatten());
        }
        if environments.is_empty() {
            Digest::of(&toolchains)
        } else {
            Digest::of(&(toolchains, environments))
        }
    }
}

/// A job for this machine's devices.
pub(crate) struct LocalJob<'a> {
    pub devices: Devices,
    pub items: &'a [JobItem],
    pub settings: JobSettings,
    pub wisdom: Option<WisdomWriter<'a>>,
}

/// A job that has finished, was interrupted, or has lost its worker.
pub(crate) struct Ended {
    pub status: JobStatus,
    pub worked: anyhow::Result<()>,
    pub ledger: Arc<Ledger>,
}

pub(crate) struct Embedded {
    pub client: Client,
    pub coordinator: Arc<Coordinator>,
    address: SocketAddr,
    server: JoinHandle<anyhow::Result<()>>,
    pub state: State,
}

impl Embedded {
    /// Listens on this port of loopback, or on any free one for 0. The records in `wisdom` compete with the winners.
    pub(crate) async fn start(port: u16, state: State, wisdom: Option<Folder>) -> anyhow::Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", port))
            .with_context(|| format!("cannot listen on port {port}"))?;
        Self::start_on(listener, None, state, wisdom, BTreeMap::new()).await
    }

    /// The listener must take connections from loopback, and a certificate must name 127.0.0.1.
    pub(crate) async fn start_on(
        listener: TcpListener,
        tls: Option<Tls>,
        state: State,
        wisdom: Option<Folder>,
        pools: BTreeMap<String, Pool>,
    ) -> anyhow::Result<Self> {
        // The port needs a token even on loopback: other users of this machine can reach it, and whoever can submit
        // can run code.
        let token = tunefleet_coordinator::new_secret();
        let address = SocketAddr::from(([127, 0, 0, 1], listener.local_addr()?.port()));
        let client = match &tls {
            Some(tls) => {
                Client::pinned(&format!("https://{address}"), &token, &std::fs::read(&tls.certificate)?)?
            }
            None => Client::new(&format!("http://{address}"), &token, None)?,
        };
        let database = Location::Path(state::database(&state.folder));
        let store = Location::Path(state::store(&state.folder));
        let cache_bytes = if pools.is_empty() { 0 } else { SHARED_CACHE_BYTES };
        let settings = Settings {
            cache_bytes,
            tls,
            private_wisdom: wisdom,
            ..Settings::private(database, store, token)
        };
        let opened = Coordinator::open_with_pools(settings, pools).await;
        let coordinator = opened.map_err(|error| state::damaged(&state.folder, format_args!("{error:#}")))?;
        let server = tokio::spawn(coordinator.clone().serve(listener));
        Ok(Self { client, coordinator, address, server, state })
    }

    /// A link that signs a browser in to the dashboard, with the right to look.
    pub(crate) fn dashboard_url(&self) -> String {
        format!(
            "http://{}/ui/sign-in#token={}",
            self.address,
            self.coordinator.new_viewer().unwrap_or_default()
        )
    }

    /// Submits a job, unless the same one was interrupted. Then that one goes on.
    pub(crate) async fn submit_or_resume(
        &self,
        submission: &Submission,
        events: &Events,
    ) -> anyhow::Result<JobId> {
        let submitted = self.client.submit(submission).await?;
        if submitted.resumed {
            events.note("resuming the run that was interrupted");
        }
        Ok(submitted.job)
    }

    /// Runs a job with a worker inside this process, until it ends or `stop` is cancelled.
    pub(crate) async fn run(
        &self,
        job: LocalJob<'_>,
        stop: &CancellationToken,
        events: &Events,
    ) -> anyhow::Result<Ended> {
        self.unless_storage_fails(self.run_job(job, stop, events)).await
    }

    /// Ends the work as soon as the state folder fails. Workers would otherwise wait for it to recover, for ever.
    pub(crate) async fn unless_storage_fails<T>(
        &self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let failure = async {
            while self.coordinator.storage_failure().is_none() {
                tokio::time::sleep(STORAGE_LOOK_INTERVAL).await;
            }
        };
        let error = tokio::select! {
            result = work => match result {
                Ok(value) => return Ok(value),
                Err(error) => error,
            },
            () = failure => anyhow!("the state folder has failed"),
        };
        Err(self
            .coordinator
            .storage_failure()
            .map_or(error, |cause| state::damaged(&self.state.folder, cause)))
    }

    async fn run_job(
        &self,
        job: LocalJob<'_>,
        stop: &CancellationToken,
        events: &Events,
    ) -> anyhow::Result<Ended> {
        let LocalJob { devices, items, settings, wisdom } = job;
        let tasks: Vec<Arc<Task>> = items.iter().map(|item| Arc::new(item.input.clone().into())).collect();
        let scope = devices.scope(&tasks).await;
        self.coordinator.forget_workers().await?;
        let entries =
            upload(&self.client, &Vec::from_iter(items.iter().map(JobItem::without_data_files))).await?;
        let worker = self.worker_for(tasks, devices).await?;
        let ledger = worker.ledger();
        let submission = Submission { entries, settings, scope: Some(scope), ..Submission::default() };
        let job = self.submit_or_resume(&submission, events).await?;

        // The end of the worker, which is an error unless it was told to stop, also ends the following.
        let stop = stop.child_token();
        let _stops_worker = stop.clone().drop_guard();
        let working = tokio::spawn({
            let stop = stop.clone();
            async move {
                let _stops_following = stop.clone().drop_guard();
                worker.run(Some(job), stop.clone()).await?;
                if stop.is_cancelled() { Ok(()) } else { Err(anyhow!("the worker has stopped")) }
            }
        });
        let mut follower =
            Follower { client: &self.client, job, polling: Polling::InProcess, wisdom, events };
        let followed = follower.until_end(&stop, async |_| Ok(None)).await;
        stop.cancel();
        let worked = working.await?.and(followed.map(drop));
        Ok(Ended { status: follower.look().await?, worked, ledger })
    }

    async fn worker_for(&self, tasks: Vec<Arc<Task>>, devices: Devices) -> anyhow::Result<Worker> {
        let mut worker = Worker::new(self.client.clone(), self.downloads(), 0, ExitPolicy::default())?;
        for task in tasks {
            worker.add_local_task(task).await;
        }
        worker.add(devices.replays).await?;
        worker.add(devices.real).await?;
        Ok(worker)
    }

    fn downloads(&self) -> PathBuf {
        self.state.folder.join("tune-downloads")
    }

    /// Keeps the trials, and removes any copies of the job's data: a later run has the files again.
    pub(crate) async fn remove_data(&self, job: JobId) -> anyhow::Result<()> {
        std::fs::remove_dir_all(self.downloads())?;
        self.coordinator.remove_data(job).await
    }

    pub(crate) async fn stop(self) -> anyhow::Result<()> {
        self.coordinator.stop();
        self.server.await?
    }
}
