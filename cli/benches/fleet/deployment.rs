//! PostgreSQL and a coordinator as processes, and the real worker with simulated devices in this one.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value as Json, json};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tunefleet_client::{Client, persist};
use tunefleet_shared::wire::{JobId, JobStatus};
use tunefleet_worker::{ExitPolicy, Worker};

use crate::simulated::Simulated;

const TOKEN: &str = "the-token-of-this-benchmark";
/// The unit of CPU time in /proc.
const TICKS_PER_SECOND: f64 = 100.0;
/// How often a job's status is fetched. A wall time is too long by up to this much.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Database {
    Postgres,
    Sqlite,
}

pub(crate) struct Deployment {
    /// The coordinator's command line.
    serve: String,
    folder: TempDir,
    url: String,
    client: Client,
    coordinator: Child,
    worker: Option<AbortOnDropHandle<anyhow::Result<()>>>,
}

fn postgres(action: &str, folder: &TempDir, port: u16) -> anyhow::Result<()> {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/service"));
    ensure!(command.args([action, "postgres"]).arg(folder.path()).arg(port.to_string()).status()?.success());
    Ok(())
}

fn tunefleet(folder: &TempDir, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tunefleet"));
    command
        .args(line.split(' '))
        .current_dir(folder)
        .env("TUNEFLEET_TOKEN", TOKEN)
        .env("TUNEFLEET_LOG", "warn");
    command
}

impl Deployment {
    /// The store is a folder, unless `TUNEFLEET_STORE` names another.
    pub(crate) async fn start(devices: usize) -> anyhow::Result<Self> {
        Self::start_on(Database::Postgres, devices).await
    }

    pub(crate) async fn start_on(kind: Database, devices: usize) -> anyhow::Result<Self> {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        let free_port = || anyhow::Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port());
        let (folder, database, port) = (tempfile::tempdir()?, free_port()?, free_port()?);
        let mut serve = format!("serve --allow-replay --state state --listen 127.0.0.1:{port}");
        if let Database::Postgres = kind {
            postgres("start", &folder, database)?;
            serve += &format!(" --database postgres://postgres@127.0.0.1:{database}/postgres");
        }
        let (coordinator, url) = (tunefleet(&folder, &serve).spawn()?, format!("http://127.0.0.1:{port}"));
        let mut this =
            Self { serve, client: Client::new(&url, TOKEN, None)?, folder, url, coordinator, worker: None };
        let mut worker =
            Worker::new(this.client.clone(), this.path("downloads"), u64::MAX, ExitPolicy::default())?;
        worker.add((0..devices).map(Simulated::new).collect()).await?;
        this.worker = Some(AbortOnDropHandle::new(tokio::spawn(worker.run(None, CancellationToken::new()))));
        Ok(this)
    }

    /// The coordinator, without the devices.
    pub(crate) async fn restart(&mut self) -> anyhow::Result<()> {
        self.worker = None;
        self.coordinator.kill().and_then(|()| self.coordinator.wait())?;
        self.coordinator = tunefleet(&self.folder, &self.serve).spawn()?;
        Ok(persist(|| self.client.jobs()).await.map(drop)?)
    }

    /// A page of the dashboard, and the time until its last byte.
    pub(crate) async fn open(&self, page: &str) -> anyhow::Result<(Duration, String)> {
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none())
            .build()?;
        let sign_in = http
            .post(format!("{}/ui/sign-in", self.url))
            .header("origin", &self.url)
            .body(format!("token={TOKEN}"));
        let signed_in = sign_in.header("content-type", "application/x-www-form-urlencoded").send().await?;
        let began = Instant::now();
        let request =
            http.get(format!("{}/ui/{page}", self.url)).header("cookie", &signed_in.headers()["set-cookie"]);
        let text = request.send().await?.text().await?;
        Ok((began.elapsed(), text))
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Submits all combinations of some parameters. Fixed ones bring them to eight, a usual number.
    pub(crate) fn submit(&self, widths: &[i64], arguments: Json) -> anyhow::Result<JobId> {
        let parameter = |(number, width)| json!({"name": format!("p{number}"), "values": Vec::from_iter(0..width), "default": 0});
        let capture = json!({
            "key": "benchmark",
            "problem_size": [1],
            "config_space": {"parameters": widths.iter().copied().chain([1; 8]).take(8).enumerate().map(parameter).collect::<Json>()},
            "kernel": {"name": "k", "source": "", "block_size": [1], "grid_size": [1]},
            "arguments": arguments,
        });
        std::fs::write(self.path("capture.json"), capture.to_string())?;
        let mut submit =
            tunefleet(&self.folder, &format!("submit capture.json -s exhaustive --server {}", self.url));
        Ok(JobId(String::from_utf8(submit.stderr(Stdio::inherit()).output()?.stdout)?.trim().parse()?))
    }

    pub(crate) async fn wait(
        &self,
        job: JobId,
        until: impl Fn(&JobStatus) -> bool,
    ) -> anyhow::Result<JobStatus> {
        loop {
            let status = self.client.job(job).await?;
            if until(&status) {
                return Ok(status);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Of the coordinator.
    pub(crate) fn cpu_seconds(&self) -> anyhow::Result<f64> {
        ticks(&format!("/proc/{}/stat", self.coordinator.id()), &[13, 14])
    }

    pub(crate) fn peak_megabytes(&self) -> anyhow::Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.coordinator.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
    }
}

/// With PostgreSQL and the simulated devices.
pub(crate) fn cpu_seconds_of_machine() -> anyhow::Result<f64> {
    ticks("/proc/stat", &[1, 2, 3, 6, 7])
}

fn ticks(path: &str, fields: &[usize]) -> anyhow::Result<f64> {
    let text = std::fs::read_to_string(path)?;
    let words: Vec<_> = text.split_whitespace().collect();
    fields.iter().map(|&field| Ok(words[field].parse::<f64>()? / TICKS_PER_SECOND)).sum()
}

impl Drop for Deployment {
    fn drop(&mut self) {
        let _ = self.coordinator.kill().and_then(|()| self.coordinator.wait());
        let _ = postgres("stop", &self.folder, 0);
    }
}
