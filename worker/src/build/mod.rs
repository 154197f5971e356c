//! Turns configurations into binaries, on all cores, and compiles equal inputs once. It knows no language.

mod cache;
mod environment;
pub(crate) mod fit;
mod history;
mod listing;

use std::convert::Infallible;
use std::iter::repeat;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use anyhow::anyhow;
use quick_cache::Weighter;
use quick_cache::sync::Cache as Memo;
use serde::Serialize;
use tokio::sync::{RwLock, RwLockReadGuard, Semaphore, SemaphorePermit};
use tunefleet_client::Client;
use tunefleet_measure::Fault;
use tunefleet_shared::Digest;
use tunefleet_shared::device::{BackendKind, DeviceClass};
use tunefleet_shared::problem::{Binary, Build, Launch, Mismatch};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{FailureKind, Millis};

use self::cache::{Cache, Compiled};
use self::environment::Survey;
use self::fit::Fit;
use self::history::{COMPILE_LIMIT, History, unless_runaway};
pub use self::listing::Listing;
use crate::backends::{OwnCode, Sources, TargetDevice, registry};
use crate::process::{ChildProgram, Compilers, SourceSet};
use crate::task::Task;

/// How much memory the binaries take that are kept for reuse within this process.
const MEMO_BYTES: u64 = 1 << 30;
/// About how many binaries fit in it. The memo sizes its tables by this.
const MEMO_ENTRIES: usize = 256;
/// What an entry of the memo takes besides its binary.
const ENTRY_OVERHEAD_BYTES: usize = 1024;
/// For how many sets of sources the pool remembers compile times and fingerprints.
const REMEMBERED_SOURCES: usize = 64;

/// What a pool has done.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Usage {
    pub compiled: u64,
    /// How many binaries came from the disk or the coordinator.
    pub cached: u64,
    /// The time spent compiling, summed over cores.
    pub compile_ms: Millis,
}

#[derive(Clone)]
struct BySize;

impl Weighter<Digest, Compiled> for BySize {
    fn weight(&self, _: &Digest, compiled: &Compiled) -> u64 {
        let bytes = match compiled {
            Ok(binary) => binary.image.len() + binary.portable_image.len() + binary.log.len(),
            Err(failure) => failure.reason.len(),
        };
        (ENTRY_OVERHEAD_BYTES + bytes) as u64
    }
}

pub struct CompilePool {
    width: usize,
    /// One for each core.
    turns: Semaphore,
    /// Shared by all that keeps the processor busy, and held alone while code is timed on it.
    pub(crate) processor: RwLock<()>,
    pub(crate) compilers: Compilers,
    memo: Memo<Digest, Compiled, BySize>,
    cache: OnceLock<Cache>,
    /// By the digest of the sources, the back end and the environment.
    fingerprints: Memo<(Digest, BackendKind, Option<Digest>), Digest>,
    surveys: Memo<Digest, Survey>,
    /// By the digest of the sources and, for its runs, of the generator.
    histories: Memo<Digest, Arc<Mutex<History>>>,
    usage: Mutex<Usage>,
}

impl CompilePool {
    /// It uses the cores that this process may use, up to `max_width`, and looks for each compiler when it needs it.
    pub(crate) fn new(program: ChildProgram, max_width: Option<NonZero<usize>>) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let width = max_width.map_or(cores, |most| cores.min(most.get()));
        Self {
            width,
            turns: Semaphore::new(width),
            processor: RwLock::default(),
            compilers: Compilers::new(program),
            memo: Memo::with_weighter(MEMO_ENTRIES, MEMO_BYTES, BySize),
            cache: OnceLock::new(),
            fingerprints: Memo::new(REMEMBERED_SOURCES),
            surveys: Memo::new(REMEMBERED_SOURCES),
            histories: Memo::new(REMEMBERED_SOURCES),
            usage: Mutex::default(),
        }
    }

    /// How many builds it runs at once.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Keeps up to `bytes` of the binaries that can be cached in a folder, and shares them through a coordinator.
    pub fn cache_in(&self, folder: PathBuf, bytes: u64, coordinator: Option<Client>) -> anyhow::Result<()> {
        self.cache
            .set(Cache::open(folder, bytes, coordinator)?)
            .map_err(|_| anyhow!("the pool has a cache already"))
    }

    pub fn usage(&self) -> Usage {
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Compiles a configuration, the reference and the checker, and gives all in them that does not fit the problem.
    pub async fn check(
        &self,
        task: &Task,
        config: &Config,
        class: &DeviceClass,
    ) -> Result<Vec<Mismatch>, Fault> {
        let problem = &task.problem;
        let attributes = &class.attributes;
        let device = TargetDevice { class, address: None };
        let mut binaries = Vec::new();
        for launch in &problem.launches {
            binaries.push(self.build(task, launch, config, device).await?);
        }
        let mut mismatches = Fit::new(problem, config, attributes)?.of_kernels(&binaries);
        let of_reference = problem
            .reference
            .iter()
            .flat_map(|reference| reference.launches.iter().zip(repeat(&reference.config)));
        let others: Vec<_> = problem.checker.iter().zip(repeat(config)).chain(of_reference).collect();
        for (launch, config) in others {
            let binary = self.build(task, launch, config, device).await?;
            let found = Fit::new(problem, config, attributes)?.of_call(launch, &binary);
            mismatches.extend(Vec::from_iter(found.into_iter().filter(|one| !mismatches.contains(one))));
        }
        Ok(mismatches)
    }

    /// Starts a back end's compiler on every core in the background, if its first build is slow.
    pub(crate) fn warm_up(self: &Arc<Self>, kind: BackendKind) {
        for pool in std::iter::repeat_n(self.clone(), self.width) {
            let Some((code, target)) = registry::get(kind).ok().and_then(|backend| backend.warm_up_build())
            else {
                return;
            };
            tokio::spawn(async move {
                let _turn = pool.turns.acquire().await;
                drop(
                    pool.compilers
                        .compile(source_set(&code.sources), &code.build, &target, COMPILE_LIMIT)
                        .await,
                );
            });
        }
    }

    /// Puts the configurations that will take longest to compile first.
    pub(crate) fn order(&self, task: &Task, configs: &mut [Config]) {
        self.with_history(task, |history| history.order(configs));
    }

    /// Builds one launch of a configuration.
    pub(crate) async fn build(
        &self,
        task: &Task,
        launch: &Launch,
        config: &Config,
        device: TargetDevice<'_>,
    ) -> Result<Arc<Binary>, Fault> {
        let build =
            launch.on(device.class.backend).build(task.problem.scope(&device.class.attributes), config);
        let build = build.map_err(|error| Fault::config(FailureKind::CompileError, error))?;
        let generated = self.generate(task, &build).await?;
        let sources = generated.as_ref().map_or(sources_of(task), source_set);
        let build = Build { generator: Vec::new(), ..build };
        let history = self.history(task.sources_digest);
        let binary = self.compile(sources, &build, device, task.environment, &history).await?;
        self.with_history(task, |history| history.add(config, binary.compile_ms));
        Ok(binary)
    }

    pub(crate) async fn build_own_code(
        &self,
        code: &OwnCode,
        device: TargetDevice<'_>,
    ) -> Result<Arc<Binary>, Fault> {
        self.compile(source_set(&code.sources), &code.build, device, None, &Mutex::default()).await
    }

    /// The sources with the generator's output among them, if the build has a generator.
    async fn generate(&self, task: &Task, build: &Build) -> Result<Option<Sources>, Fault> {
        if build.generator.is_empty() {
            return Ok(None);
        }
        let _turn = self.take_turn().await;
        let history = self.history(Digest::of(&(task.sources_digest, &build.generator[0])));
        let began = Instant::now();
        let generating = self.compilers.generate(sources_of(task), &build.generator, COMPILE_LIMIT);
        let output = unless_runaway(&history, "the generator", generating).await?;
        history
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .add(&Config(Vec::new()), began.elapsed().into());
        let mut sources = task.problem.sources.clone();
        sources.insert(build.source.clone(), output);
        Ok(Some(sources))
    }

    async fn compile(
        &self,
        sources: SourceSet<'_>,
        build: &Build,
        device: TargetDevice<'_>,
        environment: Option<Digest>,
        history: &Mutex<History>,
    ) -> Result<Arc<Binary>, Fault> {
        let target = registry::get(build.language.backend())?.target(device)?;
        let key = Digest::of(&(sources.digest, build, &target, environment));
        Ok(self
            .memo
            .get_or_insert_async(&key, self.fetch_or_compile(sources, build, &target, environment, history))
            .await??)
    }

    async fn fetch_or_compile(
        &self,
        sources: SourceSet<'_>,
        build: &Build,
        target: &str,
        environment: Option<Digest>,
        history: &Mutex<History>,
    ) -> Result<Compiled, Fault> {
        let place_in_cache = self.cache.get().zip(self.cache_key(sources, build, target, environment).await?);
        // The turn comes before the cache is asked, so that builds end in the order that the device wants them.
        let turn = self.take_turn().await;
        if let Some((cache, key)) = place_in_cache
            && let Some(compiled) = cache.get(key).await
        {
            self.count(|usage| usage.cached += 1);
            return Ok(compiled);
        }
        let began = Instant::now();
        // That a compiler was lost says too little about the build to be remembered.
        let compiling = self.compilers.compile(sources, build, target, COMPILE_LIMIT);
        let answer = unless_runaway(history, "the compiler", compiling).await?;
        let compile_ms = Millis(began.elapsed().as_millis() as f64);
        drop(turn);
        let compiled = match answer {
            Ok(binary) => Ok(Arc::new(Binary { compile_ms, ..binary })),
            Err(fault) => Err(fault.into_failure()?),
        };
        self.count(|usage| {
            usage.compiled += 1;
            usage.compile_ms.0 += compile_ms.0;
        });
        if let Some((cache, key)) = place_in_cache {
            cache.put(key, &compiled).await;
        }
        Ok(compiled)
    }

    /// Waits for a core, and for the processor to be free of timed code.
    async fn take_turn(&self) -> (Option<SemaphorePermit<'_>>, RwLockReadGuard<'_, ()>) {
        (self.turns.acquire().await.ok(), self.processor.read().await)
    }

    /// None if the binary cannot be cached. What the system's compilers build never is, since no key covers all they read.
    async fn cache_key(
        &self,
        sources: SourceSet<'_>,
        build: &Build,
        target: &str,
        environment: Option<Digest>,
    ) -> anyhow::Result<Option<Digest>> {
        let kind = build.language.backend();
        let backend = registry::get(kind)?;
        // A compiler that is a program of this machine is known only through the survey.
        let surveyed = environment.filter(|_| build.language.runs_programs());
        let is_cacheable = self.cache.get().is_some()
            && !build.language.is_host_code()
            && build.compiler.is_none()
            && (surveyed.is_some() || !build.language.runs_programs());
        let Some(keys) = backend.cache_keys().filter(|_| is_cacheable) else { return Ok(None) };
        let read_headers = async {
            let files = sources.files.clone();
            tokio::task::spawn_blocking(move || keys.fingerprint(&files)).await?
        };
        let of_machine = match surveyed {
            Some(environment) => environment,
            None => {
                self.fingerprints
                    .get_or_insert_async(&(sources.digest, kind, environment), read_headers)
                    .await?
            }
        };
        let parts = (
            cache::VERSION,
            backend.compiler_versions()?,
            of_machine,
            sources.digest,
            keys.describe(build, target)?,
        );
        Ok(Some(Digest::of(&parts)))
    }

    fn count(&self, change: impl FnOnce(&mut Usage)) {
        change(&mut self.usage.lock().unwrap_or_else(PoisonError::into_inner));
    }

    fn with_history<T>(&self, task: &Task, look: impl FnOnce(&mut History) -> T) -> T {
        look(&mut self.history(task.sources_digest).lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn history(&self, key: Digest) -> Arc<Mutex<History>> {
        let Ok(history) = self.histories.get_or_insert_with(&key, || Ok::<_, Infallible>(Arc::default()));
        history
    }
}

fn source_set(files: &Sources) -> SourceSet<'_> {
    SourceSet { digest: Digest::of(files), files }
}

fn sources_of(task: &Task) -> SourceSet<'_> {
    SourceSet { digest: task.sources_digest, files: &task.problem.sources }
}
