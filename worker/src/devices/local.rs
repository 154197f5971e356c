//! A real device: the compile pool builds for it, and an executor process runs on it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

use anyhow::{Context, anyhow};
use tokio::sync::Mutex;
use tunefleet_measure::recovery::{Interruption, evidence_in};
use tunefleet_measure::{Candidate, Fault, Sampling};
use tunefleet_shared::Digest;
use tunefleet_shared::device::{BackendKind, Device};
use tunefleet_shared::problem::{Binary, Geometry, Input, Problem};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Failure, Millis, Outcome, Protocol, Stage};
use tunefleet_shared::wire::{Brief, Finding, StudyId};

use super::assembly::{assemble, target_of};
use super::disturbance::{Monitor, Verdict};
use super::reference::{self, Computed, ReferenceRun};
use crate::backends::{FinalsCode, FoundDevice, registry};
use crate::build::CompilePool;
use crate::process::{Executors, LOADED_PROBLEMS, Supervisor};
use crate::task::Task;
use crate::worker_device::WorkerDevice;

/// How many outcomes are kept for configurations that turn out to be the same code with the same launch.
const REMEMBERED_OUTCOMES: usize = 20_000;

/// What all back ends on one GPU share.
#[derive(Default)]
pub(super) struct Card {
    /// It is held while anything runs on the card.
    turn: Mutex<()>,
    /// Each keeps an executor process on the card, which the others must not take for a stranger.
    backends_in_use: std::sync::Mutex<HashSet<BackendKind>>,
}

pub struct LocalDevice {
    found: FoundDevice,
    pool: Arc<CompilePool>,
    /// None for the processor.
    card: Option<Arc<Card>>,
    supervisor: Arc<Mutex<Supervisor>>,
    /// The outputs of the references of as many problems as the executor keeps loaded. The newest comes first.
    references: Mutex<Vec<Arc<Computed>>>,
    monitor: Arc<Monitor>,
    /// Screening outcomes, by the study and the candidate's identity.
    measured: quick_cache::sync::Cache<Digest, Outcome>,
    /// Crashes and wrong outputs at any stage, by the same.
    misbehaviours: quick_cache::sync::Cache<Digest, Failure>,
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
        card: Option<Arc<Card>>,
        pool: Arc<CompilePool>,
        executors: Arc<Executors>,
        verbose: bool,
    ) -> Self {
        let monitor = found.card.clone().zip(card.clone()).map(|(uuid, card)| {
            let pool = pool.clone();
            let kind = found.device.class.backend;
            Monitor::start(move || {
                let executors =
                    card.backends_in_use.lock().unwrap_or_else(PoisonError::into_inner).len() as u32;
                registry::get(kind)?
                    .disturbance(&uuid, executors.max(1) + pool.compilers.processes_on_cards())
            })
        });
        Self {
            supervisor: Mutex::new(Supervisor::new(executors, found.clone(), verbose)).into(),
            found,
            pool,
            card,
            references: Mutex::default(),
            monitor: monitor.unwrap_or_default(),
            measured: quick_cache::sync::Cache::new(REMEMBERED_OUTCOMES),
            misbehaviours: quick_cache::sync::Cache::new(REMEMBERED_OUTCOMES),
        }
    }

    pub fn device(&self) -> &Device {
        &self.found.device
    }

    /// What would keep it from tuning, or disturb its times. It is meant for a device that has not been used yet.
    pub async fn examine(&self) -> Vec<Finding> {
        self.pool.compilers.examine(&self.found).await.unwrap_or_else(|error| {
            vec![Finding::error(
                &self.device().class,
                format!("{error:#}"),
                "check its driver with the maker's own tools",
            )]
        })
    }

    /// What a user should know before this problem is tuned here.
    pub fn caveat(&self, problem: &Problem) -> Option<String> {
        let Device { class, toolchain, .. } = self.device();
        let backend = registry::get(class.backend).ok()?;
        match backend.finals_code(problem.language(), toolchain) {
            FinalsCode::PortableIsRefused(why) => Some(why),
            FinalsCode::AsScreened | FinalsCode::Portable => backend.caveat(),
        }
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
        let task =
            &Task { brief: Brief { counters: task.problem.counters(), ..Brief::default() }, ..task.clone() };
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
    pub(super) async fn run_reference(
        &self,
        input: &mut Input,
        folder: &Path,
        environment: Option<Digest>,
    ) -> anyhow::Result<()> {
        let mut outputs = Vec::new();
        if let Some(ReferenceRun { task, config, files }) = ReferenceRun::of(input, folder) {
            self.save(&Task { environment, is_reference: true, ..task }, &config, files.clone())
                .await
                .context("the reference fails")?;
            outputs = files;
        }
        Ok(reference::adopt_outputs(input, outputs)?)
    }

    /// The task with the outputs of its reference, which is run once. None if it has no reference to run.
    async fn with_reference(&self, task: &Task) -> anyhow::Result<Option<Arc<Computed>>> {
        if task.problem.reference.is_none() {
            return Ok(None);
        }
        let origin = Digest::of(&(task.digest, task.environment));
        let mut references = self.references.lock().await;
        if let Some(known) = references.iter().find(|computed| computed.origin == origin) {
            return Ok(Some(known.clone()));
        }
        let mut input =
            Input { path: PathBuf::new(), problem: (*task.problem).clone(), data: task.data.clone() };
        let files = tunefleet_shared::files::scratch_folder()?;
        self.run_reference(&mut input, files.path(), task.environment).await?;
        let computed = Arc::new(Computed { origin, task: input.into(), _files: files });
        references.truncate(LOADED_PROBLEMS - 1);
        references.insert(0, computed.clone());
        Ok(Some(computed))
    }

    async fn open_supervisor(&self) -> anyhow::Result<tokio::sync::MutexGuard<'_, Supervisor>> {
        if let Some(card) = &self.card {
            card.backends_in_use
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(self.device().class.backend);
        }
        let mut supervisor = self.supervisor.lock().await;
        supervisor.prepare(build_support(self.pool.clone(), self.found.clone())).await?;
        Ok(supervisor)
    }

    /// Keeps other work off the card or, for the processor, off the machine.
    async fn exclusively<T>(&self, work: impl Future<Output = T>) -> T {
        match &self.card {
            Some(card) => {
                let _turn = card.turn.lock().await;
                let _share_of_processor = self.pool.processor.read().await;
                work.await
            }
            None => {
                let _processor = self.pool.processor.write().await;
                work.await
            }
        }
    }

    /// Measures only those candidates that do something that no earlier one of the study has done.
    async fn screen(
        &self,
        task: &Task,
        study: StudyId,
        candidates: &[Candidate],
        sampling: Sampling,
    ) -> Result<Vec<Outcome>, Interruption> {
        let keys = keys_in(study, task, candidates);
        let mut known: HashMap<Digest, Outcome> =
            keys.iter().filter_map(|key| Some((*key, self.measured.get(key)?))).collect();
        let is_new = |&at: &usize| !known.contains_key(&keys[at]) && !keys[..at].contains(&keys[at]);
        let new: Vec<usize> = (0..keys.len()).filter(is_new).collect();
        if !new.is_empty() {
            let batch: Vec<_> = new.iter().map(|&at| candidates[at].clone()).collect();
            let outcomes =
                self.measure_undisturbed(task, &batch, sampling).await.map_err(|mut interruption| {
                    interruption.evidence.iter_mut().for_each(|(at, _)| *at = new[*at]);
                    interruption
                })?;
            for (&at, outcome) in new.iter().zip(outcomes) {
                self.measured.insert(keys[at], outcome.clone());
                known.insert(keys[at], outcome);
            }
        }
        Ok(keys.iter().map(|key| known[key].clone()).collect())
    }

    /// Repeats a measurement that was disturbed, and flags it if it stays so. A candidate that has crashed or
    /// computed wrongly takes no part in the repeat. Counters are read once all candidates have been timed.
    async fn measure_undisturbed(
        &self,
        task: &Task,
        candidates: &[Candidate],
        sampling: Sampling,
    ) -> Result<Vec<Outcome>, Interruption> {
        let computed = self.with_reference(task).await?;
        let with_outputs =
            computed.as_ref().map(|computed| Task { brief: task.brief.clone(), ..computed.task.clone() });
        let task = with_outputs.as_ref().unwrap_or(task);
        let mut supervisor = self.open_supervisor().await?;
        let mut check = self.monitor.begin();
        let mut outcomes: Vec<Option<Outcome>> = vec![None; candidates.len()];
        let disturbed = loop {
            let has_misbehaved =
                |at: &usize| outcomes[*at].as_ref().and_then(Outcome::misbehaviour).is_some();
            let open: Vec<usize> = (0..candidates.len()).filter(|at| !has_misbehaved(at)).collect();
            let group: Vec<_> = open.iter().map(|&at| candidates[at].clone()).collect();
            match self.exclusively(supervisor.measure(task, &group, sampling)).await {
                Ok(measured) => {
                    open.iter().zip(measured).for_each(|(&at, outcome)| outcomes[at] = Some(outcome))
                }
                Err(Interruption { cause, evidence: in_group }) => {
                    let mut evidence = evidence_in(outcomes.iter().map(Option::as_ref));
                    evidence.extend(in_group.into_iter().map(|(at, failure)| (open[at], failure)));
                    return Err(Interruption { cause, evidence });
                }
            }
            let any_ran = outcomes.iter().flatten().any(|outcome| outcome.timing().is_some());
            match if any_ran { check.judge().await } else { Verdict::Undisturbed } {
                Verdict::Repeat => {}
                Verdict::Flag(why) => break Some(why),
                Verdict::Undisturbed => break None,
            }
        };
        let mut outcomes: Vec<_> = outcomes.into_iter().flatten().collect();
        for (outcome, candidate) in outcomes.iter_mut().zip(candidates) {
            let Outcome::Ok(timing) = outcome else { continue };
            timing.disturbed.clone_from(&disturbed);
            if !task.brief.counters.is_empty() {
                match self.exclusively(supervisor.count(task, candidate, sampling.protocol)).await {
                    Ok(counters) => timing.counters = counters,
                    Err(crash) => *outcome = Outcome::Failed(crash),
                }
            }
        }
        Ok(outcomes)
    }

    /// What one configuration has done wrong also counts against all that are the same code with the same launch.
    fn share_misbehaviours(&self, task: &Task, candidates: &[Candidate], outcomes: &mut [Outcome]) {
        let Some(study) = task.brief.study else { return };
        let has_failure = outcomes.iter().any(|outcome| outcome.misbehaviour().is_some());
        if !has_failure && self.misbehaviours.is_empty() {
            return;
        }
        let keys = keys_in(study, task, candidates);
        for (at, failure) in evidence_in(outcomes.iter().map(Some)) {
            self.misbehaviours.insert(keys[at], failure);
        }
        for (key, outcome) in keys.iter().zip(outcomes) {
            if let Some(failure) = self.misbehaviours.get(key) {
                *outcome = Outcome::Failed(failure);
            }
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
}

impl WorkerDevice for LocalDevice {
    type Built = Candidate;

    fn device(&self) -> &Device {
        &self.found.device
    }

    fn build_width(&self) -> usize {
        self.pool.width()
    }

    fn screens_in_batches(&self) -> bool {
        self.card.is_some()
    }

    async fn environment(&self, task: &Task) -> anyhow::Result<Option<Digest>> {
        // A survey runs the problem's compilers.
        self.admit(task)?;
        self.pool.environment(task, self.device().class.backend).await.map(Some)
    }

    async fn build(&self, task: &Task, config: &Config, stage: Stage) -> Result<Candidate, Fault> {
        self.admit(task)?;
        assemble(&self.pool, &self.found, task, config, stage).await
    }

    fn order(&self, task: &Task, configs: &mut [Config]) {
        self.pool.order(task, configs);
    }

    async fn prepare(&self, task: &Task) -> anyhow::Result<()> {
        self.admit(task)?;
        if let Some(caveat) = self.caveat(&task.problem) {
            static ONCE: std::sync::Once = std::sync::Once::new();
            ONCE.call_once(|| tracing::info!("{caveat}"));
        }
        let computed = self.with_reference(task).await?;
        let mut supervisor = self.open_supervisor().await?;
        // On the processor, loading the data now would wait for the compilers, and hold them up.
        if self.card.is_some() {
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
    ) -> Result<Vec<Outcome>, Interruption> {
        let mut sampling = Sampling::new(protocol, stage, &task.brief);
        sampling.is_erratic = self.card.is_none() || task.problem.language().is_host_code();
        let mut outcomes = match task.brief.study {
            _ if candidates.is_empty() => Vec::new(),
            Some(study) if stage == Stage::Screening => {
                self.screen(task, study, &candidates, sampling).await?
            }
            _ => self.measure_undisturbed(task, &candidates, sampling).await?,
        };
        self.share_misbehaviours(task, &candidates, &mut outcomes);
        for (outcome, candidate) in outcomes.iter_mut().zip(&candidates) {
            add_build_details(outcome, candidate);
        }
        Ok(outcomes)
    }

    async fn sanitize(&self, task: &Task, config: &Config) -> anyhow::Result<Option<Failure>> {
        let flags = registry::get(self.device().class.backend)?.sanitizer_flags();
        let mut problem = task.problem.unchecked();
        for launch in &mut problem.launches {
            launch.flags.extend(flags.iter().map(|&flag| flag.into()));
        }
        let task = task.with_problem(problem);
        let candidate =
            self.build(&task, config, Stage::Finals).await.context("cannot build for the sanitizers")?;
        let mut supervisor = self.open_supervisor().await?;
        self.exclusively(supervisor.sanitize(&task, &candidate)).await
    }
}

/// For each candidate, a digest that is equal for those that do the same in a study.
fn keys_in(study: StudyId, task: &Task, candidates: &[Candidate]) -> Vec<Digest> {
    candidates.iter().map(|candidate| Digest::of(&(study, task.environment, candidate.identity()))).collect()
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
