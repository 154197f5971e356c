//! Starts coordinators and workers, and looks into their store.

use std::fs::File;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use object_store::ObjectStoreExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value as Json;
use tunefleet_client::Client;
use tunefleet_shared::wire::{JobId, JobState, JobStatus};

use crate::ports::reserve_port;
use crate::support::*;

pub(crate) const TOKEN: &str = "the-admin-token-of-this-test";
/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub(crate) enum Storage {
    Embedded,
    /// Ports on loopback, of servers from `.ci/service`.
    Services {
        postgres: u16,
        s3: u16,
    },
}

impl Storage {
    pub(crate) fn shared_services() -> Self {
        let port = |name| std::env::var(name).unwrap_or_else(|_| panic!("set {name}")).parse().unwrap();
        Self::Services { postgres: port("TUNEFLEET_TEST_POSTGRES_PORT"), s3: port("TUNEFLEET_TEST_S3_PORT") }
    }
}

/// Killed when it is dropped.
pub(crate) struct Process(pub Child);

impl Process {
    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub(crate) async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub(crate) struct TestFleet {
    pub coordinator: Option<Process>,
    pub scratch: Scratch,
    pub port: u16,
    pub url: String,
    pub client: Client,
    storage: Storage,
    /// Of its database and its bucket.
    pub name: String,
    /// Even with PostgreSQL.
    pub store_in_folder: bool,
    /// For every command.
    pub variables: Vec<(&'static str, std::path::PathBuf)>,
}

impl TestFleet {
    pub(crate) fn new(storage: Storage) -> Self {
        let (name, port) = (format!("test{:x}", rand::random::<u64>()), reserve_port());
        if let Storage::Services { postgres, s3 } = storage {
            let database = format!("createdb -h 127.0.0.1 -p {postgres} -U postgres {name}");
            let bucket = format!(
                "curl -sSf --noproxy * -X PUT --aws-sigv4 aws:amz:us-east-1:s3 -u test-key:test-secret \
                 -H x-amz-content-sha256:UNSIGNED-PAYLOAD http://127.0.0.1:{s3}/{name}"
            );
            for line in [database, bucket] {
                let mut words = line.split_whitespace();
                assert!(
                    Command::new(words.next().unwrap()).args(words).status().unwrap().success(),
                    "{line}"
                );
            }
        }
        let url = format!("http://127.0.0.1:{port}");
        Self {
            coordinator: None,
            scratch: Scratch::new(),
            port,
            client: Client::new(&url, TOKEN, None).unwrap(),
            url,
            storage,
            name,
            store_in_folder: matches!(storage, Storage::Embedded),
            variables: Vec::new(),
        }
    }

    pub(crate) async fn serving(storage: Storage, options: &str) -> Self {
        let mut fleet = Self::new(storage);
        fleet.start(options).await;
        fleet
    }

    pub(crate) async fn start(&mut self, options: &str) {
        // A coordinator that is still running holds the state folder and the port, so it must end first.
        self.coordinator = None;
        self.coordinator = Some(self.serve(self.port, options));
        eventually("the coordinator", async || {
            assert!(
                self.coordinator.as_mut().unwrap().0.try_wait().unwrap().is_none(),
                "{}",
                self.scratch.read("log")
            );
            self.client.jobs().await.ok()
        })
        .await;
    }

    pub(crate) fn serve(&self, port: u16, options: &str) -> Process {
        let mut command = self.command(&format!(
            "serve --listen 127.0.0.1:{port} --state state --store {} {options}",
            self.store()
        ));
        command.env("TUNEFLEET_TEST_DIE_AT", "state/die-at");
        if let Storage::Services { postgres, .. } = self.storage {
            command.arg(format!("--database=postgres://postgres:hush@127.0.0.1:{postgres}/{}", self.name));
        }
        self.in_background(command)
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.scratch.command(line);
        command.envs(self.variables.iter().cloned());
        command.env("TUNEFLEET_SERVER", &self.url).env("TUNEFLEET_TOKEN", TOKEN).env("NO_PROXY", "127.0.0.1");
        if let Storage::Services { s3, .. } = self.storage {
            command.env("AWS_ENDPOINT", format!("http://127.0.0.1:{s3}")).env("AWS_REGION", "us-east-1");
            command.env("AWS_ACCESS_KEY_ID", "test-key").env("AWS_SECRET_ACCESS_KEY", "test-secret");
        }
        command
    }

    pub(crate) fn store(&self) -> String {
        if self.store_in_folder { "state/store".into() } else { format!("s3://{}/some/prefix", self.name) }
    }

    /// The bucket, unless the store is a folder.
    fn bucket(&self) -> Option<AmazonS3> {
        let (Storage::Services { s3, .. }, false) = (self.storage, self.store_in_folder) else { return None };
        let store =
            AmazonS3Builder::new().with_endpoint(format!("http://127.0.0.1:{s3}")).with_allow_http(true);
        let store = store
            .with_bucket_name(&self.name)
            .with_access_key_id("test-key")
            .with_secret_access_key("test-secret");
        Some(store.build().unwrap())
    }

    pub(crate) async fn object(&self, path: &str) -> Option<String> {
        let Some(bucket) = self.bucket() else {
            return std::fs::read_to_string(self.scratch.path(&format!("state/store/{path}"))).ok();
        };
        let object = bucket.get(&format!("some/prefix/{path}").into()).await.ok()?;
        String::from_utf8(object.bytes().await.ok()?.into()).ok()
    }

    pub(crate) async fn put_object(&self, path: &str, text: &'static str) {
        match self.bucket() {
            Some(bucket) => {
                drop(bucket.put(&format!("some/prefix/{path}").into(), text.into()).await.unwrap())
            }
            None => self.scratch.write(&format!("state/store/{path}"), text),
        }
    }

    /// No coordinator may be running.
    pub(crate) fn back_up_database(&self) {
        self.on_database(
            "mkdir backup && cp state/tunefleet.db* backup",
            "pg_dump $SERVER -Fc $NAME >backup",
        );
    }

    /// Replaces the database by its backup, or by an empty one. The store stays.
    pub(crate) fn lose_database(&self, has_backup: bool) {
        self.on_database("rm state/tunefleet.db*", "dropdb $SERVER --force $NAME && createdb $SERVER $NAME");
        if has_backup {
            self.on_database("cp backup/* state", "pg_restore $SERVER -d $NAME backup");
        }
    }

    fn on_database(&self, for_sqlite: &str, for_postgres: &str) {
        let mut shell = Command::new("sh");
        match self.storage {
            Storage::Embedded => shell.args(["-c", for_sqlite]),
            Storage::Services { postgres, .. } => shell
                .args(["-c", for_postgres])
                .env("SERVER", format!("-h 127.0.0.1 -p {postgres} -U postgres")),
        };
        assert!(shell.env("NAME", &self.name).current_dir(self.scratch.path("")).status().unwrap().success());
    }

    pub(crate) fn run(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    /// All such processes write to the file `log`.
    pub(crate) fn in_background(&self, mut command: Command) -> Process {
        let log = File::options().create(true).append(true).open(self.scratch.path("log")).unwrap();
        Process(command.stdout(Stdio::null()).stderr(log).spawn().unwrap())
    }

    pub(crate) fn work(&self, options: &str) -> Process {
        self.in_background(self.command(&format!("work {options}")))
    }

    pub(crate) async fn devices_join(&self, count: usize) {
        eventually("the devices", async || (self.client.devices().await.ok()?.len() == count).then_some(()))
            .await;
    }

    /// Submits a capture with this many values of `A`.
    pub(crate) fn submit(&self, key: &str, values: i64, options: &str) -> JobId {
        self.scratch.write("job.json", capture(key, 1, [values, 1]).to_string());
        JobId(
            self.run(&format!("submit job.json -s exhaustive {options}"))
                .exits(0)
                .stdout
                .trim()
                .parse()
                .unwrap(),
        )
    }

    pub(crate) async fn finished(&self, job: JobId) -> JobStatus {
        eventually("the job", async || {
            self.client.job(job).await.ok().filter(|s| s.job.state == JobState::Finished)
        })
        .await
    }

    /// `device size config` of each record in the store's file for this key, sorted.
    pub(crate) async fn winners(&self, key: &str) -> Vec<String> {
        self.winners_at(&format!("latest/{key}.wisdom")).await
    }

    pub(crate) async fn winners_at(&self, path: &str) -> Vec<String> {
        let text = self.object(path).await.unwrap();
        let describe = |line: &str| {
            let record: Json = serde_json::from_str(line).unwrap();
            format!(
                "{} {} {}",
                record["environment"]["device_name"].as_str().unwrap(),
                record["problem_size"][0],
                record["config"]
            )
        };
        let mut winners: Vec<_> = text.lines().skip(1).map(describe).collect();
        winners.sort();
        winners
    }
}

impl Drop for TestFleet {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = std::fs::read_to_string(self.scratch.path("log")).unwrap_or_default();
            log.lines().skip(log.lines().count().saturating_sub(25)).for_each(|line| eprintln!("{line}"));
        }
    }
}
