//! Offers this machine's devices to a coordinator.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use tunefleet_worker::{ExitPolicy, Worker};

use crate::connection::Connection;
use crate::devices::backends_of;
use crate::embedded::Devices;
use crate::error::{OrBadInput, Result};
use crate::inputs::ReplayOptions;
use crate::{Tuner, state};

#[derive(Clone)]
pub struct WorkOptions {
    pub connection: Connection,
    /// Selectors of devices. With none, all are offered.
    pub devices: Vec<String>,
    /// Whether it also runs what executes on this machine's processor.
    pub allow_host_code: bool,
    /// Simulated devices, which take the place of the real ones.
    pub replay: ReplayOptions,
    /// The folder of downloads and compiled kernels. By default it is in the user's state folder.
    pub state: Option<PathBuf>,
    /// Whether a temporary folder takes the place of the state folder.
    pub uses_scratch: bool,
    pub download_cache_bytes: u64,
    pub compile_cache_bytes: u64,
    /// It exits after this long without work.
    pub idle_exit: Option<Duration>,
    /// It takes no work that would outlast this, and exits before it is over.
    pub time_limit: Option<Duration>,
}

/// A worker that has found its devices, and has not reached the coordinator yet.
pub struct ReadyWorker {
    tuner: Tuner,
    worker: Worker,
    devices: Devices,
    exit_policy: ExitPolicy,
    _scratch: Option<TempDir>,
}

impl Tuner {
    pub async fn prepare_worker(&self, options: &WorkOptions) -> Result<ReadyWorker> {
        let exit_policy = ExitPolicy::new(options.idle_exit, options.time_limit);
        let client = options.connection.client()?;
        let devices = self.devices_to_offer(options).await.or_bad_input()?;
        let scratch = options.uses_scratch.then(tempfile::tempdir).transpose()?;
        let named = scratch.as_ref().map(TempDir::path).or(options.state.as_deref());
        let folder = state::named_or_default(named, "work").or_bad_input()?;
        let pool = self.machine.pool();
        pool.cache_in(state::binaries(&folder), options.compile_cache_bytes, Some(client.clone()))
            .or_bad_input()?;
        let worker =
            Worker::new(client, folder.join("downloads"), options.download_cache_bytes, exit_policy.clone());
        Ok(ReadyWorker {
            tuner: self.clone(),
            worker: worker.or_bad_input()?,
            devices,
            exit_policy,
            _scratch: scratch,
        })
    }

    async fn devices_to_offer(&self, options: &WorkOptions) -> anyhow::Result<Devices> {
        let replays = options.replay.devices()?;
        if !replays.is_empty() {
            return Ok(Devices { replays, real: Vec::new() });
        }
        let (found, missing) = self.machine.discover_all().await;
        let found = found.select(&options.devices)?.allow_host_code(options.allow_host_code);
        let hint = if options.allow_host_code { "" } else { "; the processor needs --allow-host-code" };
        ensure!(
            found.devices().next().is_some(),
            "there is no device to offer: {}{hint}",
            missing.join("; ")
        );
        backends_of(&found).into_iter().try_for_each(|backend| self.machine.require_compiler(backend))?;
        Ok(Devices { replays, real: self.machine.open(found, false) })
    }
}

impl ReadyWorker {
    /// Works until `stop` is cancelled or its exit policy ends it.
    pub async fn run(self, stop: &CancellationToken) -> Result<()> {
        let Self { tuner, mut worker, devices, exit_policy, _scratch } = self;
        let stop = stop.child_token();
        let announce = async {
            worker.add(devices.replays).await?;
            worker.add(devices.real).await
        };
        tokio::select! {
            announced = stop.run_until_cancelled(announce) => announced.unwrap_or(Ok(()))?,
            _ = exit_policy.end() => return Err(anyhow!("the coordinator cannot be reached from this machine").into()),
        }
        let trigger = stop.clone();
        tokio::spawn(async move {
            let reason = exit_policy.end().await;
            tracing::info!(reason, "stopping");
            trigger.cancel();
        });
        let worked = worker.run(None, stop).await;
        let usage = tuner.machine.pool().usage();
        tracing::info!(compiled = usage.compiled, cached = usage.cached, "stopped");
        Ok(worked?)
    }
}
