//! Tunes on this machine's devices, and merges the winners into a folder of wisdom.

mod plan;
mod timings;

use std::path::{Path, PathBuf};

use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;
use tunefleet_client::Client;
use tunefleet_shared::wire::{JobId, JobSettings, JobState, StrategyName, StudyStatus};
use tunefleet_shared::wisdom::Folder;
use tunefleet_worker::LocalDevice;

use self::plan::Plan;
use self::timings::Stopwatch;
pub use self::timings::Timings;
use crate::Tuner;
use crate::embedded::{Embedded, Ended, LocalJob};
use crate::error::{Error, OrBadInput, Result};
use crate::inputs::{ReplayOptions, Source};
use crate::job::{JobOptions, WisdomWriter, write_selectors};
use crate::results::ResultsFile;
use crate::state::{self, State};

/// How much of the compiled kernels a state folder keeps, unless the options say otherwise.
const DEFAULT_COMPILE_CACHE_BYTES: u64 = 2 << 30;

/// What to do where the folder has a record for the device and size already.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Conflict {
    /// Tune, and let the existing record compete in the finals.
    #[default]
    Combine,
    /// Tune, and replace the existing record unseen.
    Overwrite,
    /// Skip the problem.
    Ignore,
}

#[derive(Clone)]
pub struct TuneOptions {
    pub job: JobOptions,
    /// The folder of wisdom files.
    pub wisdom: PathBuf,
    pub conflict: Conflict,
    /// A file for every trial.
    pub results: Option<ResultsFile>,
    /// The folder of stored trials and compiled kernels. By default it is in the user's state folder.
    pub state: Option<PathBuf>,
    pub compile_cache_bytes: u64,
    /// Each is a device's position, the start of its UUID, or words of its name. With none, all that suit take part.
    pub devices: Vec<String>,
    /// Simulated devices, which take the place of the real ones.
    pub replay: ReplayOptions,
    /// The port of loopback on which to serve the dashboard, or 0 for any.
    pub dashboard: Option<u16>,
}

impl TuneOptions {
    /// The defaults, for wisdom in this folder.
    pub fn new(wisdom: impl Into<PathBuf>) -> Self {
        Self {
            job: JobOptions::default(),
            wisdom: wisdom.into(),
            conflict: Conflict::default(),
            results: None,
            state: None,
            compile_cache_bytes: DEFAULT_COMPILE_CACHE_BYTES,
            devices: Vec::new(),
            replay: ReplayOptions::default(),
            dashboard: None,
        }
    }
}

/// What a run has found, whether or not it came to its end.
#[derive(Default)]
pub struct Tuned {
    /// One for each problem and device class.
    pub studies: Vec<StudyStatus>,
    /// Whether it ended before its studies did. Its trials are kept, and the same request resumes it.
    pub is_unfinished: bool,
    /// What went wrong after it had begun.
    pub error: Option<anyhow::Error>,
}

/// A run whose inputs have been checked and whose state folder is open.
pub struct Tuning {
    tuner: Tuner,
    plan: Plan,
    settings: JobSettings,
    folder: Folder,
    results: Option<ResultsFile>,
    embedded: Embedded,
    job: Option<JobId>,
    stopwatch: Stopwatch,
}

impl Tuner {
    /// Tunes the problems until they are done or `stop` is cancelled.
    pub async fn tune(
        &self,
        sources: &[Source],
        options: &TuneOptions,
        stop: &CancellationToken,
    ) -> Result<Tuned> {
        let Some(mut tuning) = self.prepare_tuning(sources, options).await? else {
            return Ok(Tuned::default());
        };
        let mut tuned = tuning.run(stop).await?;
        let (_, closed) = tuning.close().await;
        tuned.error = tuned.error.or(closed.err());
        Ok(tuned)
    }

    /// The first step of [`Tuner::tune`]. It finds every fault in the input, and gives `None` if there is
    /// nothing to tune. Without sources, the recordings of the simulated devices are the problems.
    pub async fn prepare_tuning(&self, sources: &[Source], options: &TuneOptions) -> Result<Option<Tuning>> {
        let mut stopwatch = Stopwatch::start();
        let folder = Folder(options.wisdom.clone());
        let plan = Plan::make(self, sources, options, &folder).await.or_bad_input()?;
        stopwatch.lap("reading the inputs and finding the devices");
        if plan.items.is_empty() {
            return Ok(None);
        }
        let state = block_in_place(|| State::take(options.state.as_deref(), &self.events)).or_bad_input()?;
        self.machine
            .pool()
            .cache_in(state::binaries(&state.folder), options.compile_cache_bytes, None)
            .or_bad_input()?;
        plan.devices.real.iter().for_each(LocalDevice::warm_up);
        if options.job.search.strategy == StrategyName::Exhaustive {
            plan.start_first_builds(self.machine.pool());
        }
        self.check_defaults_fit(&plan.items, &plan.devices.real).await.or_bad_input()?;
        let overwrites = options.conflict == Conflict::Overwrite;
        let rivals = (!overwrites).then(|| folder.clone());
        let embedded = Embedded::start(options.dashboard.unwrap_or(0), state, rivals).await.or_bad_input()?;
        if options.dashboard.is_some() {
            self.events.note(format_args!("dashboard: {}", embedded.dashboard_url()));
        }
        stopwatch.lap("opening the state, compiling the defaults");
        let settings = JobSettings { force: overwrites, ..options.job.settings(&plan.items) };
        let results = options.results.clone();
        Ok(Some(Tuning {
            tuner: self.clone(),
            plan,
            settings,
            folder,
            results,
            embedded,
            job: None,
            stopwatch,
        }))
    }
}

impl Tuning {
    /// A client of the coordinator that runs it, for following its trials and proposing configurations.
    pub fn client(&self) -> &Client {
        &self.embedded.client
    }

    pub fn state_folder(&self) -> &Path {
        &self.embedded.state.folder
    }

    /// Tunes, delivers the winners and writes the results. It frees the devices, so it can be called only once.
    pub async fn run(&mut self, stop: &CancellationToken) -> Result<Tuned> {
        if self.job.is_some() {
            return Err(Error::BadInput(anyhow::anyhow!("it has been run already")));
        }
        let devices = std::mem::take(&mut self.plan.devices);
        let device_count = devices.all().count();
        let items = &self.plan.items;
        let wisdom = Some(WisdomWriter::new(items, self.folder.clone()));
        let job = LocalJob { devices, items, settings: self.settings, wisdom };
        let Ended { status, worked, ledger } = self.embedded.run(job, stop, &self.tuner.events).await?;
        self.job = Some(status.job.id);
        self.stopwatch.lap("tuning");
        self.stopwatch.break_down(&ledger, device_count);
        let selected =
            write_selectors(&self.embedded.coordinator, &status.studies, &self.folder, &self.tuner.events)
                .await;
        let written = match &self.results {
            Some(file) => file.write(&self.embedded.client, &status.studies).await,
            None => Ok(()),
        };
        let is_unfinished = status.job.state == JobState::Running;
        Ok(Tuned { studies: status.studies, is_unfinished, error: worked.and(selected).and(written).err() })
    }

    /// Stops the dashboard and releases the state folder. Returns where the time went, and whether closing succeeded.
    pub async fn close(mut self) -> (Timings, anyhow::Result<()>) {
        let removed = match self.job {
            Some(job) => self.embedded.remove_data(job).await,
            None => Ok(()),
        };
        let closed = removed.and(self.embedded.stop().await);
        self.stopwatch.lap("writing selectors and results, and closing");
        (self.stopwatch.finish(self.tuner.machine.pool().usage()), closed)
    }
}
