//! Keeps one device's executor process alive, and works out which candidate brought it down.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use std::path::PathBuf;
use tunefleet_cuda::Binary;
use tunefleet_shared::Digest;
use tunefleet_shared::device::Device;
use tunefleet_shared::trial::{Failure, FailureKind, Outcome, Stage};

use crate::backend::Task;
use crate::child::{Child, Lost, Role};
use crate::compile::{CompilePool, Destination, TIME_LIMIT};
use crate::executor::{self, Candidate, Engine, Reply, Request, Rules};
use crate::sampling::Sampling;

/// For opening the device, uploading data and the driver's compiler.
const SETUP_TIMEOUT: Duration = Duration::from_secs(600);

/// An executor cannot unload host code, so it is replaced after this many libraries.
const MAX_LIBRARIES: usize = 200;

pub(super) struct Supervisor {
    device: Device,
    engine: Engine,
    pool: Arc<CompilePool>,
    verbose: bool,
    executor: Option<Child>,
    helpers: Option<Arc<Binary>>,
    /// How many shared libraries the executor has loaded.
    libraries: usize,
    /// Problems whose kernel breaks when it is launched on its own output.
    unrepeatable: HashSet<Digest>,
}

/// How one request ended.
enum Attempt {
    Measured(Vec<Outcome>),
    /// With the candidate at fault, if the executor could still say.
    Broke(Option<usize>, Failure),
}

impl Supervisor {
    pub(super) fn new(device: Device, engine: Engine, pool: Arc<CompilePool>, verbose: bool) -> Self {
        Self {
            device,
            engine,
            pool,
            verbose,
            executor: None,
            helpers: None,
            libraries: 0,
            unrepeatable: HashSet::new(),
        }
    }

    /// Compiles what the executor needs of its own. It must come before any request.
    pub(super) async fn prepare(&mut self) -> anyhow::Result<()> {
        let (Engine::Cuda(_), None) = (&self.engine, &self.helpers) else { return Ok(()) };
        let (sources, build) = executor::helper_build();
        let to =
            Destination { attributes: &self.device.class.attributes, opencl: None, stage: Stage::Screening };
        // Opening a context takes longer than compiling does.
        let (compiled, executor) = tokio::join!(
            self.pool.compile((Digest::of(&sources), &sources), &build, to, TIME_LIMIT),
            self.start()
        );
        self.helpers =
            Some(compiled?.with_context(|| format!("NVRTC cannot compile for the {}", self.device.class))?);
        self.executor = Some(executor?);
        Ok(())
    }

    /// Starts the executor and has it load the task's data, unless it has.
    pub(super) async fn load(&mut self, task: &Task) -> anyhow::Result<()> {
        match self.send(task, &Request::Has(task.digest), SETUP_TIMEOUT).await? {
            // One that has died meanwhile is replaced by the next request.
            Ok(Reply::Ready) | Err(_) => Ok(()),
            Ok(other) => Err(unexpected(other)),
        }
    }

    /// A candidate that breaks the executor gets its failure, and the others start over.
    pub(super) async fn measure(
        &mut self,
        task: &Task,
        candidates: Vec<Candidate>,
        sampling: Sampling,
    ) -> anyhow::Result<Vec<Outcome>> {
        let mut outcomes: Vec<Option<Outcome>> = vec![None; candidates.len()];
        loop {
            let open: Vec<usize> = (0..candidates.len()).filter(|&at| outcomes[at].is_none()).collect();
            if open.is_empty() {
                return Ok(outcomes.into_iter().flatten().collect());
            }
            let group = open.iter().map(|&at| candidates[at].clone()).collect();
            match self.attempt(task, group, sampling).await? {
                Attempt::Measured(measured) => {
                    open.iter().zip(measured).for_each(|(&at, one)| outcomes[at] = Some(one))
                }
                Attempt::Broke(Some(culprit), failure) => {
                    outcomes[open[culprit]] = Some(Outcome::Failed(failure))
                }
                Attempt::Broke(None, unexplained) => {
                    // Something else may have ended the process, so each gets a chance alone.
                    for &at in &open {
                        outcomes[at] =
                            match self.attempt(task, vec![candidates[at].clone()], sampling).await? {
                                Attempt::Broke(_, failure) => Some(Outcome::Failed(failure)),
                                Attempt::Measured(mut alone) => alone.pop().filter(|_| open.len() == 1),
                            };
                    }
                    if open.iter().all(|&at| outcomes[at].is_none()) {
                        bail!("{}", unexplained.reason);
                    }
                }
            }
        }
    }

    /// Launches a candidate once, and writes buffers to files.
    pub(super) async fn save(
        &mut self,
        task: &Task,
        candidate: Candidate,
        files: Vec<(usize, PathBuf)>,
    ) -> anyhow::Result<()> {
        self.libraries += candidate.libraries();
        let request = Request::Save { problem: task.digest, candidate, files, limit: SETUP_TIMEOUT };
        match self.send(task, &request, 2 * SETUP_TIMEOUT).await?.context("the executor process")? {
            Reply::Ready => Ok(()),
            Reply::Broken { failure, .. } => Err(failure.into()),
            other => Err(unexpected(other)),
        }
    }

    async fn attempt(
        &mut self,
        task: &Task,
        candidates: Vec<Candidate>,
        sampling: Sampling,
    ) -> anyhow::Result<Attempt> {
        let rules = Rules { sampling, may_repeat: !self.unrepeatable.contains(&task.digest) };
        let mut reply = self.ask(task, candidates.clone(), rules).await?;
        if let Ok(Reply::Broken { repeating: true, .. }) = reply {
            // A kernel that appends to its output is right, and still overflows when it is repeated.
            reply = self.ask(task, candidates, Rules { may_repeat: false, ..rules }).await?;
            if let Ok(Reply::Measured(_)) = reply {
                self.unrepeatable.insert(task.digest);
            }
        }
        let lost = |kind, lost: Lost| {
            Attempt::Broke(None, Failure::new(kind, format!("the executor process {lost}")))
        };
        match reply {
            Ok(Reply::Measured(outcomes)) => Ok(Attempt::Measured(outcomes)),
            Ok(Reply::Broken { culprit, failure, .. }) => Ok(Attempt::Broke(Some(culprit), failure)),
            Err(hung @ Lost::Hung(_)) => Ok(lost(FailureKind::Timeout, hung)),
            Err(died) => Ok(lost(FailureKind::Crashed, died)),
            Ok(other) => Err(unexpected(other)),
        }
    }

    async fn ask(
        &mut self,
        task: &Task,
        candidates: Vec<Candidate>,
        rules: Rules,
    ) -> anyhow::Result<Result<Reply, Lost>> {
        // The executor times each launch itself. This limit is for one that is stuck in the driver.
        let launches = rules.most_launches() * candidates.len() as u32;
        let limit = SETUP_TIMEOUT + rules.sampling.protocol.timeout_ms.to_duration() * launches;
        let libraries: usize = candidates.iter().map(Candidate::libraries).sum();
        self.libraries += libraries;
        let reply =
            self.send(task, &Request::Measure { problem: task.digest, candidates, rules }, limit).await?;
        // Wrong code on the processor may have written anywhere in the process.
        let is_suspect =
            matches!(&reply, Ok(Reply::Measured(all)) if all.iter().any(|one| one.failure().is_some()));
        if (is_suspect && !matches!(self.engine, Engine::Cuda(_))) || self.libraries > MAX_LIBRARIES {
            (self.executor, self.libraries) = (None, 0);
        }
        Ok(reply)
    }

    /// The executor lives on only if it has done what it was asked.
    async fn send(
        &mut self,
        task: &Task,
        request: &Request,
        limit: Duration,
    ) -> anyhow::Result<Result<Reply, Lost>> {
        // Out of `self` meanwhile, so that a cancelled request leaves no half-spoken executor.
        let mut executor = match self.executor.take() {
            Some(executor) => executor,
            None => self.start().await?,
        };
        let mut reply = executor.ask(request, limit).await;
        if let Ok(Reply::NotLoaded) = reply {
            let load = Request::Load {
                digest: task.digest,
                problem: task.problem.clone(),
                data: task.data.clone(),
                helpers: self.helpers.clone(),
            };
            set_up(&mut executor, &load).await.context("cannot load the problem's data")?;
            reply = executor.ask(request, limit).await;
        }
        match reply {
            Ok(Reply::Measured(_) | Reply::Ready) => self.executor = Some(executor),
            _ => drop(executor.end().await),
        }
        Ok(reply)
    }

    async fn start(&self) -> anyhow::Result<Child> {
        let standby = match self.engine {
            Engine::Cuda(_) => self.pool.standby.lock().await.take(),
            _ => None,
        };
        let mut executor = standby.map_or_else(|| Child::spawn(Role::Executor, self.verbose), Ok)?;
        let open = Request::Open(self.engine.clone());
        set_up(&mut executor, &open).await.with_context(|| format!("cannot open {}", self.device.uuid))?;
        Ok(executor)
    }
}

impl CompilePool {
    /// Starts the compilers, the driver and an executor in the background, ahead of the first CUDA problem.
    pub fn expect_cuda(self: &Arc<Self>) {
        self.warm_up();
        let Ok(mut standby) = self.standby.clone().try_lock_owned() else { return };
        tokio::spawn(async move {
            // This process goes first: it would have to wait for a context that is being made.
            tokio::task::spawn_blocking(crate::Machine::find).await??;
            let mut executor = Child::spawn(Role::Executor, false)?;
            set_up(&mut executor, &Request::Wake).await.map(|()| *standby = Some(executor))
        });
    }
}

async fn set_up(executor: &mut Child, request: &Request) -> anyhow::Result<()> {
    match executor.ask(request, SETUP_TIMEOUT).await.context("the executor process")? {
        Reply::Ready => Ok(()),
        other => Err(unexpected(other)),
    }
}

fn unexpected(reply: Reply) -> anyhow::Error {
    match reply {
        Reply::Fault(reason) => anyhow!(reason),
        _ => anyhow!("the executor process answered out of turn"),
    }
}
