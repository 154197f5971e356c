//! Several teams on one coordinator: channels, gates, undoing, owners, and what must never be lost.

mod channels;
mod daily_work;
mod gates;
mod keeping;
mod owners;
mod undoing;
mod versions;

use std::sync::{Arc, Mutex};

use serde_json::{Value as Json, json};
use tunefleet_shared::device::Reach;
use tunefleet_shared::trial::Outcome;
use tunefleet_shared::wire::{JobId, JobState, Shard};

use crate::fleet::fake_worker::*;
use crate::fleet::test_fleet::*;
use crate::support::*;

/// One version of a kernel, with the parameter `A` from 0 to 3 and one more that has a single value.
#[derive(Clone, Copy)]
struct Kernel {
    key: &'static str,
    size: u32,
    /// It goes into the source, so that no two versions share trials.
    version: u32,
    second_parameter: &'static str,
}

const fn kernel(key: &'static str, version: u32) -> Kernel {
    Kernel { key, size: 1, version, second_parameter: "B" }
}

impl Kernel {
    /// Writes its capture, and returns the file's name.
    fn write(self, fleet: &TestFleet) -> String {
        let Self { key, size, version, second_parameter } = self;
        let mut problem = capture(key, size, [4, 1]);
        problem["kernel"]["source"] = json!(format!("__global__ void k() {{}} // version {version}"));
        let name = format!("{key}-{size}-{version}.json");
        fleet.scratch.write(&name, problem.to_string().replace("\"B\"", &format!("\"{second_parameter}\"")));
        name
    }
}

/// Outcomes in which this value of `A` takes `time`, and the others twice as long.
fn best_at(best: i64, time: i64) -> impl Fn(i64) -> Outcome {
    move |a| ok(if a == best { time } else { 2 * time })
}

/// A coordinator with one device, `G`, and a webhook.
struct Site {
    fleet: TestFleet,
    device: FakeWorker,
    posts: Arc<Mutex<Vec<Json>>>,
}

impl Site {
    async fn start(storage: Storage) -> Self {
        let posts = Arc::new(Mutex::new(Vec::new()));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let received = posts.clone();
        let take =
            move |axum::Json(event): axum::Json<Json>| async move { received.lock().unwrap().push(event) };
        tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(take)).await });
        let fleet = TestFleet::serving(storage, &format!("--lease 1h --webhook http://{address}")).await;
        Self {
            device: FakeWorker::join_with_reach(&fleet, "1", "G", "1", Reach::Kernels).await,
            fleet,
            posts,
        }
    }

    fn run(&self, line: &str) -> Ran {
        self.fleet.run(line)
    }

    fn json(&self, line: &str) -> Json {
        self.run(&format!("{line} --json")).exits(0).json()
    }

    fn submit(&self, kernels: &[Kernel], options: &str) -> JobId {
        let files: Vec<_> = kernels.iter().map(|kernel| kernel.write(&self.fleet)).collect();
        JobId(self.json(&format!("submit {} {options}", files.join(" ")))["job"].as_i64().unwrap())
    }

    /// Has `G` work until the job has finished, and returns the job's status.
    async fn finish(&self, job: JobId, outcome: impl Fn(i64) -> Outcome) -> Json {
        eventually("the job", async || self.fleet.client.job(job).await.ok()).await;
        play(&self.fleet, job, &[&self.device], |_, _, a| outcome(a)).await;
        self.json(&format!("status {job}"))
    }

    async fn tune(&self, kernels: &[Kernel], options: &str, outcome: impl Fn(i64) -> Outcome) -> Json {
        self.finish(self.submit(kernels, options), outcome).await
    }

    /// Has the workers answer all shards until this many jobs have finished.
    async fn work_until(
        &self,
        jobs: usize,
        workers: &[&FakeWorker],
        outcome: impl Fn(&Shard, i64) -> Outcome,
    ) {
        eventually("the jobs", async || {
            for worker in workers {
                while let Some(shard) = worker.ask(&[]).await {
                    worker.answer(&shard, |a| outcome(&shard, a)).await;
                }
            }
            let all = self.fleet.client.jobs().await.unwrap();
            (all.iter().filter(|job| job.state == JobState::Finished).count() >= jobs).then_some(())
        })
        .await;
    }

    /// `key size device configuration time` of each record in a channel's release, such as `default@latest`.
    fn records(&self, release: &str) -> Vec<String> {
        std::fs::create_dir_all(self.fleet.scratch.path("nothing")).unwrap();
        let describe = |change: &Json| {
            let config: Vec<_> = change["new"]["config"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect();
            let place = format!("{} {} {}", change["key"], change["problem_size"][0], change["device"])
                .replace('"', "");
            format!("{place} {} {}", config.join(","), change["new"]["time_ms"])
        };
        self.json(&format!("wisdom diff nothing {release}"))
            .as_array()
            .unwrap()
            .iter()
            .map(describe)
            .collect()
    }

    async fn post(&self, event: &str) -> Json {
        eventually(event, async || {
            self.posts.lock().unwrap().iter().find(|post| post["event"] == event).cloned()
        })
        .await
    }

    async fn metrics(&self) -> String {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        http.get(format!("{}/metrics", self.fleet.url))
            .bearer_auth(TOKEN)
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
    }
}
