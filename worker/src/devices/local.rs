//! A real device: the compile pool builds for it, and an executor process runs on it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use tokio::sync::Mutex;
use tunefleet_measure::{Candidate, Fault, Sampling, Step};
use tunefleet_shared::device::Device;
use tunefleet_shared::problem::{Argument, Binary, Geometry, Input, Launch};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{FailureKind, Millis, Outcome, Protocol, Stage};
use tunefleet_shared::{Digest, Invalid};

use super::disturbance::{Monitor, Verdict};
use super::reference::{self, Computed, ReferenceRun};
use crate::backends::{FoundDevice, TargetDevice, registry};
use crate::build::CompilePool;
use crate::process::{Executors, Supervisor};
use crate::task::Task;
use crate::worker_device::WorkerDevice;

/// How many outcomes are kept for configurations that turn out to be the same code with the same launch.
const REMEMBERED_OUTCOMES: usize = 20_000;
/// For how many problems a device keeps the outputs of the reference: as many as its executor keeps loaded.
const REMEMBERED_REFERENCES: usize = 3;

pub struct LocalDevice {
    found: FoundDevice,
    pool: Arc<CompilePool>,
    /// Lock shared by all back ends on one GPU. None for the processor.
    card_lock: Option<Arc<Mutex<()>>>,
    supervisor: Arc<Mutex<Supervisor>>,
    /// The newest comes first.
    references: Mutex<Vec<Arc<Computed>>>,
    monitor: Arc<Monitor>,
    /// Screening outcomes, by the study and the candidate's identity.
    measured: quick_cache::sync::Cache<Digest, Outcome>,
}

/// All there is to know about one configuration.
pub struct Inspection {
    /// One for each launch, or none if it was not built.
    pub launches: Vec<(Arc<Binary>, Geometry)>,
    pub outcome: Outcome,
}

impl LocalDevice {
    pub(super) fn new(
        found: FoundDevice,
        card_lock: Option<Arc<Mutex<()>>>,
        pool: Arc<CompilePool>,
        executors: Arc<Executors>,
        verbose: bool,
    ) -> Self {
        let monitor = found.card.clone().map(|card| {
            let pool = pool.clone();
            let kind = found.device.class.backend;
            Monitor::start(move || {
                registry::get(kind)?.disturbance(&card, 1 + pool.compilers.processes_on_cards())
            })
        });
        Self {
            supervisor: Mutex::new(Supervisor::new(executors, found.clone(), verbose)).into(),
            found,
            pool,
            card_lock,
            references: Mutex::default(),
            monitor: monitor.unwrap_or_default(),
            measured: quick_cache::sync::Cache::new(REMEMBERED_OUTCOMES),
        }
    }

    pub fn device(&self) -> &Device {
        &self.found.device
    }

    /// Opens the device in the background, ahead of its first task. A failure shows again then.
    pub fn warm_up(&self) {
        let supervisor = self.supervisor.clone();
        let support = build_support(self.pool.clone(), self.found.clone());
        tokio::spawn(async move { supervisor.lock().await.prepare(support).await });
    }

    /// Builds, checks and times one configuration as the finals would.
    pub async fn inspect(
        &self,
        task: &Task,
        config: &Config,
        protocol: Protocol,
    ) -> anyhow::Result<Inspection> {
        let candidate = match self.build(task, config, Stage::Finals).await {
            Ok(candidate) => candidate,
            Err(fault) => {
                return Ok(Inspection {
                    launches: Vec::new(),
                    outcome: Outcome::Failed(fault.into_failure()?),
                });
            }
        };
        let launches = candidate.steps.iter().map(|step| (step.binary.clone(), step.geometry)).collect();
        let mut outcomes = self.measure(task, vec![candidate], protocol, Stage::Finals).await?;
        Ok(Inspection { launches, outcome: outcomes.remove(0) })
    }

    /// Runs a configuration once, right or wrong, and writes the bytes of buffers to files.
    pub async fn save(
        &self,
        task: &Task,
        config: &Config,
        files: Vec<(usize, PathBuf)>,
    ) -> anyhow::Result<()> {
        let candidate = self.build(task, config, Stage::Finals).await.map_err(|fault| match fault {
            Fault::Config(failure) => anyhow!("{}: {}", failure.kind, failure.reason),
            Fault::Machine(error) => error,
        })?;
        let mut supervisor = self.open_supervisor().await?;
        self.exclusively(supervisor.save(&task.unchecked(), candidate, files)).await
    }

    /// Runs the problem's reference, and has the problem expect its outputs, which are written to `folder`.
    pub(super) async fn run_reference(&self, input: &mut Input, folder: &Path) -> anyhow::Result<()> {
        let mut outputs = Vec::new();
        if let Some(ReferenceRun { task, config, files }) = ReferenceRun::of(input, folder) {
            self.save(&task, &config, files.clone()).await.context("the reference fails")?;
            outputs = files;
        }
        Ok(reference::adopt_outputs(input, outputs)?)
    }

    /// The task with the outputs of its reference, which is run once. None if it has no reference to run.
    async fn with_reference(&self, task: &Task) -> anyhow::Result<Option<Arc<Computed>>> {
        if task.problem.reference.is_none() {
            return Ok(None);
        }
        let mut references = self.references.lock().await;
        if let Some(known) = references.iter().find(|computed| computed.origin == task.digest) {
            return Ok(Some(known.clone()));
        }
        let mut input =
            Input { path: PathBuf::new(), problem: (*task.problem).clone(), data: task.data.clone() };
        let files = tempfile::Builder::new().prefix("tunefleet-").tempdir()?;
        self.run_reference(&mut input, files.path()).await?;
        let computed = Arc::new(Computed { origin: task.digest, task: input.into(), _files: files });
        references.truncate(REMEMBERED_REFERENCES - 1);
        references.insert(0, computed.clone());
        Ok(Some(computed))
    }

    async fn open_supervisor(&self) -> anyhow::Result<tokio::sync::MutexGuard<'_, Supervisor>> {
        let mut supervisor = self.supervisor.lock().await;
        supervisor.prepare(build_support(self.pool.clone(), self.found.clone())).await?;
        Ok(supervisor)
    }

    /// Keeps other work off the card or, for the processor, off the machine.
    async fn exclusively<T>(&self, work: impl Future<Output = T>) -> T {
        match &self.card_lock {
            Some(card_lock) => {
                let _card = card_lock.lock().await;
                let _share_of_processor = self.pool.processor.read().await;
                work.await
            }
            None => {
                let _processor = self.pool.processor.write().await;
                work.await
            }
        }
    }

    /// Repeats a measurement that was disturbed, and flags it if it stays so.
    async fn measure_undisturbed(
        &self,
        task: &Task,
        candidates: &[Candidate],
        sampling: Sampling,
    ) -> anyhow::Result<Vec<Outcome>> {
        let computed = self.with_reference(task).await?;
        let task = computed.as_ref().map_or(task, |computed| &computed.task);
        let mut supervisor = self.open_supervisor().await?;
        let mut check = self.monitor.begin();
        loop {
            let mut outcomes = self.exclusively(supervisor.measure(task, candidates, sampling)).await?;
            let any_ran = outcomes.iter().any(|outcome| outcome.timing().is_some());
            let disturbed = match if any_ran { check.judge().await } else { Verdict::Undisturbed } {
                Verdict::Repeat => continue,
                Verdict::Flag(why) => Some(why),
                Verdict::Undisturbed => None,
            };
            for outcome in &mut outcomes {
                if let Outcome::Ok(timing) = outcome {
                    timing.disturbed.clone_from(&disturbed);
                }
            }
            return Ok(outcomes);
        }
    }

    /// Fails unless the device can and may run the task. The coordinator sends no other work, but the
    /// operator's choice of what may run does not rest on that.
    fn admit(&self, task: &Task) -> anyhow::Result<()> {
        let Device { class, reach, .. } = self.device();
        anyhow::ensure!(!task.problem.launches.is_empty(), "the problem is a recording, and has no kernel");
        anyhow::ensure!(
            task.problem.needs().are_met(class, *reach),
            "the {class} cannot or may not run this problem"
        );
        Ok(())
    }

    async fn build_step(
        &self,
        task: &Task,
        launch: &Launch,
        config: &Config,
        stage: Stage,
    ) -> Result<Step, Fault> {
        let mut binary = self.pool.build(task, launch, config, target_of(&self.found)).await?;
        // The finals time the code as the application would hand it to the driver.
        if stage == Stage::Finals && !binary.portable_image.is_empty() {
            binary = Arc::new(Binary { image: binary.portable_image.clone(), ..Binary::clone(&binary) });
        }
        let scope = task.problem.scope(&self.device().class.attributes);
        let pass = |argument: &Argument| argument.pass(scope, config);
        let step = || {
            let symbols = launch.symbols.iter().map(|(name, argument)| Ok((name.clone(), pass(argument)?)));
            Ok::<_, Invalid>(Step {
                binary,
                geometry: launch.geometry(scope, config)?,
                arguments: launch.arguments.iter().map(pass).collect::<Result<_, _>>()?,
                symbols: symbols.collect::<Result<_, Invalid>>()?,
                language: launch.language,
                returns: launch.returns,
            })
        };
        step().map_err(|error| Fault::config(FailureKind::LaunchError, error))
    }
}

impl WorkerDevice for LocalDevice {
    type Built = Candidate;

    fn device(&self) -> &Device {
        &self.found.device
    }

    fn build_width(&self) -> usize {
        self.pool.width()
    }

    async fn build(&self, task: &Task, config: &Config, stage: Stage) -> Result<Candidate, Fault> {
        self.admit(task)?;
        let mut candidate = Candidate { steps: Vec::new(), checker: None };
        for launch in &task.problem.launches {
            candidate.steps.push(self.build_step(task, launch, config, stage).await?);
        }
        if let Some(checker) = &task.problem.checker {
            candidate.checker = Some(self.build_step(task, checker, config, stage).await?);
        }
        Ok(candidate)
    }

    fn order(&self, task: &Task, configs: &mut [Config]) {
        self.pool.order(task, configs);
    }

    async fn prepare(&self, task: &Task) -> anyhow::Result<()> {
        self.admit(task)?;
        let computed = self.with_reference(task).await?;
        let mut supervisor = self.open_supervisor().await?;
        // On the processor, loading the data now would wait for the compilers, and hold them up.
        if self.card_lock.is_some() {
            self.exclusively(supervisor.load(computed.as_ref().map_or(task, |computed| &computed.task)))
                .await?;
        }
        Ok(())
    }

    async fn measure(
        &self,
        task: &Task,
        candidates: Vec<Candidate>,
        protocol: Protocol,
        stage: Stage,
    ) -> anyhow::Result<Vec<Outcome>> {
        let memo_key = match (candidates.as_slice(), task.brief.study) {
            ([], _) => return Ok(Vec::new()),
            ([only], Some(study)) if stage == Stage::Screening => Some(Digest::of(&(study, only.identity()))),
            _ => None,
        };
        let mut outcomes = match memo_key.and_then(|key| self.measured.get(&key)) {
            Some(known) => vec![known],
            None => {
                let mut sampling = Sampling::new(protocol, stage, &task.brief);
                sampling.is_erratic = self.card_lock.is_none() || task.problem.language().is_host_code();
                self.measure_undisturbed(task, &candidates, sampling).await?
            }
        };
        if let Some(key) = memo_key {
            self.measured.insert(key, outcomes[0].clone());
        }
        for (outcome, candidate) in outcomes.iter_mut().zip(&candidates) {
            add_build_details(outcome, candidate);
        }
        Ok(outcomes)
    }
}

fn target_of(found: &FoundDevice) -> TargetDevice<'_> {
    TargetDevice { attributes: &found.device.class.attributes, address: Some(&found.address) }
}

/// Compiles the kernels that the device's back end needs for its own work, if it has any.
async fn build_support(pool: Arc<CompilePool>, found: FoundDevice) -> anyhow::Result<Option<Arc<Binary>>> {
    let class = &found.device.class;
    let Some(code) = registry::get(class.backend)?.support_code() else { return Ok(None) };
    let built = pool.build_own_code(&code, target_of(&found)).await;
    built.map(Some).with_context(|| format!("cannot compile for the {class}"))
}

/// Adds to a timing what only the compiler knows.
fn add_build_details(outcome: &mut Outcome, candidate: &Candidate) {
    let Outcome::Ok(timing) = outcome else { return };
    let binaries = || candidate.steps.iter().map(|step| &step.binary);
    timing.compile_ms = Some(Millis(binaries().map(|binary| binary.compile_ms.0).sum()));
    if let Some(resources) = &mut timing.resources {
        resources.spill_bytes = binaries().filter_map(|binary| binary.spill_bytes()).max();
    }
}
