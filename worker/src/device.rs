//! A real device: the compile pool builds for it, and an executor process runs on it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use tokio::sync::Mutex;
use tunefleet_cuda::Binary;
use tunefleet_shared::device::Device;
use tunefleet_shared::problem::{Argument, Geometry, Launch};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Failure, FailureKind, Millis, Outcome, Protocol, Stage};

use crate::backend::{Backend, Setback, Task};
use crate::compile::{CompilePool, Destination, OPENCL_COMPILERS};
use crate::executor::{Candidate, Engine, Step};
use crate::reference::Settled;
use crate::sampling::Sampling;
use crate::supervisor::Supervisor;
use crate::watch::{Verdict, Watch};
use tunefleet_shared::Digest;

/// How many outcomes are kept for configurations that turn out to be the same.
const REMEMBERED: usize = 20_000;

pub struct LocalDevice {
    device: Device,
    engine: Engine,
    pool: Arc<CompilePool>,
    /// Of its card. A device without one is the processor.
    turn: Option<Arc<Mutex<()>>>,
    supervisor: Arc<Mutex<Supervisor>>,
    pub(crate) settled: Mutex<Vec<Arc<Settled>>>,
    watch: Arc<Watch>,
    /// By the study, the machine code and the launches.
    measured: quick_cache::sync::Cache<Digest, Outcome>,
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
        card: Option<(String, Arc<Mutex<()>>)>,
        pool: Arc<CompilePool>,
        verbose: bool,
    ) -> Self {
        let (card, turn) = card.unzip();
        let supervisor =
            Mutex::new(Supervisor::new(device.clone(), engine.clone(), pool.clone(), verbose)).into();
        let shared = pool.clone();
        // Besides the executor, OpenCL's executor and compilers may be on the same card.
        let own = move || 1 + if shared.has_used_opencl() { 1 + OPENCL_COMPILERS as u32 } else { 0 };
        let watch = card.map(|uuid| Watch::start(uuid, own)).unwrap_or_default();
        Self {
            device,
            engine,
            pool,
            turn,
            supervisor,
            settled: Mutex::default(),
            watch,
            measured: quick_cache::sync::Cache::new(REMEMBERED),
        }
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

    /// Opens the device in the background, ahead of its first task. A failure shows again then.
    pub fn warm_up(&self) {
        let supervisor = self.supervisor.clone();
        tokio::spawn(async move { supervisor.lock().await.prepare().await });
    }

    /// Repeats a measurement that was disturbed, and in the end flags it.
    async fn measure_calmly(
        &self,
        task: &Task,
        candidates: &[Candidate],
        sampling: Sampling,
    ) -> anyhow::Result<Vec<Outcome>> {
        let settled = self.settle(task).await?;
        let (task, mut supervisor) =
            (settled.as_ref().map_or(task, |own| &own.task), self.supervisor.lock().await);
        supervisor.prepare().await?;
        let mut vigil = self.watch.begin();
        loop {
            let mut outcomes = self.alone(supervisor.measure(task, candidates.into(), sampling)).await?;
            let any_ran = outcomes.iter().any(|outcome| outcome.timing().is_some());
            let disturbed = match if any_ran { vigil.judge().await } else { Verdict::Calm } {
                Verdict::Repeat => continue,
                Verdict::Flag(why) => Some(why),
                Verdict::Calm => None,
            };
            for outcome in &mut outcomes {
                if let Outcome::Ok(timing) = outcome {
                    timing.disturbed.clone_from(&disturbed);
                }
            }
            return Ok(outcomes);
        }
    }

    fn admit(&self, task: &Task) -> anyhow::Result<()> {
        let Device { class, reach, .. } = &self.device;
        anyhow::ensure!(!task.problem.launches.is_empty(), "the problem is a recording, and has no kernel");
        // The coordinator sends no such work, and the operator's choice does not rest on that.
        anyhow::ensure!(
            task.problem.needs().are_met(class, *reach),
            "the {class} cannot or may not run this problem"
        );
        Ok(())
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
        self.admit(task).map_err(Setback::Machine)?;
        let problem = &task.problem;
        let mut candidate = Candidate { steps: Vec::new(), checker: None };
        for launch in &problem.launches {
            candidate.steps.push(self.step(task, launch, config, stage).await?);
        }
        if let Some(checker) = &problem.checker {
            candidate.checker = Some(self.step(task, checker, config, stage).await?);
        }
        Ok(candidate)
    }

    fn order(&self, task: &Task, configs: &mut [Config]) {
        self.pool.order(task, configs);
    }

    async fn prepare(&self, task: &Task) -> anyhow::Result<()> {
        self.admit(task)?;
        let settled = self.settle(task).await?;
        let mut supervisor = self.supervisor.lock().await;
        supervisor.prepare().await?;
        // On the processor this would wait for the compilers, and hold them up.
        match self.turn {
            Some(_) => self.alone(supervisor.load(settled.as_ref().map_or(task, |own| &own.task))).await,
            None => Ok(()),
        }
    }

    async fn measure(
        &self,
        task: &Task,
        candidates: Vec<Candidate>,
        protocol: Protocol,
        stage: Stage,
    ) -> anyhow::Result<Vec<Outcome>> {
        let twin = match (candidates.as_slice(), task.brief.study) {
            ([], _) => return Ok(Vec::new()),
            ([one], Some(study)) if stage == Stage::Screening => Some(Digest::of(&(study, one.identity()))),
            _ => None,
        };
        let mut outcomes = match twin.and_then(|key| self.measured.get(&key)) {
            Some(known) => vec![known],
            None => {
                let mut sampling = Sampling::new(protocol, stage, &task.brief);
                sampling.is_erratic = self.turn.is_none() || task.problem.language().is_host_code();
                self.measure_calmly(task, &candidates, sampling).await?
            }
        };
        twin.inspect(|&key| self.measured.insert(key, outcomes[0].clone()));
        for (outcome, candidate) in outcomes.iter_mut().zip(&candidates) {
            if let Outcome::Ok(timing) = outcome {
                let binaries = || candidate.steps.iter().map(|step| &step.binary);
                timing.compile_ms = Some(Millis(binaries().map(|binary| binary.compile_ms.0).sum()));
                timing.resources.iter_mut().for_each(|own| {
                    own.spill_bytes = binaries().filter_map(|binary| binary.spill_bytes()).max()
                });
            }
        }
        Ok(outcomes)
    }
}
