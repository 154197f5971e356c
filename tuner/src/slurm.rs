//! Tunes on a Slurm cluster, with a coordinator on the login node for the length of one job.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::TempDir;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;
use tunefleet_coordinator::{Pool, Slurm, Tls};
use tunefleet_shared::device::{BackendKind, Reach};
use tunefleet_shared::problem::Input;
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{JobId, JobState, Selector, Submission};
use tunefleet_shared::wisdom::Folder;
use tunefleet_shared::{Digest, files};
use tunefleet_worker::host_name;

use crate::Tuner;
use crate::embedded::Embedded;
use crate::error::{OrBadInput, Result};
use crate::inputs::{self, Source};
use crate::job::{
    FleetOptions, Follower, JobItem, JobOptions, Polling, WisdomWriter, upload, write_selectors,
};
use crate::results::ResultsFile;
use crate::state::{self, State};
use crate::tune::Tuned;

/// A worker exits once it has been idle for this many of the pool's polls, so that the pool sees it working first.
const IDLE_POLLS: f64 = 3.0;
/// However quick the polls are, each counts as at least this long.
const MIN_IDLE_POLL: Millis = Millis(1000.0);

/// How workers are requested.
#[derive(Clone)]
pub struct Cluster {
    /// With none, Slurm's default partition is used.
    pub partitions: Vec<String>,
    /// By default one GPU, or nothing for host code.
    pub gres: Option<String>,
    pub account: Option<String>,
    /// The cores for each worker's compilers.
    pub cpus: u32,
    /// The length of each worker's allocation.
    pub time_limit: Millis,
    /// The most workers in each partition.
    pub max_workers: usize,
    /// How often Slurm is asked about the workers.
    pub poll: Millis,
    /// Lines of shell to run before each worker.
    pub setup: Vec<String>,
    pub sbatch_options: Vec<String>,
    pub worker_options: Vec<String>,
    /// The name under which the nodes reach this machine. By default it is the host name.
    pub host: Option<String>,
}

#[derive(Clone)]
pub struct SlurmOptions {
    pub job: JobOptions,
    pub fleet: FleetOptions,
    pub cluster: Cluster,
    /// The folder of wisdom files.
    pub wisdom: PathBuf,
    pub results: Option<ResultsFile>,
    /// The folder of stored trials, which the nodes must see too.
    pub state: Option<PathBuf>,
}

/// A run whose problems have been read. Nothing has been started or written yet.
pub struct SlurmPlan {
    tuner: Tuner,
    options: SlurmOptions,
    inputs: Vec<Input>,
    state_folder: PathBuf,
    listener: TcpListener,
    pub pools: BTreeMap<String, Pool>,
}

/// A run whose state folder is open.
pub struct SlurmRun {
    tuner: Tuner,
    options: SlurmOptions,
    items: Vec<JobItem>,
    state: State,
    listener: TcpListener,
    pools: BTreeMap<String, Pool>,
    _references: Option<TempDir>,
}

impl Tuner {
    /// Folders among the sources stand for the captures and problem files in them.
    pub fn plan_slurm(&self, sources: &[Source], options: SlurmOptions) -> Result<SlurmPlan> {
        let sources = inputs::with_folders_opened(sources).or_bad_input()?;
        let mut inputs = options.job.reading.read(&sources, &self.events).or_bad_input()?;
        inputs::keep_representatives(&mut inputs, options.job.max_sizes, &self.events);
        let state_folder = state::named_or_default(options.state.as_deref(), "slurm").or_bad_input()?;
        let listener = TcpListener::bind("0.0.0.0:0").context("cannot listen for workers")?;
        let server =
            format!("https://{}:{}", options.cluster.coordinator_host(), listener.local_addr()?.port());
        let pools = options.cluster.pools(&inputs, &server, &state_folder).or_bad_input()?;
        Ok(SlurmPlan { tuner: self.clone(), options, inputs, state_folder, listener, pools })
    }
}

impl SlurmPlan {
    /// Finds every remaining fault in the input, and waits for the state folder.
    pub async fn prepare(self) -> Result<SlurmRun> {
        let Self { tuner, options, mut inputs, state_folder, listener, pools } = self;
        let folder = Folder(options.wisdom.clone());
        folder.check_writable().or_bad_input()?;
        options
            .results
            .iter()
            .try_for_each(|file| file.check_writable(&inputs, &options.job.priors))
            .or_bad_input()?;
        let references = tuner.machine.compute_foreign_references(&mut inputs).await.or_bad_input()?;
        let state = block_in_place(|| State::take(Some(&state_folder), &tuner.events)).or_bad_input()?;
        let items =
            options.job.items(inputs, &Selector::Named(options.fleet.device_names.clone())).or_bad_input()?;
        for JobItem { input, .. } in &items {
            inputs::warn_of_uncomputable_on_typical(input, &tuner.events);
            folder.read(&input.problem).or_bad_input()?.damage().inspect(|damage| tuner.events.warn(damage));
        }
        Ok(SlurmRun { tuner, options, items, state, listener, pools, _references: references })
    }
}

impl SlurmRun {
    /// Tunes until the job is done, cannot go on, or `stop` is cancelled. Then it withdraws every request for workers.
    pub async fn run(self, stop: &CancellationToken) -> Result<Tuned> {
        let rivals = Some(Folder(self.options.wisdom.clone()));
        let key_folder = files::scratch_folder()?;
        let tls =
            Tls { certificate: state::certificate(&self.state.folder), key: key_folder.path().join("key") };
        write_certificate(&self.options.cluster.coordinator_host(), &tls)
            .context("cannot make a certificate")?;
        let embedded = Embedded::start_on(self.listener, Some(tls), self.state, rivals, self.pools).await?;
        drop(key_folder);
        let tuned = embedded
            .unless_storage_fails(tune(&self.tuner, &embedded, &self.items, &self.options, stop))
            .await;
        embedded.stop().await?;
        Ok(tuned?)
    }
}

/// Makes a certificate for this run alone, which vouches for itself.
fn write_certificate(host: &str, tls: &Tls) -> anyhow::Result<()> {
    let made = rcgen::generate_simple_self_signed([host.to_lowercase(), "127.0.0.1".into()])?;
    std::fs::write(&tls.key, made.signing_key.serialize_pem())?;
    Ok(files::replace(&tls.certificate, |mut file| file.write_all(made.cert.pem().as_bytes()))?)
}

async fn tune(
    tuner: &Tuner,
    embedded: &Embedded,
    items: &[JobItem],
    options: &SlurmOptions,
    stop: &CancellationToken,
) -> anyhow::Result<Tuned> {
    let client = &embedded.client;
    embedded.coordinator.forget_workers().await?;
    let submission = Submission {
        entries: upload(client, items).await?,
        settings: options.job.settings(items),
        priority: options.fleet.priority,
        scope: Some(Digest::of(&(&options.cluster.partitions, &options.cluster.gres))),
        ..Submission::default()
    };
    let job = embedded.submit_or_resume(&submission, &tuner.events).await?;
    cancel_other_jobs(embedded, job).await?;

    let folder = Folder(options.wisdom.clone());
    let wisdom = Some(WisdomWriter::new(items, folder.clone()));
    let mut follower =
        Follower { client, job, polling: Polling::RemoteWorkers, wisdom, events: &tuner.events };
    let followed =
        follower.until_end(stop, async |status| embedded.coordinator.dead_end(status).await).await?;
    let selected =
        write_selectors(&embedded.coordinator, &followed.status.studies, &folder, &tuner.events).await;
    let written = match &options.results {
        Some(file) => file.write(client, &followed.status.studies).await,
        None => Ok(()),
    };
    let removed = embedded.coordinator.remove_data(job).await;
    let is_unfinished = followed.status.job.state == JobState::Running;
    let dead_end = followed.dead_end.filter(|_| is_unfinished).map(anyhow::Error::msg);
    Ok(Tuned {
        studies: followed.status.studies,
        is_unfinished,
        error: selected.and(written).and(removed).err().or(dead_end),
    })
}

/// Other interrupted runs in the state folder would get workers too. Their trials stay.
async fn cancel_other_jobs(embedded: &Embedded, job: JobId) -> anyhow::Result<()> {
    for other in embedded.client.jobs().await? {
        if other.state == JobState::Running && other.id != job {
            drop(embedded.client.cancel(other.id).await);
        }
    }
    Ok(())
}

impl Cluster {
    fn coordinator_host(&self) -> String {
        self.host.clone().unwrap_or_else(host_name)
    }

    /// A pool for each partition.
    fn pools(
        &self,
        inputs: &[Input],
        server: &str,
        state_folder: &Path,
    ) -> anyhow::Result<BTreeMap<String, Pool>> {
        let needs: Vec<_> = inputs.iter().map(|input| input.problem.needs()).collect();
        let default_gres =
            if needs.iter().all(|need| need.backend == BackendKind::Host) { "" } else { "gpu:1" };
        // It is the user's own code, under the user's own account.
        let permission =
            needs.iter().any(|need| need.reach == Reach::HostCode).then(|| "--allow-host-code".to_owned());
        let certificate = std::path::absolute(state::certificate(state_folder))?;
        let own_options = [format!("--pinned-cert={}", certificate.display()), "--pass-env=*".into()];
        let pool = |partition: Option<&String>| {
            let slurm = Slurm {
                partition: partition.cloned(),
                gres: self.gres.clone().unwrap_or(default_gres.into()),
                account: self.account.clone(),
                cpus: self.cpus,
                options: self.sbatch_options.clone(),
                setup: self.setup.clone(),
                ..Slurm::default()
            };
            let pool = Pool {
                max_workers: self.max_workers,
                time_limit: self.time_limit,
                idle_exit: Millis(IDLE_POLLS * self.poll.0.max(MIN_IDLE_POLL.0)),
                poll: self.poll,
                worker_options: own_options
                    .iter()
                    .chain(&permission)
                    .chain(&self.worker_options)
                    .cloned()
                    .collect(),
                slurm: Some(slurm),
                ..Pool::default()
            };
            let name = partition.map_or("default", String::as_str);
            Ok((name.to_owned(), pool.complete(name, server, || Ok(state::pools(state_folder)))?))
        };
        let default = self.partitions.is_empty().then_some(None);
        self.partitions.iter().map(Some).chain(default).map(pool).collect()
    }
}
