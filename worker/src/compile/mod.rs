//! Turns configurations into binaries, on all cores, and compiles equal inputs once.

mod cache;
mod command;
mod history;
mod host;
mod listing;
mod process;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use quick_cache::Weighter;
use quick_cache::sync::Cache as Memo;
use serde::Serialize;
use tokio::sync::{RwLock, Semaphore};
use tunefleet_client::Client;
use tunefleet_cuda::{Binary, Compiler, Target, Toolkit, Unavailable};
use tunefleet_shared::Digest;
use tunefleet_shared::device::{Attributes, Toolchain};
use tunefleet_shared::problem::{Build, Language, Launch};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Failure, FailureKind, Millis, Stage};

use self::cache::Cache;
pub(crate) use self::command::{TIME_LIMIT, write_sources};
use self::history::History;
pub(crate) use self::host::{ENTRY, toolchain as host_toolchain};
pub use self::listing::Listing;
use self::process::{Job, Processes};
pub(crate) use self::process::{OPENCL_COMPILERS, opencl_devices, serve};
use crate::backend::{Setback, Task};
use crate::opencl::Address;

const MEMO_BYTES: u64 = 1 << 30;

pub(crate) type Sources = BTreeMap<String, String>;
type Compiled = Result<Arc<Binary>, Failure>;

/// What a build is for.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub attributes: &'a Attributes,
    pub opencl: Option<Address>,
    pub stage: Stage,
}

/// What a pool has done.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Usage {
    pub compiled: u64,
    /// From the disk or the coordinator.
    pub cached: u64,
    /// Summed over cores.
    pub compile_ms: Millis,
}

#[derive(Clone)]
struct ByImage;

impl Weighter<Digest, Compiled> for ByImage {
    fn weight(&self, _: &Digest, compiled: &Compiled) -> u64 {
        1024 + compiled
            .as_ref()
            .map_or_else(|failure| failure.reason.len(), |b| b.image.len() + b.ptx.len() + b.log.len())
            as u64
    }
}

pub struct CompilePool {
    nvrtc: OnceLock<Result<(Toolkit, Toolchain), Unavailable>>,
    width: usize,
    turns: Semaphore,
    /// Shared by all that keeps the processor busy, and held alone while code is timed on it.
    pub(crate) processor: RwLock<()>,
    processes: Processes,
    pub(crate) standby: Arc<tokio::sync::Mutex<Option<crate::child::Child>>>,
    memo: Memo<Digest, Compiled, ByImage>,
    cache: OnceLock<Cache>,
    /// Both by the digest of the sources.
    fingerprints: Memo<Digest, Digest>,
    histories: Memo<Digest, Arc<Mutex<History>>>,
    usage: Mutex<Usage>,
}

impl CompilePool {
    /// Fails if there is no NVRTC.
    pub fn new() -> anyhow::Result<Arc<Self>> {
        let pool = Self::open();
        pool.require_nvrtc().map(|()| pool)
    }

    pub fn require_nvrtc(&self) -> anyhow::Result<()> {
        Ok(self.nvrtc().map(drop)?)
    }

    /// It uses the cores that this process may use, and looks for each compiler when it needs it.
    pub fn open() -> Arc<Self> {
        let width = std::thread::available_parallelism().map_or(1, NonZero::get);
        Arc::new(Self {
            nvrtc: OnceLock::new(),
            width,
            turns: Semaphore::new(width),
            processor: RwLock::default(),
            processes: Processes::default(),
            standby: Arc::default(),
            memo: Memo::with_weighter(256, MEMO_BYTES, ByImage),
            cache: OnceLock::new(),
            fingerprints: Memo::new(64),
            histories: Memo::new(64),
            usage: Mutex::default(),
        })
    }

    pub(crate) fn nvrtc(&self) -> Result<&(Toolkit, Toolchain), Unavailable> {
        let find = || {
            let toolkit = Toolkit::find()?;
            let nvrtc = Compiler::new(toolkit.clone())?.version().to_owned();
            let toolchain = Toolchain::new([("nvrtc", nvrtc), ("headers", toolkit.header_version())]);
            Ok((toolkit, toolchain))
        };
        self.nvrtc.get_or_init(find).as_ref().map_err(Clone::clone)
    }

    /// Starts NVRTC on every core in the background, while the driver starts and the inputs are read.
    pub(crate) fn warm_up(self: &Arc<Self>) {
        for pool in std::iter::repeat_n(self.clone(), self.width) {
            tokio::spawn(async move {
                let _turn = pool.turns.acquire().await;
                if let Ok(Ok(toolkit)) = tokio::task::spawn_blocking(Toolkit::find).await {
                    pool.processes.warm_up(toolkit).await;
                }
            });
        }
    }

    /// Keeps up to `bytes` of what NVRTC compiles in a folder, and shares it through a coordinator.
    pub fn cache_in(&self, folder: PathBuf, bytes: u64, coordinator: Option<Client>) -> anyhow::Result<()> {
        self.cache
            .set(Cache::open(folder, bytes, coordinator)?)
            .map_err(|_| anyhow!("the pool has a cache already"))
    }

    pub fn usage(&self) -> Usage {
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn count(&self, change: impl FnOnce(&mut Usage)) {
        change(&mut self.usage.lock().unwrap_or_else(PoisonError::into_inner));
    }

    fn history<T>(&self, task: &Task, look: impl FnOnce(&mut History) -> T) -> T {
        let Ok(history) = self
            .histories
            .get_or_insert_with(&task.sources, || Ok::<_, std::convert::Infallible>(Arc::default()));
        look(&mut history.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn order(&self, task: &Task, configs: &mut [Config]) {
        self.history(task, |history| history.order(configs));
    }

    pub(crate) fn has_used_opencl(&self) -> bool {
        self.processes.has_used_opencl()
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// Compiles a configuration, the reference and the checker, and keeps nothing but the verdict.
    /// OpenCL is compiled for the first device there is.
    pub async fn check(&self, task: &Task, config: &Config, device: &Attributes) -> Result<(), Setback> {
        let opencl = (task.problem.language() == Language::Opencl).then_some(Address::default());
        let to = Destination { attributes: device, opencl, stage: Stage::Screening };
        for launch in task.problem.launches.iter().chain(&task.problem.checker) {
            self.build(task, launch, config, to).await?;
        }
        if let Some(reference) = &task.problem.reference {
            for launch in &reference.launches {
                self.build(task, launch, &reference.config, to).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn build(
        &self,
        task: &Task,
        launch: &Launch,
        config: &Config,
        to: Destination<'_>,
    ) -> Result<Arc<Binary>, Setback> {
        let build = launch.build(task.problem.scope(to.attributes), config);
        let build = build.map_err(|error| Failure::new(FailureKind::CompileError, error))?;
        let generated = self.generate(task, &build).await.map_err(Setback::Machine)??;
        let sources =
            generated.as_ref().map_or((task.sources, &task.problem.sources), |own| (Digest::of(own), own));
        let (build, limit) =
            (Build { generator: Vec::new(), ..build }, self.history(task, |history| history.limit()));
        let binary = self.compile(sources, &build, to, limit).await.map_err(Setback::Machine)??;
        self.history(task, |history| history.add(config, binary.compile_ms));
        Ok(binary)
    }

    /// The sources with the generator's output among them, if the build has a generator.
    async fn generate(&self, task: &Task, build: &Build) -> anyhow::Result<Result<Option<Sources>, Failure>> {
        if build.generator.is_empty() {
            return Ok(Ok(None));
        }
        let (_turn, _busy) = (self.turns.acquire().await?, self.processor.read().await);
        let folder = write_sources(&task.problem.sources)?;
        let mut sources = task.problem.sources.clone();
        Ok(command::run(&build.generator, folder.path(), command::TIME_LIMIT).await?.map(|printed| {
            sources.insert(build.source.clone(), printed.output);
            Some(sources)
        }))
    }

    pub(crate) async fn compile(
        &self,
        sources: (Digest, &Sources),
        build: &Build,
        to: Destination<'_>,
        limit: Duration,
    ) -> anyhow::Result<Compiled> {
        let job = match build.language {
            Language::Captured | Language::Cuda => {
                Some(Job::Nvrtc(self.nvrtc()?.0.clone(), Target::MachineCode(to.attributes.architecture()?)))
            }
            Language::Opencl => {
                Some(Job::Opencl(to.opencl.ok_or_else(|| anyhow!("this is no OpenCL device"))?))
            }
            _ => None,
        };
        let architecture =
            (build.language == Language::CudaHost).then(|| to.attributes.architecture()).transpose()?;
        let obtain = async {
            let cached = self.cache.get().zip(self.cache_key(sources, build, job.as_ref()).await?);
            // The turn comes first, so that builds end in the order that the device wants them.
            let (turn, busy) = (self.turns.acquire().await?, self.processor.read().await);
            if let Some((cache, key)) = cached
                && let Some(compiled) = cache.get(key).await
            {
                self.count(|usage| usage.cached += 1);
                return Ok(compiled);
            }
            let began = Instant::now();
            let mut compiled = match &job {
                Some(job) => match self.processes.compile(job, sources, build, limit).await? {
                    Ok(compiled) => compiled,
                    Err(lost) => {
                        return Ok(Err(Failure::new(
                            FailureKind::CompileError,
                            format!("the compiler {lost}"),
                        )));
                    }
                },
                None => {
                    let nvcc = architecture
                        .map(|number| (self.nvrtc().ok().and_then(|(own, _)| own.nvcc()), number));
                    host::compile(sources.1, build, nvcc, limit).await?
                }
            };
            let time = Millis(began.elapsed().as_millis() as f64);
            drop((turn, busy));
            self.count(|usage| {
                (usage.compiled, usage.compile_ms.0) = (usage.compiled + 1, usage.compile_ms.0 + time.0)
            });
            compiled.iter_mut().for_each(|binary| Arc::make_mut(binary).compile_ms = time);
            if let Some((cache, key)) = cached {
                cache.put(key, &compiled).await;
            }
            anyhow::Ok(compiled)
        };
        let compiled = self
            .memo
            .get_or_insert_async(&Digest::of(&(sources.0, build, &job, architecture)), obtain)
            .await?;
        Ok(compiled.map(|binary| match to.stage {
            Stage::Finals if !binary.ptx.is_empty() => {
                Arc::new(Binary { image: binary.ptx.clone(), ..Binary::clone(&binary) })
            }
            _ => binary,
        }))
    }

    /// Other compilers read system headers and libraries that nothing here can account for.
    async fn cache_key(
        &self,
        sources: (Digest, &Sources),
        build: &Build,
        job: Option<&Job>,
    ) -> anyhow::Result<Option<Digest>> {
        let (Some(Job::Nvrtc(toolkit, target)), Some(_)) = (job, self.cache.get()) else { return Ok(None) };
        let read = async {
            let (toolkit, sources) = (toolkit.clone(), sources.1.clone());
            tokio::task::spawn_blocking(move || toolkit.fingerprint(&sources)).await
        };
        let fingerprint = self.fingerprints.get_or_insert_async(&sources.0, read).await?;
        Ok(Some(Digest::of(&(
            cache::VERSION,
            &self.nvrtc()?.1,
            fingerprint,
            sources.0,
            Compiler::describe(build, *target),
        ))))
    }
}

/// A log under the first of its lines that reports an error.
pub(crate) fn compile_error(log: &str) -> Failure {
    let is_cause =
        |line: &&str| ["error", "undefined reference"].iter().any(|word| line.to_lowercase().contains(word));
    let cause = log.lines().find(is_cause).or(log.lines().next()).unwrap_or_default();
    Failure::new(FailureKind::CompileError, format!("{}\n{log}", cause.trim()))
}
