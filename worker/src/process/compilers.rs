//! Keeps compiler processes between builds, and hands them work.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, Semaphore};
use tunefleet_measure::Fault;
use tunefleet_shared::Digest;
use tunefleet_shared::device::BackendKind;
use tunefleet_shared::problem::{Binary, Build};
use tunefleet_shared::trial::{Failure, FailureKind};
use tunefleet_shared::wire::Finding;

use super::child::{Child, ChildProgram, Lost};
use super::compiler::{Request, Work};
use super::protocol::Role;
use crate::backends::faults::is_kill;
use crate::backends::survey::ToolUse;
use crate::backends::{FoundDevice, Sources, registry};

/// How long a driver may take to list its devices, or compilers to describe themselves.
const DISCOVERY_LIMIT: Duration = Duration::from_secs(60);

/// Sources with their digest, by which a process is known to have them already.
#[derive(Clone, Copy)]
pub(crate) struct SourceSet<'a> {
    pub digest: Digest,
    pub files: &'a Sources,
}

struct IdleProcess {
    child: Child,
    /// The digest of the sources that it has.
    sources: Digest,
}

/// The processes for one kind of work. Kinds are kept apart, since a compiler may change its process's state.
#[derive(Default)]
struct Team {
    idle: Mutex<Vec<IdleProcess>>,
    /// Present if each process holds a context on the device: how many there may be, and their turns.
    on_device: Option<(usize, Semaphore)>,
    was_used: AtomicBool,
}

pub(crate) struct Compilers {
    program: ChildProgram,
    by_backend: HashMap<BackendKind, Team>,
    generators: Team,
}

impl Compilers {
    pub(crate) fn new(program: ChildProgram) -> Self {
        let teams = registry::ALL.iter().map(|(kind, backend)| {
            let on_device =
                backend.capabilities().max_compilers_on_device.map(|most| (most, Semaphore::new(most)));
            (*kind, Team { on_device, ..Team::default() })
        });
        Self { program, by_backend: teams.collect(), generators: Team::default() }
    }

    /// How many compiler processes may hold a context on a card.
    pub(crate) fn processes_on_cards(&self) -> u32 {
        let used = self.by_backend.values().filter(|team| team.was_used.load(Ordering::Relaxed));
        used.filter_map(|team| team.on_device.as_ref()).map(|(compilers, _)| *compilers as u32).sum()
    }

    /// Lists a back end's devices, in a process of its own if the back end asks for one.
    pub(crate) async fn discover(&self, kind: BackendKind) -> anyhow::Result<Vec<FoundDevice>> {
        let backend = registry::get(kind)?;
        if !backend.capabilities().discovers_in_child {
            return tokio::task::spawn_blocking(|| backend.discover()).await?;
        }
        self.ask_new_process(Work::Discover(kind), &format!("lists the {kind} devices")).await
    }

    pub(crate) async fn examine(&self, found: &FoundDevice) -> anyhow::Result<Vec<Finding>> {
        self.ask_new_process(Work::Examine(found.clone().into()), "examines it").await
    }

    async fn ask_new_process<Answer: DeserializeOwned>(
        &self,
        work: Work<'_>,
        task: &str,
    ) -> anyhow::Result<Answer> {
        let mut child = Child::start(&self.program, Role::Compiler, false).await?;
        let request = Request { work, sources: None, scratch: child.scratch().into() };
        let answer: Result<Result<_, Fault>, Lost> = child.ask(&request, DISCOVERY_LIMIT).await;
        // Once this returns, the process must be off the device.
        child.end().await;
        Ok(answer.map_err(|lost| anyhow!("the process that {task} {lost}"))??)
    }

    /// Compiles a build for a target. The outer error is the fault of a compiler that died or hung, which
    /// may not happen another time, and the inner one is the compiler's own answer.
    pub(crate) async fn compile(
        &self,
        sources: SourceSet<'_>,
        build: &Build,
        target: &str,
        limit: Duration,
    ) -> Result<Result<Binary, Fault>, Fault> {
        let team = self.by_backend.get(&build.language.backend()).context("the language has no compiler")?;
        let work = Work::Compile { build: Cow::Borrowed(build).into(), target: target.into() };
        self.ask(team, "the compiler", work, sources, limit).await
    }

    /// Runs a generator beside the sources, and returns what it prints.
    pub(crate) async fn generate(
        &self,
        sources: SourceSet<'_>,
        words: &[String],
        limit: Duration,
    ) -> Result<String, Fault> {
        self.ask(&self.generators, "the generator", Work::Generate(words.into()), sources, limit).await?
    }

    /// A digest of all on this machine that these uses reach.
    pub(crate) async fn survey(&self, sources: SourceSet<'_>, uses: &[ToolUse]) -> anyhow::Result<Digest> {
        let answer: Result<Digest, Fault> = self
            .ask(
                &self.generators,
                "the survey of the compilers",
                Work::Survey(uses.into()),
                sources,
                DISCOVERY_LIMIT,
            )
            .await?;
        Ok(answer?)
    }

    async fn ask<Answer: DeserializeOwned>(
        &self,
        team: &Team,
        who: &str,
        work: Work<'_>,
        sources: SourceSet<'_>,
        limit: Duration,
    ) -> Result<Answer, Fault> {
        team.was_used.store(true, Ordering::Relaxed);
        let _turn = match &team.on_device {
            Some((_, turns)) => turns.acquire().await.ok(),
            None => None,
        };
        let mut waiting = team.idle.lock().await.pop();
        let mut has_died = false;
        loop {
            let (mut child, has_sources) = match waiting.take() {
                Some(idle) => (idle.child, idle.sources == sources.digest),
                None => (Child::start(&self.program, Role::Compiler, false).await?, false),
            };
            let request = Request {
                work: work.clone(),
                sources: (!has_sources).then_some(Cow::Borrowed(sources.files)),
                scratch: child.scratch().into(),
            };
            match child.ask(&request, limit).await {
                Ok(answer) => {
                    team.idle.lock().await.push(IdleProcess { child, sources: sources.digest });
                    return Ok(answer);
                }
                // Something else may have ended it, such as a shortage of memory, so a new one tries once more.
                Err(Lost::Died(_)) if !has_died => has_died = true,
                Err(Lost::Died(status)) if is_kill(status) => {
                    return Err(Fault::machine(format!("{who} was killed ({status})")));
                }
                // On a quieter machine, or among slower builds, it might have had the time.
                Err(lost) => {
                    return Err(Failure::new(FailureKind::CompileError, format!("{who} {lost}"))
                        .into_provisional()
                        .into());
                }
            }
        }
    }
}
