//! The devices of this machine, of every back end.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZero;
use std::sync::Arc;

use tunefleet_cuda::driver;
use tunefleet_shared::device::{Attribute, Attributes, BackendKind, Device, DeviceClass, Reach, Toolchain};

use crate::compile::{self, CompilePool};
use crate::device::LocalDevice;
use crate::executor::Engine;

#[derive(Default)]
pub struct Machine(Vec<Found>);

#[derive(Clone)]
pub(crate) struct Found {
    pub device: Device,
    pub engine: Engine,
    /// Devices on one card take turns. Without a card, it is the processor.
    pub card: Option<String>,
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

impl Machine {
    /// Its visible CUDA devices. There is at least one.
    pub fn find() -> anyhow::Result<Self> {
        let describe = |gpu: &driver::Gpu| {
            let class = DeviceClass {
                name: gpu.name.clone(),
                backend: BackendKind::Cuda,
                attributes: gpu.attributes.clone(),
            };
            let toolchain = Toolchain::new([("driver", driver::version(gpu))]);
            let device = Device { uuid: gpu.uuid.clone(), class, toolchain, reach: Reach::Kernels };
            Found { device, engine: Engine::Cuda(gpu.uuid.clone()), card: Some(gpu.uuid.clone()) }
        };
        let gpus = driver::gpus()?;
        anyhow::ensure!(!gpus.is_empty(), "the NVIDIA driver offers no GPU");
        Ok(Self(gpus.iter().map(describe).collect()))
    }

    /// Adds the devices of a back end. Fails if it has none.
    pub async fn add(&mut self, backend: BackendKind) -> anyhow::Result<()> {
        match backend {
            BackendKind::Cuda => self.0.extend(tokio::task::spawn_blocking(Self::find).await??.0),
            BackendKind::Host => self.0.push(processor().await?),
            BackendKind::Replay => anyhow::bail!("a simulated device comes from --replay"),
            BackendKind::Opencl => {
                let all = compile::opencl_devices().await?;
                anyhow::ensure!(
                    !all.is_empty(),
                    "there is no OpenCL device (libOpenCL.so.1 and a driver are needed)"
                );
                self.0.extend(all.into_iter().map(|found| Found {
                    card: (!found.is_processor).then(|| found.card.unwrap_or(found.device.uuid.clone())),
                    engine: Engine::Opencl(found.address),
                    device: found.device,
                }));
            }
        }
        Ok(())
    }

    /// Without host code, devices that run their kernels on the processor go too.
    pub fn allow_host_code(mut self, allowed: bool) -> Self {
        self.0.retain(|found| allowed || found.card.is_some());
        self.0
            .iter_mut()
            .for_each(|found| found.device.reach = if allowed { Reach::HostCode } else { Reach::Kernels });
        self
    }

    /// Keeps those that a selector names: a position, the start of a UUID, or words of a name.
    pub fn select(self, selectors: &[String]) -> anyhow::Result<Self> {
        let names = |selector: &String, position: usize| match selector.parse::<usize>() {
            Ok(number) if number < self.0.len() => number == position,
            _ => {
                self.0[position].device.uuid.starts_with(selector)
                    || self.0[position].device.class.is_called(selector)
            }
        };
        if let Some(unused) =
            selectors.iter().find(|selector| !(0..self.0.len()).any(|at| names(selector, at)))
        {
            anyhow::bail!("no visible device is `{unused}`; `tunefleet devices --local` lists them");
        }
        let is_chosen =
            |&at: &usize| selectors.is_empty() || selectors.iter().any(|selector| names(selector, at));
        Ok(Self((0..self.0.len()).filter(is_chosen).map(|at| self.0[at].clone()).collect()))
    }

    /// Without a pool that has NVRTC, a CUDA device's toolchain names only the driver.
    pub fn describe(&self, pool: Option<&CompilePool>) -> Vec<Device> {
        let describe = |found: &Found| {
            let mut device = found.device.clone();
            let nvrtc =
                pool.filter(|_| device.class.backend == BackendKind::Cuda).and_then(|pool| pool.nvrtc().ok());
            device.toolchain.0.extend(nvrtc.into_iter().flat_map(|(_, toolchain)| toolchain.0.clone()));
            device
        };
        self.0.iter().map(describe).collect()
    }

    /// With `verbose`, what kernels print goes to standard error.
    pub fn open(&self, pool: &Arc<CompilePool>, verbose: bool) -> Vec<LocalDevice> {
        let mut turns = HashMap::new();
        let open = |(found, device): (&Found, Device)| {
            let turn =
                found.card.clone().map(|card| (card.clone(), Arc::clone(turns.entry(card).or_default())));
            LocalDevice::new(device, found.engine.clone(), turn, pool.clone(), verbose)
        };
        self.0.iter().zip(self.describe(Some(pool))).map(open).collect()
    }
}

async fn processor() -> anyhow::Result<Found> {
    let toolchain = compile::host_toolchain().await;
    anyhow::ensure!(!toolchain.0.is_empty(), "there is no C, C++ or Fortran compiler on PATH");
    let information = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name: &str| {
        let value =
            information.lines().find_map(|line| line.strip_prefix(name)?.trim_start().strip_prefix(':'))?;
        Some(value.split_whitespace().collect::<Vec<_>>().join(" "))
            .filter(|value| !value.is_empty() && value != "unknown")
    };
    let numbers =
        ["vendor_id", "cpu family", "model", "CPU implementer", "CPU part"].into_iter().filter_map(field);
    let name = field("model name")
        .unwrap_or_else(|| format!("{} {}", std::env::consts::ARCH, Vec::from_iter(numbers).join(" ")));
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get) as i64;
    let attributes = Attributes(BTreeMap::from([(Attribute::MultiprocessorCount, cores)]));
    let class = DeviceClass { name, backend: BackendKind::Host, attributes };
    let device = Device { uuid: format!("host-{}", host_name()), class, toolchain, reach: Reach::HostCode };
    Ok(Found { device, engine: Engine::Host, card: None })
}
