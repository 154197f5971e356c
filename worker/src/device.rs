//! A real device: the compile pool builds for it, and an executor process runs on it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use tokio::sync::Mutex;
use tunefleet_cuda::Binary;
use tunefleet_shared::device::Device;
use tunefleet_shared::problem::{Argument, Geometry, Launch};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Failure, FailureKind, Outcome, Protocol, Stage};

use crate::backend::{Backend, Setback, Task};
use crate::compile::{CompilePool, Destination};
use crate::executor::{Candidate, Engine, Step};
use crate::reference::Settled;
use crate::supervisor::Supervisor;

pub struct LocalDevice {
    device: Device,
    engine: Engine,
    pool: Arc<CompilePool>,
    /// Of its card. A device without one is the processor.
    turn: Option<Arc<Mutex<()>>>,
    supervisor: Mutex<Supervisor>,
    pub(crate) settled: Mutex<Vec<Arc<Settled>>>,
}

/// All there is to know about one configuration.
pub struct Inspection {
    /// For each launch, if it was built.
    pub launches: Vec<(Arc<Binary>, Geometry)>,
    pub outcome: Outcome,
}

impl LocalDevice {
    pub(crate) fn new(
        device: Device,
        engine: Engine,
        turn: Option<Arc<Mutex<()>>>,
        pool: Arc<CompilePool>,
        verbose: bool,
    ) -> Self {
        let supervisor = Mutex::new(Supervisor::new(device.clone(), engine.clone(), pool.clone(), verbose));
        Self { device, engine, pool, turn, supervisor, settled: Mutex::default() }
    }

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
                let launches =
                    candidate.steps.iter().map(|step| (step.binary.clone(), step.geometry)).collect();
                let mut outcomes = self.measure(task, vec![candidate], protocol, Stage::Finals).await?;
                Ok(Inspection { launches, outcome: outcomes.remove(0) })
            }
        }
    }

    /// Runs a configuration once, right or wrong, and writes the bytes of buffers to files.
    pub async fn save(
        &self,
        task: &Task,
        config: &Config,
        files: Vec<(usize, PathBuf)>,
    ) -> anyhow::Result<()> {
        let candidate = match self.build(task, config, Stage::Finals).await {
            Ok(candidate) => candidate,
            Err(Setback::Machine(error)) => return Err(error),
            Err(Setback::Config(failure)) => return Err(anyhow!("{}: {}", failure.kind, failure.reason)),
        };
        let (mut supervisor, task) = (self.supervisor.lock().await, task.unchecked());
        supervisor.prepare().await?;
        self.alone(supervisor.save(&task, candidate, files)).await
    }

    /// Keeps other work off the card or, for the processor, off the machine.
    async fn alone<T>(&self, work: impl Future<Output = T>) -> T {
        match &self.turn {
            Some(turn) => {
                let _held = (turn.lock().await, self.pool.processor.read().await);
                work.await
            }
            None => {
                let _held = self.pool.processor.write().await;
                work.await
            }
        }
    }

    async fn step(
        &self,
        task: &Task,
        launch: &Launch,
        config: &Config,
        stage: Stage,
    ) -> Result<Step, Setback> {
        let attributes = &self.device.class.attributes;
        let opencl = if let Engine::Opencl(address) = self.engine { Some(address) } else { None };
        let binary = self.pool.build(task, launch, config, Destination { attributes, opencl, stage }).await?;
        let scope = task.problem.scope(attributes);
        let pass = |argument: &Argument| argument.pass(scope, config);
        let step = || {
            let symbols = launch
                .symbols
                .iter()
                .map(|(name, argument)| pass(argument).map(|passed| (name.clone(), passed)));
            Ok::<_, tunefleet_shared::Invalid>(Step {
                binary,
                geometry: launch.geometry(scope, config)?,
                arguments: launch.arguments.iter().map(pass).collect::<Result<_, _>>()?,
                symbols: symbols.collect::<Result<_, _>>()?,
                language: launch.language,
                returns: launch.returns,
            })
        };
        Ok(step().map_err(|error| Failure::new(FailureKind::LaunchError, error))?)
    }
}

impl Backend for LocalDevice {
    type Built = Candidate;

    fn device(&self) -> &Device {
        &self.device
    }

    fn build_width(&self) -> usize {
        self.pool.width()
    }

    async fn build(&self, task: &Task, config: &Config, stage: Stage) -> Result<Candidate, Setback> {
        let (problem, Device { class, reach, .. }) = (&task.problem, &self.device);
        if problem.launches.is_empty() {
            return Err(Setback::Machine(anyhow!("the problem is a recording, and has no kernel")));
        }
        // The coordinator sends no such work, and the operator's choice does not rest on that.
        if !problem.needs().are_met(class, *reach) {
            return Err(Setback::Machine(anyhow!("the {class} cannot or may not run this problem")));
        }
        let mut candidate = Candidate { steps: Vec::new(), checker: None };
        for launch in &problem.launches {
            candidate.steps.push(self.step(task, launch, config, stage).await?);
        }
        if let Some(checker) = &problem.checker {
            candidate.checker = Some(self.step(task, checker, config, stage).await?);
        }
        Ok(candidate)
    }

    async fn measure(
        &self,
        task: &Task,
        candidates: Vec<Candidate>,
        protocol: Protocol,
        stage: Stage,
    ) -> anyhow::Result<Vec<Outcome>> {
        if candidates.is_empty() {
            return Ok(Vec::new());
        }
        let settled = self.settle(task).await?;
        let (task, mut supervisor) =
            (settled.as_ref().map_or(task, |own| &own.task), self.supervisor.lock().await);
        supervisor.prepare().await?;
        self.alone(supervisor.measure(task, candidates, protocol, stage)).await
    }
}
