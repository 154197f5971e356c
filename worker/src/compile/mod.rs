//! Turns configurations into binaries, on all cores, and compiles equal inputs once.

mod command;
mod host;
mod process;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::{Arc, OnceLock};

use anyhow::anyhow;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use tokio::sync::{RwLock, Semaphore};
use tunefleet_cuda::{Binary, Compiler, Toolkit, Unavailable};
use tunefleet_shared::Digest;
use tunefleet_shared::device::{Attributes, Toolchain};
use tunefleet_shared::problem::{Build, Language, Launch};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Failure, FailureKind, Stage};

pub(crate) use self::command::write_sources;
pub(crate) use self::host::{ENTRY, toolchain as host_toolchain};
use self::process::{Job, Processes};
pub(crate) use self::process::{opencl_devices, serve};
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

/// What the compiler gets for one launch.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub kernel: String,
    pub flags: Vec<String>,
    /// Its macros and its files, as one text.
    pub source: String,
}

#[derive(Clone)]
struct ByImage;

impl Weighter<Digest, Compiled> for ByImage {
    fn weight(&self, _: &Digest, compiled: &Compiled) -> u64 {
        1024 + compiled.as_ref().map_or_else(|failure| failure.reason.len(), |b| b.image.len() + b.log.len())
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
    memo: Cache<Digest, Compiled, ByImage>,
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
            memo: Cache::with_weighter(256, MEMO_BYTES, ByImage),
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

    pub(crate) fn width(&self) -> usize {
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

    /// Runs generators, but no compiler.
    pub async fn list(
        &self,
        task: &Task,
        config: &Config,
        device: &Attributes,
    ) -> anyhow::Result<Vec<Listing>> {
        let mut listings = Vec::new();
        for launch in &task.problem.launches {
            let build = launch.build(task.problem.scope(device), config)?;
            let generated = self.generate(task, &build).await??;
            let (sources, main) = (generated.as_ref().unwrap_or(&task.problem.sources), &build.source);
            let files = build.pre_includes.iter().chain([main]);
            let others = sources.iter().filter(|(name, _)| !files.clone().any(|own| own == *name));
            let macros = build.macro_lines();
            let texts =
                files.clone().map(|name| format!("#line 1 \"{name}\"\n{}\n", sources[name].trim_end()));
            let rest =
                others.map(|(name, text)| format!("#if 0 /* {name} */\n{}\n#endif\n", text.trim_end()));
            let source = macros.chain(texts).chain(rest).collect();
            listings.push(Listing { kernel: build.name_expression, flags: build.flags, source });
        }
        Ok(listings)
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
        Ok(self
            .compile(sources, &Build { generator: Vec::new(), ..build }, to)
            .await
            .map_err(Setback::Machine)??)
    }

    /// The sources with the generator's output among them, if the build has a generator.
    async fn generate(&self, task: &Task, build: &Build) -> anyhow::Result<Result<Option<Sources>, Failure>> {
        if build.generator.is_empty() {
            return Ok(Ok(None));
        }
        let (_turn, _busy) = (self.turns.acquire().await?, self.processor.read().await);
        let folder = write_sources(&task.problem.sources)?;
        let mut sources = task.problem.sources.clone();
        Ok(command::run(&build.generator, folder.path()).await?.map(|printed| {
            sources.insert(build.source.clone(), printed.output);
            Some(sources)
        }))
    }

    pub(crate) async fn compile(
        &self,
        sources: (Digest, &Sources),
        build: &Build,
        to: Destination<'_>,
    ) -> anyhow::Result<Compiled> {
        let job = match build.language {
            Language::Captured | Language::Cuda => Some(Job::nvrtc(self.nvrtc()?.0.clone(), to)?),
            Language::Opencl => {
                Some(Job::Opencl(to.opencl.ok_or_else(|| anyhow!("this is no OpenCL device"))?))
            }
            _ => None,
        };
        let architecture =
            (build.language == Language::CudaHost).then(|| to.attributes.architecture()).transpose()?;
        let compile = async {
            let (_turn, _busy) = (self.turns.acquire().await?, self.processor.read().await);
            match &job {
                Some(job) => self.processes.compile(job, sources, build).await,
                None => {
                    let nvcc = architecture
                        .map(|number| (self.nvrtc().ok().and_then(|(own, _)| own.nvcc()), number));
                    host::compile(sources.1, build, nvcc).await
                }
            }
        };
        self.memo.get_or_insert_async(&Digest::of(&(sources.0, build, &job, architecture)), compile).await
    }
}

/// A log under the first of its lines that reports an error.
pub(crate) fn compile_error(log: &str) -> Failure {
    let is_cause =
        |line: &&str| ["error", "undefined reference"].iter().any(|word| line.to_lowercase().contains(word));
    let cause = log.lines().find(is_cause).or(log.lines().next()).unwrap_or_default();
    Failure::new(FailureKind::CompileError, format!("{}\n{log}", cause.trim()))
}
