//! Offers this machine's devices to a coordinator.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use tunefleet_shared::files;
use tunefleet_shared::wire::{Finding, Severity};
use tunefleet_worker::{
    ChildProgram, ExitPolicy, LocalDevice, Machine, PassedVariables, ReplayDevice, Worker,
};

use crate::connection::Connection;
use crate::devices::backends_of;
use crate::embedded::Devices;
use crate::error::{OrBadInput, Result};
use crate::inputs::ReplayOptions;
use crate::{Tuner, doctor, state};

#[derive(Clone)]
pub struct WorkOptions {
    pub connection: Connection,
    /// Selectors of devices. With none, all are offered.
    pub devices: Vec<String>,
    /// Whether it also runs what executes on this machine's processor.
    pub allow_host_code: bool,
    /// The environment variables that compilers and kernels get besides those that all need.
    pub passed_variables: PassedVariables,
    /// How many compilers may run at once. By default there is one for each core.
    pub max_compilers: Option<NonZero<usize>>,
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
    replays: Vec<ReplayDevice>,
    /// Each with what is amiss with it and with this machine.
    real: Vec<(LocalDevice, Vec<Finding>)>,
    exit_policy: ExitPolicy,
    _scratch: Option<TempDir>,
}

impl Tuner {
    pub async fn prepare_worker(&self, options: &WorkOptions) -> Result<ReadyWorker> {
        let program =
            ChildProgram { variables: options.passed_variables.clone(), ..self.child_program.clone() };
        let machine = Machine::new(program, options.max_compilers);
        Self { machine, ..self.clone() }.prepare_own_machine(options).await
    }

    async fn prepare_own_machine(&self, options: &WorkOptions) -> Result<ReadyWorker> {
        let exit_policy = ExitPolicy::new(options.idle_exit, options.time_limit);
        let client = options.connection.client()?;
        let devices = self.devices_to_offer(options).await.or_bad_input()?;
        let scratch = options.uses_scratch.then(files::scratch_folder).transpose()?;
        let named = scratch.as_ref().map(TempDir::path).or(options.state.as_deref());
        let folder = state::named_or_default(named, "work").or_bad_input()?;
        let pool = self.machine.pool();
        pool.cache_in(state::binaries(&folder), options.compile_cache_bytes, Some(client.clone()))
            .or_bad_input()?;
        let mut of_machine = doctor::examine_folders(&folder, false);
        of_machine.extend(doctor::examine_proxy(&options.connection));
        of_machine.retain(|finding| finding.severity != Severity::Ok);
        of_machine.iter().for_each(|finding| tracing::warn!("{finding}"));
        let mut real = Vec::new();
        for (device, mut findings) in doctor::examine_devices(devices.real).await {
            findings.iter().for_each(|finding| tracing::warn!("{finding}"));
            findings.extend(of_machine.iter().cloned());
            real.push((device, findings));
        }
        let worker =
            Worker::new(client, folder.join("downloads"), options.download_cache_bytes, exit_policy.clone());
        Ok(ReadyWorker {
            tuner: self.clone(),
            worker: worker.or_bad_input()?,
            replays: devices.replays,
            real,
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
            Vec::from_iter(missing.into_iter().map(|finding| finding.message)).join("; ")
        );
        backends_of(&found).into_iter().try_for_each(|backend| self.machine.require_compiler(backend))?;
        Ok(Devices { replays, real: self.machine.open(found, false) })
    }
}

impl ReadyWorker {
    /// Works until `stop` is cancelled or its exit policy ends it.
    pub async fn run(self, stop: &CancellationToken) -> Result<()> {
        let Self { tuner, mut worker, replays, real, exit_policy, _scratch } = self;
        let stop = stop.child_token();
        let announce = async {
            worker.add(replays).await?;
            for (device, findings) in real {
                worker.add_examined(device, findings).await?;
            }
            anyhow::Ok(())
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
