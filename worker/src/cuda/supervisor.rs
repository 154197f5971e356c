//! Keeps one GPU's executor process alive, and works out which candidate brought it down.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use tunefleet_cuda::Target;
use tunefleet_shared::Digest;
use tunefleet_shared::device::Device;
use tunefleet_shared::trial::{Failure, FailureKind, Outcome, Protocol, Stage};

use super::CompilePool;
use super::executor::{self, Candidate, Reply, Request, Rules, sampling};
use crate::backend::Task;
use crate::child::{Child, Lost, Role};

/// For opening the device, uploading data and the driver's compiler.
const SETUP_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct Supervisor {
    device: Device,
    pool: Arc<CompilePool>,
    verbose: bool,
    executor: Option<Child>,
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
    pub(super) fn new(device: Device, pool: Arc<CompilePool>, verbose: bool) -> Self {
        Self { device, pool, verbose, executor: None, unrepeatable: HashSet::new() }
    }

    /// A candidate that breaks the executor gets its failure, and the others start over.
    pub(super) async fn measure(
        &mut self,
        task: &Task,
        candidates: Vec<Candidate>,
        protocol: Protocol,
        stage: Stage,
    ) -> anyhow::Result<Vec<Outcome>> {
        let mut outcomes: Vec<Option<Outcome>> = vec![None; candidates.len()];
        loop {
            let open: Vec<usize> = (0..candidates.len()).filter(|&at| outcomes[at].is_none()).collect();
            if open.is_empty() {
                return Ok(outcomes.into_iter().flatten().collect());
            }
            let group = open.iter().map(|&at| candidates[at].clone()).collect();
            match self.attempt(task, group, protocol, stage).await? {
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
                            match self.attempt(task, vec![candidates[at].clone()], protocol, stage).await? {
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

    async fn attempt(
        &mut self,
        task: &Task,
        candidates: Vec<Candidate>,
        protocol: Protocol,
        stage: Stage,
    ) -> anyhow::Result<Attempt> {
        let rules = Rules { protocol, stage, may_repeat: !self.unrepeatable.contains(&task.digest) };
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

    /// The executor lives on only if it has measured.
    async fn ask(
        &mut self,
        task: &Task,
        candidates: Vec<Candidate>,
        rules: Rules,
    ) -> anyhow::Result<Result<Reply, Lost>> {
        // The executor times each launch itself. This limit is for one that is stuck in the driver.
        let launches = sampling::most_launches(rules.protocol, rules.stage) * candidates.len() as u32;
        let limit = SETUP_TIMEOUT + rules.protocol.timeout_ms.to_duration() * launches;
        let request = Request::Measure { problem: task.digest, candidates, rules };
        // Out of `self` meanwhile, so that a cancelled request leaves no half-spoken executor.
        let mut executor = match self.executor.take() {
            Some(executor) => executor,
            None => self.start().await?,
        };
        let mut reply = executor.ask(&request, limit).await;
        if let Ok(Reply::NotLoaded) = reply {
            let load = Request::Load {
                digest: task.digest,
                problem: task.problem.clone().into(),
                data: task.data.clone(),
            };
            set_up(&mut executor, &load).await.context("cannot load the problem's data")?;
            reply = executor.ask(&request, limit).await;
        }
        match reply {
            Ok(Reply::Measured(_)) => self.executor = Some(executor),
            _ => drop(executor.end().await),
        }
        Ok(reply)
    }

    async fn start(&self) -> anyhow::Result<Child> {
        let (sources, build) = executor::helper_build();
        let target = Target::MachineCode(self.device.class.attributes.architecture()?);
        let helpers = self.pool.compile((Digest::of(&sources), &sources), &build, target).await?;
        let helpers =
            helpers.with_context(|| format!("NVRTC cannot compile for the {}", self.device.class))?;
        let mut executor = Child::spawn(Role::Executor, self.verbose)?;
        let open = Request::Open { uuid: self.device.uuid.clone(), helpers };
        set_up(&mut executor, &open).await.with_context(|| format!("cannot open {}", self.device.uuid))?;
        Ok(executor)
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
