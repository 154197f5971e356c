//! Submits jobs to a coordinator, and follows them.

mod follow;
mod priors;
mod selectors;
mod wisdom_writer;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio_util::sync::CancellationToken;
use tunefleet_client::Client;
use tunefleet_shared::FileError;
use tunefleet_shared::problem::Input;
use tunefleet_shared::recording::Prior;
use tunefleet_shared::trial::{Millis, Protocol};
use tunefleet_shared::wire::{
    Channel, Entry, JobId, JobSettings, JobStatus, Publishing, Search, Selector, StrategyName, Submission,
};

pub(crate) use self::follow::{Follower, Polling};
use self::priors::PriorFile;
pub(crate) use self::selectors::write_selectors;
pub(crate) use self::wisdom_writer::WisdomWriter;
use crate::Tuner;
use crate::error::{Error, OrBadInput, Result};
use crate::event::Event;
use crate::inputs::{self, ReadOptions, Source};

/// The device time of a search that has no other end. It is the default of Kernel Launcher's `tune.py`.
const DEFAULT_SEARCH_TIME: Millis = Millis(15.0 * 60e3);
/// Adaptive sampling on a warm cache, with ten seconds for a launch.
pub const DEFAULT_PROTOCOL: Protocol =
    Protocol { iterations: None, timeout_ms: Millis(10e3), flush_l2: false, energy: false };

/// How the problems of a job are read, searched and measured, wherever it runs.
#[derive(Clone)]
pub struct JobOptions {
    pub reading: ReadOptions,
    /// Without a limit on time or trials, any but an exhaustive search gets 15 minutes.
    pub search: Search,
    pub protocol: Protocol,
    /// Whether to measure again what is already stored.
    pub remeasure: bool,
    /// Whether a winner must also pass the sanitizers.
    pub sanitize: bool,
    /// Whether an unverified winner may replace a verified record.
    pub force: bool,
    /// Whether the problems' counters are read only in the finals.
    pub counts_only_finalists: bool,
    /// Whether the winner and the default are profiled.
    pub profile: bool,
    /// Files of results or of wisdom from elsewhere, which steer the search.
    pub priors: Vec<PathBuf>,
    /// Of each key's sizes, only this many are tuned: those that stand best for all.
    pub max_sizes: Option<NonZero<usize>>,
}

impl Default for JobOptions {
    fn default() -> Self {
        Self {
            reading: ReadOptions::default(),
            search: Search::default(),
            protocol: DEFAULT_PROTOCOL,
            remeasure: false,
            sanitize: false,
            force: false,
            counts_only_finalists: false,
            profile: false,
            priors: Vec::new(),
            max_sizes: None,
        }
    }
}

impl JobOptions {
    pub(crate) fn settings(&self, items: &[JobItem]) -> JobSettings {
        let mut search = self.search;
        let has_an_end = search.max_evals.is_some()
            || search.fraction.is_some()
            || search.until_all
            || search.searcher_timeout_ms.is_some()
            || search.strategy == StrategyName::Exhaustive;
        if !has_an_end {
            search.time_ms.get_or_insert(DEFAULT_SEARCH_TIME);
        }
        let protocol = with_needed_energy(self.protocol, items.iter().map(|item| &item.input));
        JobSettings {
            search,
            protocol,
            remeasure: self.remeasure,
            sanitize: self.sanitize,
            force: self.force,
            counts_only_finalists: self.counts_only_finalists,
            profile: self.profile,
        }
    }

    /// An item for each input, with those of the priors that are of its space. Each prior must be of some input's.
    pub(crate) fn items(
        &self,
        inputs: Vec<Input>,
        devices: &Selector,
    ) -> std::result::Result<Vec<JobItem>, FileError> {
        let mut items: Vec<_> =
            inputs.into_iter().map(|input| JobItem::new(input, devices.clone())).collect();
        if self.counts_only_finalists && items.iter().all(|item| item.input.problem.counters().is_empty()) {
            let path = items.first().map(|item| item.input.path.clone()).unwrap_or_default();
            return Err(FileError::new(
                &path,
                "--count-only-finalists: no input names a counter; add one with --counter",
            ));
        }
        for path in &self.priors {
            let file = PriorFile::read(path)?;
            let mut is_used = false;
            for item in &mut items {
                let prior = file.prior_for(&item.input.problem);
                is_used |= prior.is_some();
                item.priors.extend(prior);
            }
            if !is_used {
                return Err(FileError::new(
                    path,
                    "--prior: it has no configuration with an input's parameters and values",
                ));
            }
        }
        Ok(items)
    }
}

/// Energy is measured wherever one of the problems reads it.
pub(crate) fn with_needed_energy<'a>(
    protocol: Protocol,
    inputs: impl IntoIterator<Item = &'a Input>,
) -> Protocol {
    Protocol {
        energy: protocol.energy || inputs.into_iter().any(|input| input.problem.needs_energy()),
        ..protocol
    }
}

/// What a job for a fleet has besides its [`JobOptions`].
#[derive(Clone, Default)]
pub struct FleetOptions {
    /// Only device classes with these words in their name take part. With none, all do.
    pub device_names: Vec<String>,
    /// Higher goes first, and jobs of one priority take turns.
    pub priority: i32,
}

/// One problem of a job, before it is uploaded.
pub(crate) struct JobItem {
    pub input: Input,
    pub devices: Selector,
    pub priors: Vec<Prior>,
}

impl JobItem {
    pub(crate) fn new(input: Input, devices: Selector) -> Self {
        Self { input, devices, priors: Vec::new() }
    }

    /// What is uploaded for a worker in this process, which reads the data where it is.
    pub(crate) fn without_data_files(&self) -> Self {
        let input = Input { data: BTreeMap::new(), ..self.input.clone() };
        Self { input, devices: self.devices.clone(), priors: self.priors.clone() }
    }
}

/// Uploads the problems with their data and priors, and returns a job's entries for them.
pub(crate) async fn upload(client: &Client, items: &[JobItem]) -> anyhow::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for JobItem { input, devices, priors } in items {
        entries.push(Entry {
            problem: client
                .upload(input)
                .await
                .with_context(|| format!("cannot upload {}", input.path.display()))?,
            devices: devices.clone(),
            incumbents: BTreeMap::new(),
            needs: input.problem.needs(),
            priors: client.upload_priors(priors).await?,
        });
    }
    client.name_inputs(&entries, items.iter().map(|item| &item.input)).await?;
    Ok(entries)
}

impl Tuner {
    /// Reads and uploads problems, for the client's channel. A folder stands for the problems in it. The submission
    /// can then be submitted, or become part of a schedule.
    pub async fn upload(
        &self,
        client: &Client,
        sources: &[Source],
        options: &JobOptions,
        fleet: &FleetOptions,
    ) -> Result<Submission> {
        if options.reading.checker_socket.is_some() {
            return Err(Error::BadInput(anyhow!(
                "a checker that runs in your own process cannot go to a fleet; give a reference, or a checker in C"
            )));
        }
        let sources = inputs::with_folders_opened(sources).or_bad_input()?;
        for source in &sources {
            if let Source::File(folder) = source
                && folder.is_dir()
            {
                self.events.note(format_args!(
                    "{} is skipped, as a folder beside the named files",
                    folder.display()
                ));
            }
        }
        let mut inputs = options.reading.read(&sources, &self.events).or_bad_input()?;
        inputs::keep_representatives(&mut inputs, options.max_sizes, &self.events);
        inputs.iter().for_each(|input| inputs::warn_of_uncomputable_on_typical(input, &self.events));
        let _references = self.machine.compute_foreign_references(&mut inputs).await.or_bad_input()?;
        let items = options.items(inputs, &Selector::Named(fleet.device_names.clone())).or_bad_input()?;
        let entries = upload(client, &items).await?;
        Ok(Submission {
            entries,
            settings: options.settings(&items),
            priority: fleet.priority,
            publishing: Publishing { channel: client.channel().clone(), ..Publishing::default() },
            ..Submission::default()
        })
    }

    /// Reports a job's progress until it ends or `stop` is cancelled, and returns its last status. It outlasts
    /// an outage of the coordinator.
    pub async fn follow(&self, client: &Client, job: JobId, stop: &CancellationToken) -> Result<JobStatus> {
        let mut follower =
            Follower { client, job, polling: Polling::Remote, wisdom: None, events: &self.events };
        Ok(follower.until_end(stop, async |_| Ok(None)).await?.status)
    }

    /// Like [`Tuner::follow`], but it fails if the job has not ended within `limit`. The job goes on.
    pub async fn follow_within(&self, client: &Client, job: JobId, limit: Duration) -> Result<JobStatus> {
        let followed = tokio::time::timeout(limit, self.follow(client, job, &CancellationToken::new())).await;
        followed.unwrap_or_else(|_| {
            self.events.send(Event::EndOfProgress);
            Err(Error::Failed(anyhow!(
                "job {job} has not ended by the deadline; it goes on until `tunefleet cancel {job}`"
            )))
        })
    }
}

/// The status of this job or, without one, of the latest in this channel or in any.
pub async fn status(client: &Client, job: Option<JobId>, channel: Option<&Channel>) -> Result<JobStatus> {
    let id = match job {
        Some(id) => id,
        None => client.jobs_of(channel).await?.first().context("there is no job yet").or_bad_input()?.id,
    };
    Ok(client.job(id).await?)
}
