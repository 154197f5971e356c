//! The CUDA back end: a pool of compiler processes, and an executor process for each GPU.

mod compile_pool;
mod executor;
mod supervisor;

use std::sync::Arc;

use tokio::sync::Mutex;
use tunefleet_cuda::{Binary, Target, driver};
use tunefleet_shared::device::{BackendKind, Device, DeviceClass, Toolchain};
use tunefleet_shared::problem::Geometry;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Failure, FailureKind, Outcome, Protocol, Stage};

pub use self::compile_pool::CompilePool;
pub(crate) use self::compile_pool::serve as serve_compiler;
pub(crate) use self::executor::serve as serve_executor;
use self::executor::{Candidate, Step};
use self::supervisor::Supervisor;
use crate::backend::{Backend, Setback, Task};

/// The visible GPUs of this machine. There is at least one.
pub struct Gpus(Vec<driver::Gpu>);

impl Gpus {
    pub fn find() -> anyhow::Result<Self> {
        let gpus = driver::gpus()?;
        anyhow::ensure!(!gpus.is_empty(), "the NVIDIA driver offers no GPU");
        Ok(Self(gpus))
    }

    /// Keeps those that a selector names: a position, the start of a UUID, or words of a name.
    pub fn select(self, selectors: &[String]) -> anyhow::Result<Self> {
        let devices = self.describe(None);
        let names = |selector: &String, position: usize| match selector.parse::<usize>() {
            Ok(number) if number < devices.len() => number == position,
            _ => devices[position].uuid.starts_with(selector) || devices[position].class.is_called(selector),
        };
        if let Some(unused) =
            selectors.iter().find(|selector| !(0..devices.len()).any(|at| names(selector, at)))
        {
            anyhow::bail!("no visible GPU is `{unused}`; `tunefleet devices --local` lists them");
        }
        let chosen = |(position, _): &(usize, _)| {
            selectors.is_empty() || selectors.iter().any(|selector| names(selector, *position))
        };
        Ok(Self(self.0.into_iter().enumerate().filter(chosen).map(|(_, gpu)| gpu).collect()))
    }

    /// Without a pool, the toolchain names only the driver.
    pub fn describe(&self, pool: Option<&CompilePool>) -> Vec<Device> {
        let describe = |gpu: &driver::Gpu| {
            let mut toolchain = Toolchain::new([("driver", driver::version(gpu))]);
            toolchain.0.extend(pool.into_iter().flat_map(|pool| pool.toolchain().0.clone()));
            let (name, attributes) = (gpu.name.clone(), gpu.attributes.clone());
            Device {
                uuid: gpu.uuid.clone(),
                class: DeviceClass { name, backend: BackendKind::Cuda, attributes },
                toolchain,
            }
        };
        self.0.iter().map(describe).collect()
    }

    /// With `verbose`, what kernels print goes to standard error.
    pub fn open(&self, pool: &Arc<CompilePool>, verbose: bool) -> Vec<CudaDevice> {
        let open = |device: Device| {
            let supervisor = Mutex::new(Supervisor::new(device.clone(), pool.clone(), verbose));
            CudaDevice { device, pool: pool.clone(), supervisor }
        };
        self.describe(Some(pool)).into_iter().map(open).collect()
    }
}

pub struct CudaDevice {
    device: Device,
    pool: Arc<CompilePool>,
    supervisor: Mutex<Supervisor>,
}

/// All there is to know about one configuration.
pub struct Inspection {
    /// For each launch, if it was built.
    pub launches: Vec<(Arc<Binary>, Geometry)>,
    pub outcome: Outcome,
}

impl CudaDevice {
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Builds, checks and times one configuration as the finals would.
    pub async fn inspect(
        &self,
        task: &Task,
        config: &Config,
        protocol: Protocol,
    ) -> anyhow::Result<Inspection> {
        match self.build(task, config, Stage::Finals).await {
            Err(Setback::Machine(error)) => Err(error),
            Err(Setback::Config(failure)) => {
                Ok(Inspection { launches: Vec::new(), outcome: Outcome::Failed(failure) })
            }
            Ok(candidate) => {
                let launches = candidate.0.iter().map(|step| (step.binary.clone(), step.geometry)).collect();
                let mut outcomes = self.measure(task, vec![candidate], protocol, Stage::Finals).await?;
                Ok(Inspection { launches, outcome: outcomes.remove(0) })
            }
        }
    }
}

impl Backend for CudaDevice {
    type Built = Candidate;

    fn device(&self) -> &Device {
        &self.device
    }

    fn build_width(&self) -> usize {
        self.pool.width()
    }

    async fn build(&self, task: &Task, config: &Config, stage: Stage) -> Result<Candidate, Setback> {
        let attributes = &self.device.class.attributes;
        if task.problem.launches.is_empty() {
            return Err(Setback::Machine(anyhow::anyhow!("the problem is a recording, and has no kernel")));
        }
        let target = if stage == Stage::Finals { Target::Ptx } else { Target::MachineCode };
        let binaries = self.pool.build(task, config, attributes, target).await?;
        let step = |(launch, binary): (&tunefleet_shared::problem::Launch, _)| {
            let geometry = launch.geometry(task.problem.scope(attributes), config);
            Ok(Step {
                binary,
                geometry: geometry.map_err(|error| Failure::new(FailureKind::LaunchError, error))?,
            })
        };
        task.problem.launches.iter().zip(binaries).map(step).collect::<Result<_, _>>().map(Candidate)
    }

    async fn measure(
        &self,
        task: &Task,
        candidates: Vec<Candidate>,
        protocol: Protocol,
        stage: Stage,
    ) -> anyhow::Result<Vec<Outcome>> {
        self.supervisor.lock().await.measure(task, candidates, protocol, stage).await
    }
}
