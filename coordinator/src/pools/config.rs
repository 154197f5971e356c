//! A pool, as the settings file describes it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::ensure;
use k8s_openapi::api::core::v1::{PodTemplateSpec, Toleration};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use tunefleet_shared::trial::Millis;
use tunefleet_shared::{Digest, duration};

use super::{kubernetes, slurm};
use crate::error::check_name;

/// The command that starts this program, for Slurm's workers. It is set where the running executable is an interpreter.
pub static OWN_COMMAND: OnceLock<PathBuf> = OnceLock::new();

const MAX_WORKERS: usize = 10_000;

/// A kind of device, and how to get a worker for one.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Pool {
    pub max_workers: usize,
    /// The most requests that wait in the engine's queue.
    pub max_queued: usize,
    /// Of each worker's allocation.
    #[serde(deserialize_with = "time")]
    pub time_limit: Millis,
    #[serde(deserialize_with = "time")]
    pub idle_exit: Millis,
    /// Another worker is asked for only if each then has this much to do.
    #[serde(deserialize_with = "time")]
    pub work_per_worker: Millis,
    /// How often the engine is asked about requests, and the first wait after a failure.
    #[serde(deserialize_with = "time")]
    pub poll: Millis,
    /// While a schedule is active and no worker has come for this long, one is asked for, to see whether its
    /// driver has changed.
    #[serde(deserialize_with = "time")]
    pub probe_every: Millis,
    /// Where its workers reach the coordinator.
    pub server: Option<String>,
    /// More arguments of `tunefleet work`.
    pub worker_options: Vec<String>,
    pub slurm: Option<Slurm>,
    pub kubernetes: Option<Kubernetes>,
}

impl Default for Pool {
    fn default() -> Self {
        Self {
            max_workers: 4,
            max_queued: 2,
            time_limit: Millis(1800e3),
            idle_exit: Millis(30e3),
            work_per_worker: Millis(60e3),
            poll: Millis(10e3),
            probe_every: Millis(86_400e3),
            server: None,
            worker_options: Vec::new(),
            slurm: None,
            kubernetes: None,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Slurm {
    pub partition: Option<String>,
    /// Slurm's `--gres`, which asks for the GPU. Empty for none.
    pub gres: String,
    pub account: Option<String>,
    /// The cores of each worker, which compile while its device measures.
    pub cpus: u32,
    /// More arguments of `sbatch`.
    pub options: Vec<String>,
    /// Lines of shell that run before the worker.
    pub setup: Vec<String>,
    /// This program, as the nodes see it.
    pub program: Option<PathBuf>,
    /// For tokens and logs. The nodes must see it.
    pub folder: Option<PathBuf>,
}

impl Default for Slurm {
    fn default() -> Self {
        Self {
            partition: None,
            gres: "gpu:1".into(),
            account: None,
            cpus: 8,
            options: Vec::new(),
            setup: Vec::new(),
            program: None,
            folder: None,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Kubernetes {
    /// Without one, the coordinator's own.
    pub namespace: Option<String>,
    pub image: Option<String>,
    /// The resource of which a worker takes one. Empty for none.
    pub gpu_resource: String,
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
    /// Its first container is the worker.
    pub pod_template: PodTemplateSpec,
}

impl Default for Kubernetes {
    fn default() -> Self {
        Self {
            namespace: None,
            image: None,
            gpu_resource: "nvidia.com/gpu".into(),
            node_selector: BTreeMap::new(),
            tolerations: Vec::new(),
            pod_template: PodTemplateSpec::default(),
        }
    }
}

fn time<'de, D: Deserializer<'de>>(source: D) -> Result<Millis, D::Error> {
    Pool::parse_time(&String::deserialize(source)?).map_err(D::Error::custom)
}

impl Pool {
    /// A bare number is refused: Slurm reads it as minutes, and tunefleet as seconds.
    pub fn parse_time(text: &str) -> Result<Millis, String> {
        match text.trim().parse::<f64>() {
            Ok(_) => Err(format!("give `{text}` a unit, as in {text}m or {text}s")),
            Err(_) => duration::parse(text),
        }
    }

    /// Checks it, and fills in the coordinator's address and a folder where it names none.
    pub fn complete(
        mut self,
        name: &str,
        server: &str,
        folder: impl FnOnce() -> anyhow::Result<PathBuf>,
    ) -> anyhow::Result<Self> {
        check_name("a pool's name", name)?;
        ensure!(
            self.slurm.is_some() != self.kubernetes.is_some(),
            "it needs either a table `slurm` or a table `kubernetes`"
        );
        ensure!(
            [self.max_workers, self.max_queued].iter().all(|count| (1..=MAX_WORKERS).contains(count)),
            "max-workers and max-queued go from 1 to {MAX_WORKERS}"
        );
        ensure!(
            (60e3..=365.0 * 86_400e3).contains(&self.time_limit.0),
            "time-limit goes from a minute to a year"
        );
        ensure!(self.poll.0 <= 60e3, "poll is at most a minute");
        self.server.get_or_insert_with(|| server.to_owned());
        if let Some(slurm) = &mut self.slurm {
            slurm.folder = Some(std::path::absolute(slurm.folder.take().map_or_else(folder, Ok)?)?);
            slurm.program = Some(
                slurm
                    .program
                    .take()
                    .or_else(|| OWN_COMMAND.get().cloned())
                    .map_or_else(std::env::current_exe, Ok)?,
            );
        }
        self.dry_run(name)?;
        Ok(self)
    }

    /// What its engine would be given for one worker.
    pub fn dry_run(&self, name: &str) -> anyhow::Result<String> {
        const REQUEST: &str = "tunefleet-example";
        match (&self.slurm, &self.kubernetes) {
            (Some(settings), _) => slurm::dry_run(self, settings, REQUEST),
            (_, Some(settings)) => {
                Ok(serde_json::to_string_pretty(&kubernetes::job(name, self, settings, REQUEST)?)?)
            }
            (None, None) => anyhow::bail!("it has no engine"),
        }
    }

    /// All that a worker is started with, but for its token and its time limit.
    pub(super) fn arguments(&self) -> Vec<String> {
        let server = format!("--server={}", self.server.as_deref().unwrap_or_default());
        let own =
            ["work".into(), server, format!("--idle-exit={}s", self.idle_exit.0 / 1e3), "--scratch".into()];
        own.into_iter().chain(self.worker_options.iter().cloned()).collect()
    }

    /// Covers the settings that decide on which machines its workers run. When they change, the pool may have other
    /// devices, so it is asked for a worker to find out.
    pub(super) fn placement(&self) -> Digest {
        let slurm = self.slurm.as_ref().map(|own| (&own.partition, &own.gres, &own.options, &own.setup));
        Digest::of(&(slurm, &self.kubernetes, &self.worker_options))
    }

    pub(super) fn engine(&self) -> String {
        let (engine, kind, place) = match (&self.slurm, &self.kubernetes) {
            (Some(slurm), _) => ("Slurm", "partition", slurm.partition.as_ref()),
            (None, own) => ("Kubernetes", "namespace", own.as_ref().and_then(|own| own.namespace.as_ref())),
        };
        place.map_or(engine.into(), |place| format!("{engine}, {kind} {place}"))
    }
}
