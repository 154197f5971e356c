//! Finds and opens this machine's devices, of every back end.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;

use anyhow::Context;
use tempfile::TempDir;
use tunefleet_shared::device::{BackendKind, Device};
use tunefleet_shared::problem::Input;
use tunefleet_shared::wire::Finding;

use super::{DeviceList, LocalDevice};
use crate::backends::{FoundDevice, registry};
use crate::build::CompilePool;
use crate::process::{ChildProgram, Executors};

/// What all devices of this machine share: its cores, and the means to start child processes.
#[derive(Clone)]
pub struct Machine {
    pool: Arc<CompilePool>,
    executors: Arc<Executors>,
}

impl Machine {
    /// It starts nothing yet. Without `max_compilers`, there is one for each core.
    pub fn new(program: ChildProgram, max_compilers: Option<NonZero<usize>>) -> Self {
        Self {
            pool: CompilePool::new(program.clone(), max_compilers).into(),
            executors: Executors::new(program).into(),
        }
    }

    pub fn pool(&self) -> &Arc<CompilePool> {
        &self.pool
    }

    /// Starts a back end's compilers, its driver and an executor in the background, ahead of the first problem.
    pub fn expect(&self, kind: BackendKind) {
        self.pool.warm_up(kind);
        let machine = self.clone();
        // This process starts the driver first: it would have to wait for a context that the executor is making.
        self.executors.start_standby(kind, async move { machine.discover(kind).await.map(drop) });
        let machine = self.clone();
        std::thread::spawn(move || machine.require_compiler(kind));
    }

    /// The devices of one back end. It fails if there is none.
    pub async fn discover(&self, kind: BackendKind) -> anyhow::Result<DeviceList> {
        self.pool.compilers.discover(kind).await.map(DeviceList)
    }

    /// The devices of every back end, in the order that positions count, and why each other back end has none.
    pub async fn discover_all(&self) -> (DeviceList, Vec<Finding>) {
        let mut all = DeviceList::default();
        let mut missing = Vec::new();
        for (kind, backend) in registry::ALL {
            match self.discover(kind).await {
                Ok(found) => all.append(found),
                Err(error) => {
                    missing.push(Finding::warning(kind, format!("{error:#}"), backend.installation_advice()))
                }
            }
        }
        (all, missing)
    }

    /// Fails if the back end needs a compiler that is not installed.
    pub fn require_compiler(&self, kind: BackendKind) -> anyhow::Result<()> {
        registry::get(kind)?.compiler_versions().map(drop)
    }

    /// What users must know before they rely on a back end's devices.
    pub fn caveat(&self, kind: BackendKind) -> Option<String> {
        registry::get(kind).ok()?.caveat()
    }

    /// A device with the versions of its compiler in its toolchain, if that is installed.
    pub fn with_compiler(&self, device: &Device) -> Device {
        let versions = registry::get(device.class.backend).and_then(|backend| backend.compiler_versions());
        let mut device = device.clone();
        device.toolchain.0.extend(versions.unwrap_or_default().0);
        device
    }

    /// With `verbose`, what kernels print goes to standard error. No process starts until a device is used.
    pub fn open(&self, list: DeviceList, verbose: bool) -> Vec<LocalDevice> {
        let mut cards = HashMap::new();
        let open = |found: FoundDevice| {
            let card = found.card.clone().map(|uuid| Arc::clone(cards.entry(uuid).or_default()));
            let found = FoundDevice { device: self.with_compiler(&found.device), ..found };
            LocalDevice::new(found, card, self.pool.clone(), self.executors.clone(), verbose)
        };
        list.0.into_iter().map(open).collect()
    }

    /// Runs the references that belong to another back end than their problem, such as C code for a GPU's
    /// kernel, so that workers need not. Their outputs last as long as the returned folder.
    pub async fn compute_foreign_references(&self, inputs: &mut [Input]) -> anyhow::Result<Option<TempDir>> {
        let mut folder = None;
        let mut devices = HashMap::new();
        for input in inputs {
            let first_launch =
                input.problem.reference.as_ref().and_then(|reference| reference.launches.first());
            let kind = first_launch.map(|launch| launch.language.backend());
            let Some(kind) = kind.filter(|&kind| kind != input.problem.language().backend()) else {
                continue;
            };
            if !devices.contains_key(&kind) {
                let found = self.discover(kind).await.context("cannot run the reference")?;
                devices.extend(self.open(found, false).into_iter().take(1).map(|device| (kind, device)));
            }
            let folder = match &folder {
                Some(folder) => folder,
                None => folder.insert(tunefleet_shared::files::scratch_folder()?),
            };
            let computed = devices[&kind].run_reference(input, folder.path(), None).await;
            computed.with_context(|| input.path.display().to_string())?;
        }
        Ok(folder)
    }
}
