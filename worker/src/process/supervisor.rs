//! Keeps one device's executor process alive, and replaces it when a candidate brings it down.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::sync::Mutex;
use tunefleet_measure::recovery::{Attempt, Executor, Interruption, Recovery};
use tunefleet_measure::{Candidate, Fault, Rules, Sampling};
use tunefleet_shared::Digest;
use tunefleet_shared::counters::Counters;
use tunefleet_shared::device::BackendKind;
use tunefleet_shared::problem::Binary;
use tunefleet_shared::trial::{Failure, FailureKind, Outcome, Protocol, Stage};
use tunefleet_shared::wire::StudyId;

use super::child::{Child, ChildProgram, Lost};
use super::executor::{Reply, Request};
use super::journal::read_abort;
use super::protocol::Role;
use super::sanitizing::SanitizedRun;
use crate::backends::faults::death_of_executor;
use crate::backends::{FoundDevice, registry};
use crate::task::Task;

/// How long it may take to open the device, to upload a problem's data, or for the driver to compile.
const SET_UP_LIMIT: Duration = Duration::from_secs(600);
/// The profiler runs a kernel once for every few counters. A time limit allows for this many runs.
const MAX_PROFILER_RUNS: u32 = 100;
/// Once reading counters has ended the executor this often in a row, a study's further trials go without.
const MAX_COUNTING_FAULTS: u32 = 2;

/// Starts executor processes.
pub(crate) struct Executors {
    program: ChildProgram,
    /// One that was started before its device was known, with the back end whose driver it has started.
    standby: Arc<Mutex<Option<(BackendKind, Child)>>>,
}

impl Executors {
    pub(crate) fn new(program: ChildProgram) -> Self {
        Self { program, standby: Arc::default() }
    }

    /// Starts an executor and a back end's driver in the background, once `after` has succeeded. A failure
    /// is not reported here: it shows again when the device is opened.
    pub(crate) fn start_standby(
        &self,
        backend: BackendKind,
        after: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) {
        let Ok(mut standby) = self.standby.clone().try_lock_owned() else { return };
        let program = self.program.clone();
        tokio::spawn(async move {
            after.await?;
            let mut executor = Child::start(&program, Role::Executor, false).await?;
            set_up(&mut executor, &Request::StartDriver { backend, address: None }).await?;
            *standby = Some((backend, executor));
            anyhow::Ok(())
        });
    }

    /// An executor whose driver has been started for this device.
    async fn start(&self, found: &FoundDevice, verbose: bool) -> anyhow::Result<Child> {
        let backend = found.device.class.backend;
        let standby = self.standby.lock().await.take_if(|(started, _)| *started == backend && !verbose);
        let mut executor = match standby {
            Some((_, executor)) => executor,
            None => Child::start(&self.program, Role::Executor, verbose).await?,
        };
        set_up(&mut executor, &Request::StartDriver { backend, address: Some(found.address.clone()) })
            .await?;
        Ok(executor)
    }
}

pub(crate) struct Supervisor {
    executors: Arc<Executors>,
    found: FoundDevice,
    /// Whether what kernels print goes to standard error.
    verbose: bool,
    executor: Option<Child>,
    is_prepared: bool,
    /// The back end's own kernels.
    support: Option<Arc<Binary>>,
    /// The problems whose kernels break when they are launched on their own output.
    unrepeatable: HashSet<Digest>,
    counting_faults: Option<CountingFaults>,
}

/// The faults of the machine since counters were last read, within one study.
struct CountingFaults {
    study: Option<StudyId>,
    count: u32,
    last_reason: String,
}

impl Supervisor {
    pub(crate) fn new(executors: Arc<Executors>, found: FoundDevice, verbose: bool) -> Self {
        Self {
            executors,
            found,
            verbose,
            executor: None,
            is_prepared: false,
            support: None,
            unrepeatable: HashSet::new(),
            counting_faults: None,
        }
    }

    /// Opens the device, unless that is done. It must come before any other request. `support` compiles the
    /// back end's own kernels, which happens while the driver starts.
    pub(crate) async fn prepare(
        &mut self,
        support: impl Future<Output = anyhow::Result<Option<Arc<Binary>>>>,
    ) -> anyhow::Result<()> {
        if !self.is_prepared {
            let (support, started) = tokio::join!(support, self.executors.start(&self.found, self.verbose));
            self.support = support?;
            self.executor = Some(self.open(started).await?);
            self.is_prepared = true;
        }
        Ok(())
    }

    /// Has the executor load the task's data, unless it has. Data whose precision is tuned waits for its candidates.
    pub(crate) async fn load(&mut self, task: &Task) -> anyhow::Result<()> {
        if task.problem.has_tuned_precision() {
            return Ok(());
        }
        // An executor that has died meanwhile is replaced by the next request.
        let _answer_or_lost = self.send(task, &Request::Has(task.digest), SET_UP_LIMIT).await?;
        Ok(())
    }

    /// Gives an outcome for each candidate.
    pub(crate) async fn measure(
        &mut self,
        task: &Task,
        candidates: &[Candidate],
        sampling: Sampling,
    ) -> Result<Vec<Outcome>, Interruption> {
        let may_repeat = !self.unrepeatable.contains(&task.digest);
        let mut recovery = Recovery::new(
            Group { supervisor: self, task, candidates },
            candidates.len(),
            sampling,
            may_repeat,
        );
        let outcomes = recovery.measure().await;
        if !recovery.may_repeat {
            self.unrepeatable.insert(task.digest);
        }
        outcomes
    }

    /// Reads the counters that the task's brief names. It fails only if the candidate crashes. Any other trouble
    /// leaves the counters missing, so that tuning goes on.
    pub(crate) async fn count(
        &mut self,
        task: &Task,
        candidate: &Candidate,
        protocol: Protocol,
    ) -> Result<Counters, Failure> {
        let study = task.brief.study;
        let earlier = self.counting_faults.as_ref().filter(|faults| faults.study == study);
        if let Some(faults) = earlier.filter(|faults| faults.count >= MAX_COUNTING_FAULTS) {
            return Ok(Counters::missing(&faults.last_reason));
        }
        let earlier_faults = earlier.map_or(0, |faults| faults.count);
        let request = Request::Count {
            problem: task.digest,
            candidate: candidate.clone(),
            counters: task.brief.counters.clone(),
            has_cold_cache: protocol.flush_l2,
        };
        let limit = SET_UP_LIMIT + protocol.timeout_ms.to_duration() * MAX_PROFILER_RUNS;
        let reason = match self.send(task, &request, limit).await {
            Ok(Ok(Reply::Counted(counters))) => {
                self.counting_faults = None;
                if candidate.leaves_state() {
                    self.end_executor().await;
                }
                return Ok(counters);
            }
            Ok(Ok(_)) => "the executor process has counted nothing".to_owned(),
            Ok(Err(lost)) => format!("under the profiler, the executor process {lost}"),
            Err(error) => match error.downcast_ref() {
                Some(Fault::Config(failure)) if failure.is_misbehaviour() => return Err(failure.clone()),
                _ => format!("{error:#}"),
            },
        };
        let counters = Counters::missing(&reason);
        self.counting_faults = Some(CountingFaults { study, count: earlier_faults + 1, last_reason: reason });
        Ok(counters)
    }

    /// Launches a candidate once, and writes buffers to files.
    pub(crate) async fn save(
        &mut self,
        task: &Task,
        candidate: Candidate,
        files: Vec<(usize, PathBuf)>,
    ) -> anyhow::Result<()> {
        let leaves_state = candidate.leaves_state();
        let request = Request::Save { problem: task.digest, candidate, files, limit: SET_UP_LIMIT };
        self.send(task, &request, 2 * SET_UP_LIMIT).await?.context("the executor process")?;
        if leaves_state {
            self.end_executor().await;
        }
        Ok(())
    }

    /// What the first of the back end's sanitizers finds that finds anything.
    pub(crate) async fn sanitize(
        &mut self,
        task: &Task,
        candidate: &Candidate,
    ) -> anyhow::Result<Option<Failure>> {
        // The device may not have room for the problem twice, or may admit only one process.
        self.end_executor().await;
        let run = SanitizedRun {
            program: &self.executors.program,
            found: &self.found,
            support: self.support.clone(),
            task,
            candidate,
        };
        for sanitizer in registry::get(self.found.device.class.backend)?.sanitizers(candidate)? {
            if let Some(finding) = run.under(&sanitizer).await? {
                return Ok(Some(finding));
            }
        }
        Ok(None)
    }

    async fn attempt(
        &mut self,
        task: &Task,
        mut candidates: Vec<Candidate>,
        rules: Rules,
    ) -> anyhow::Result<Attempt> {
        let isolates_kernels =
            registry::get(self.found.device.class.backend)?.capabilities().isolates_kernels;
        let leaves_state = candidates.iter().any(Candidate::leaves_state);
        // No candidate is screened in a process that the one before it may have changed.
        if rules.sampling.stage == Stage::Screening && (leaves_state || !isolates_kernels) {
            candidates.truncate(1);
        }
        // The executor times each launch itself. This limit is for one that is stuck in the driver.
        let launches = (rules.most_launches() * candidates.len()) as u32;
        let limit = SET_UP_LIMIT + rules.sampling.protocol.timeout_ms.to_duration() * launches;
        let journal_folder = tunefleet_shared::files::scratch_folder()?;
        let journal = journal_folder.path().join("journal");
        std::fs::File::create(&journal)?;
        let request =
            Request::Measure { problem: task.digest, candidates, rules, journal: journal.to_path_buf() };
        let outcomes = match self.send(task, &request, limit).await? {
            Ok(Reply::Measured(outcomes)) => outcomes,
            Ok(Reply::Aborted(abort)) => return Ok(Attempt::Aborted(abort)),
            Ok(Reply::Done | Reply::NotLoaded | Reply::Counted(_)) => {
                bail!("the executor process has measured nothing")
            }
            Err(lost) => {
                let fault = match lost {
                    Lost::Hung(_) => {
                        Fault::config(FailureKind::Timeout, format!("the executor process {lost}"))
                    }
                    Lost::Died(status) => death_of_executor(status),
                };
                return Ok(match read_abort(&journal, fault) {
                    Ok(abort) => Attempt::Aborted(abort),
                    Err(unexplained) => Attempt::Lost(unexplained.into_failure()?),
                });
            }
        };
        let may_be_damaged = !isolates_kernels && outcomes.iter().any(|outcome| outcome.failure().is_some());
        if may_be_damaged || leaves_state {
            self.end_executor().await;
        }
        Ok(Attempt::Measured(outcomes))
    }

    /// The next request starts a new one.
    async fn end_executor(&mut self) {
        if let Some(mut executor) = self.executor.take() {
            executor.end().await;
        }
    }

    /// Sends a request about a task, which is loaded first if need be. The executor lives on only if it has
    /// done what it was asked.
    async fn send(
        &mut self,
        task: &Task,
        request: &Request,
        limit: Duration,
    ) -> anyhow::Result<Result<Reply, Lost>> {
        // It is out of `self` meanwhile, so that a cancelled request leaves no executor that still owes an answer.
        let mut executor = match self.executor.take() {
            Some(executor) => executor,
            None => self.open(self.executors.start(&self.found, self.verbose).await).await?,
        };
        let mut answer: Result<Result<Reply, Fault>, Lost> = executor.ask(request, limit).await;
        if let Ok(Ok(Reply::NotLoaded)) = answer {
            let load = Request::Load {
                digest: task.digest,
                problem: task.problem.clone(),
                data: task.data.clone(),
                precisions: request.precisions(),
            };
            set_up(&mut executor, &load).await.context("cannot load the problem's data")?;
            answer = executor.ask(request, limit).await;
        }
        match answer {
            Ok(Ok(Reply::Measured(_) | Reply::Counted(_) | Reply::Done)) => self.executor = Some(executor),
            _ => _ = executor.end().await,
        }
        match answer {
            Ok(reply) => Ok(Ok(reply?)),
            Err(lost) => Ok(Err(lost)),
        }
    }

    async fn open(&self, started: anyhow::Result<Child>) -> anyhow::Result<Child> {
        let FoundDevice { device, address, .. } = &self.found;
        let cannot_open = || format!("cannot open {}", device.uuid);
        let mut executor = started.with_context(cannot_open)?;
        let request = Request::Open {
            backend: device.class.backend,
            address: address.clone(),
            support: self.support.clone(),
            has_guards: true,
        };
        set_up(&mut executor, &request).await.with_context(cannot_open)?;
        Ok(executor)
    }
}

/// The candidates of one measurement, on the supervisor's executor.
struct Group<'a> {
    supervisor: &'a mut Supervisor,
    task: &'a Task,
    candidates: &'a [Candidate],
}

impl Executor for Group<'_> {
    async fn attempt(&mut self, group: &[usize], rules: Rules) -> anyhow::Result<Attempt> {
        let candidates = group.iter().map(|&at| self.candidates[at].clone()).collect();
        self.supervisor.attempt(self.task, candidates, rules).await
    }
}

/// Sends a request in which no user's kernel runs, so that any failure is the machine's.
pub(super) async fn set_up(executor: &mut Child, request: &Request) -> anyhow::Result<()> {
    let answer: Result<Reply, Fault> =
        executor.ask(request, SET_UP_LIMIT).await.context("the executor process")?;
    answer?;
    Ok(())
}
