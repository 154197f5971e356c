//! Checks every configuration against the reference, as a test suite.

use anyhow::anyhow;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use tunefleet_client::Client;
use tunefleet_shared::problem::Input;
use tunefleet_shared::trial::{FailureKind, Protocol, Trial};
use tunefleet_shared::wire::{JobSettings, JobState, Search, Selector, StrategyName, StudyStatus};

use crate::embedded::{Devices, Embedded, Ended, LocalJob};
use crate::error::{Error, OrBadInput, Result};
use crate::inputs::{ReadOptions, Source};
use crate::job::{JobItem, with_needed_energy};
use crate::state::State;
use crate::{Tuner, results};

#[derive(Clone)]
pub struct VerifyOptions {
    pub reading: ReadOptions,
    /// Checks only a random sample of this many configurations.
    pub max_evals: Option<u64>,
    /// Selectors of devices. With none, all that suit take part.
    pub devices: Vec<String>,
    pub protocol: Protocol,
}

/// A verification whose inputs have been checked.
pub struct Verification {
    tuner: Tuner,
    devices: Devices,
    items: Vec<JobItem>,
    settings: JobSettings,
    _references: Option<TempDir>,
}

pub struct Verified {
    pub studies: Vec<VerifiedStudy>,
    pub was_interrupted: bool,
}

/// One problem on one device class.
pub struct VerifiedStudy {
    pub study: StudyStatus,
    pub failures: Vec<Trial>,
}

impl Tuner {
    pub async fn prepare_verification(
        &self,
        sources: &[Source],
        options: &VerifyOptions,
    ) -> Result<Verification> {
        let mut inputs = options.reading.read(sources, &self.events).or_bad_input()?;
        if let Some(input) = inputs.iter().find(|input| !input.problem.has_reference()) {
            return Err(Error::BadInput(anyhow!(
                "{}: there is no reference to verify against",
                input.path.display()
            )));
        }
        let real = self.open_devices_for(&inputs, &options.devices, false).await.or_bad_input()?;
        let references = self.machine.compute_foreign_references(&mut inputs).await.or_bad_input()?;
        let protocol = with_needed_energy(options.protocol, &inputs);
        let settings = JobSettings {
            search: Search {
                strategy: StrategyName::Random,
                max_evals: options.max_evals,
                ..Search::default()
            },
            protocol: Protocol { iterations: protocol.iterations.or(Some(1)), ..protocol },
            remeasure: true,
            ..JobSettings::default()
        };
        let item = |mut input: Input| {
            // Groups are tuned one after another, which leaves out most of their combinations.
            input.problem.space.groups.clear();
            let classes = real.iter().map(|device| device.device().class.clone());
            let suited = classes.filter(|class| input.problem.needs().runs_on(class.backend)).collect();
            JobItem::new(input, Selector::Classes(suited))
        };
        let items = inputs.into_iter().map(item).collect::<Vec<_>>();
        self.check_defaults_fit(&items, &real).await.or_bad_input()?;
        let devices = Devices { real, ..Devices::default() };
        Ok(Verification { tuner: self.clone(), devices, items, settings, _references: references })
    }
}

impl Verification {
    /// It stores no trials and writes no wisdom.
    pub async fn run(self, stop: &CancellationToken) -> Result<Verified> {
        let state = tunefleet_shared::files::scratch_folder()?;
        let embedded = Embedded::start(0, State::take_now(state.path())?, None).await?;
        let job =
            LocalJob { devices: self.devices, items: &self.items, settings: self.settings, wisdom: None };
        let Ended { status, worked, .. } = embedded.run(job, stop, &self.tuner.events).await?;
        let mut studies = Vec::new();
        for study in status.studies {
            studies.push(VerifiedStudy::collect(&embedded.client, study).await?);
        }
        worked.and(embedded.stop().await)?;
        Ok(Verified { studies, was_interrupted: status.job.state == JobState::Running })
    }
}

impl VerifiedStudy {
    async fn collect(client: &Client, study: StudyStatus) -> anyhow::Result<Self> {
        let mut failures = Vec::new();
        let keep_failure = |_: &StudyStatus, trial: &Trial| {
            failures.extend(trial.outcome.failure().map(|_| trial.clone()));
            Ok(())
        };
        results::for_each_trial(client, std::slice::from_ref(&study), keep_failure).await?;
        let finalists = study.finals().into_iter().flat_map(|finals| &finals.others);
        let is_new = |trial: &&Trial| failures.iter().all(|known| known.config != trial.config);
        let late: Vec<_> =
            finalists.filter(|trial| trial.outcome.failure().is_some()).filter(is_new).cloned().collect();
        failures.extend(late);
        Ok(Self { study, failures })
    }

    /// The failures, but for configurations that the device refuses to launch: those are not wrong.
    pub fn wrong(&self) -> impl Iterator<Item = &Trial> {
        let is_wrong = |trial: &&Trial| {
            trial.outcome.failure().is_some_and(|failure| failure.kind != FailureKind::LaunchError)
        };
        self.failures.iter().filter(is_wrong)
    }

    /// Whether the check could have failed at all.
    pub fn is_meaningful(&self) -> bool {
        self.study
            .finals()
            .and_then(|finals| finals.winner.outcome.timing())
            .is_some_and(|timing| timing.verified)
    }

    pub fn passes(&self) -> bool {
        self.is_meaningful() && self.study.tally.skipped == 0 && self.wrong().next().is_none()
    }
}
