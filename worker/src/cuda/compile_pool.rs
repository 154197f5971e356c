//! One compiler process for each core, and a memo so that equal inputs compile once.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Semaphore};
use tunefleet_cuda::{Binary, Compiler, Target, Toolkit};
use tunefleet_shared::Digest;
use tunefleet_shared::device::{Attributes, Toolchain};
use tunefleet_shared::problem::Build;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Failure, FailureKind};

use crate::backend::{Setback, Task};
use crate::child::{Child, Lost, Parent, Role};

const COMPILE_TIMEOUT: Duration = Duration::from_secs(300);
const MEMO_BYTES: u64 = 1 << 30;

pub(super) type Sources = BTreeMap<String, String>;
type Compiled = Result<Arc<Binary>, Failure>;

#[derive(Serialize, Deserialize)]
struct Request<'a> {
    toolkit: Cow<'a, Toolkit>,
    /// Left out when they are those of the last request.
    sources: Option<Cow<'a, Sources>>,
    build: Cow<'a, Build>,
    target: Target,
}

/// The compiler process. An outer error means that it has no NVRTC.
pub(crate) fn serve(parent: Parent) -> anyhow::Result<()> {
    // The executor must never wait for a core.
    let _ = rustix::process::nice(10);
    let (mut compiler, mut sources) = (None, Sources::new());
    parent.serve(|request: Request<'static>| -> Result<Compiled, String> {
        let compiler = compiler.get_or_insert_with(|| {
            // NVRTC looks for headers in the working folder, and only the problem's may count.
            drop(std::env::set_current_dir("/"));
            Compiler::new(request.toolkit.into_owned())
        });
        if let Some(new) = request.sources {
            sources = new.into_owned();
        }
        let compiler = compiler.as_mut().map_err(|error| error.to_string())?;
        Ok(compiler.compile(&sources, &request.build, request.target).map(Arc::new))
    })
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
    toolkit: Toolkit,
    toolchain: Toolchain,
    width: usize,
    turns: Semaphore,
    /// Each with the digest of the sources that it has.
    idle: Mutex<Vec<(Child, Digest)>>,
    memo: Cache<Digest, Compiled, ByImage>,
}

impl CompilePool {
    /// Fails if there is no NVRTC. It uses the cores that this process may use.
    pub fn new() -> anyhow::Result<Arc<Self>> {
        let toolkit = Toolkit::find()?;
        let nvrtc = Compiler::new(toolkit.clone())?.version().to_owned();
        let toolchain = Toolchain::new([("nvrtc", nvrtc), ("headers", toolkit.header_version())]);
        let width = std::thread::available_parallelism().map_or(1, NonZero::get);
        let memo = Cache::with_weighter(256, MEMO_BYTES, ByImage);
        Ok(Arc::new(Self {
            toolkit,
            toolchain,
            width,
            turns: Semaphore::new(width),
            idle: Mutex::default(),
            memo,
        }))
    }

    pub(super) fn toolchain(&self) -> &Toolchain {
        &self.toolchain
    }

    pub(super) fn width(&self) -> usize {
        self.width
    }

    /// Compiles a configuration to machine code, and keeps nothing but the verdict.
    pub async fn check(&self, task: &Task, config: &Config, device: &Attributes) -> Result<(), Setback> {
        self.build(task, config, device, Target::MachineCode).await.map(drop)
    }

    /// A binary for each launch.
    pub(super) async fn build(
        &self,
        task: &Task,
        config: &Config,
        device: &Attributes,
        target: fn(i64) -> Target,
    ) -> Result<Vec<Arc<Binary>>, Setback> {
        let target = target(device.architecture().map_err(|error| Setback::Machine(error.into()))?);
        let mut binaries = Vec::new();
        for launch in &task.problem.launches {
            let build = launch.build(task.problem.scope(device), config);
            let build = build.map_err(|error| Failure::new(FailureKind::CompileError, error))?;
            let compiled = self.compile((task.sources, &task.problem.sources), &build, target).await;
            binaries.push(compiled.map_err(Setback::Machine)??);
        }
        Ok(binaries)
    }

    pub(super) async fn compile(
        &self,
        sources: (Digest, &Sources),
        build: &Build,
        target: Target,
    ) -> anyhow::Result<Compiled> {
        let compile = async {
            let _turn = self.turns.acquire().await?;
            let idle = self.idle.lock().await.pop();
            let answer = match self.ask(idle, sources, build, target).await? {
                // Something else may have ended it, such as a shortage of memory.
                Err(Lost::Died(_)) => self.ask(None, sources, build, target).await?,
                answer => answer,
            };
            Ok(answer.unwrap_or_else(|lost| {
                Err(Failure::new(FailureKind::CompileError, format!("the compiler {lost}")))
            }))
        };
        self.memo.get_or_insert_async(&Digest::of(&(sources.0, build, target)), compile).await
    }

    async fn ask(
        &self,
        idle: Option<(Child, Digest)>,
        (digest, sources): (Digest, &Sources),
        build: &Build,
        target: Target,
    ) -> anyhow::Result<Result<Compiled, Lost>> {
        let (mut child, has_sources) = match idle {
            Some((child, known)) => (child, known == digest),
            None => (Child::spawn(Role::Compiler, false)?, false),
        };
        let sources = (!has_sources).then_some(Cow::Borrowed(sources));
        let request =
            Request { toolkit: Cow::Borrowed(&self.toolkit), sources, build: Cow::Borrowed(build), target };
        match child.ask::<Result<Compiled, String>>(&request, COMPILE_TIMEOUT).await {
            Err(lost) => Ok(Err(lost)),
            Ok(answer) => {
                let compiled = answer.map_err(|error| anyhow!(error))?;
                self.idle.lock().await.push((child, digest));
                Ok(Ok(compiled))
            }
        }
    }
}
