//! The real coordinator and worker, through overlapping jobs, restarts and random mishaps.
//!
//! A seed fixes the kernels and the chances, but not the order in which the two devices take their turns.

mod device;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use tokio::task::{JoinHandle, JoinSet, LocalSet};
use tokio_util::sync::CancellationToken;
use tunefleet_client::Client;
use tunefleet_coordinator::{Coordinator, Location, Settings};
use tunefleet_shared::capture;
use tunefleet_shared::wire::{
    Entry, JobId, JobSettings, JobState, ReleaseName, Search, Selector, StrategyName, StudyStatus, Submission,
};
use tunefleet_shared::wisdom::WisdomFile;
use tunefleet_tuner::job::DEFAULT_PROTOCOL;
use tunefleet_worker::{ExitPolicy, Worker};

use self::device::{CONFIGURATIONS, UnluckyDevice, World};
use crate::fleet::test_fleet::{TOKEN, eventually};
use crate::support::*;

/// `TUNEFLEET_TEST_SEEDS` asks for more.
const SEEDS: u64 = 12;
const SEEDS_AT_ONCE: usize = 12;
/// Each round starts one to three jobs, and waits for them.
const ROUNDS: usize = 3;
/// The winner of noisy finals may be truly slower than the incumbent by this share.
const NOISE_MARGIN: f64 = 0.01;

/// A coordinator, and a worker with two devices.
struct Running {
    client: Client,
    coordinator: Arc<Coordinator>,
    serving: JoinHandle<anyhow::Result<()>>,
    stop: CancellationToken,
    working: JoinHandle<anyhow::Result<()>>,
}

impl Running {
    async fn start(scratch: &Scratch, world: &Arc<World>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = Client::new(&format!("http://{}", listener.local_addr().unwrap()), TOKEN, None).unwrap();
        let place = |name| Location::Path(scratch.path(name));
        let settings =
            Settings { private_token: None, ..Settings::private(place("db"), place("store"), String::new()) };
        let coordinator = Coordinator::open(settings).await.unwrap();
        coordinator.add_admin(TOKEN).await.unwrap();
        // An operator would let quarantined devices back in, or the last one could hold up every later job.
        coordinator.forget_workers().await.unwrap();
        let serving = tokio::spawn(coordinator.clone().serve(listener));
        let mut worker =
            Worker::new(client.clone(), scratch.path("downloads"), 0, ExitPolicy::default()).unwrap();
        worker.add(["a", "b"].map(|uuid| UnluckyDevice::new(uuid, world.clone())).into()).await.unwrap();
        let stop = CancellationToken::new();
        Self { client, coordinator, serving, working: tokio::spawn(worker.run(None, stop.clone())), stop }
    }

    async fn stop(self) {
        self.stop.cancel();
        self.working.await.unwrap().unwrap();
        drop(self.client);
        self.coordinator.stop();
        self.serving.await.unwrap().unwrap();
    }

    async fn submit(&self, scratch: &Scratch, random: &mut ChaCha8Rng) -> JobId {
        let input = capture::read(&scratch.path("k.json"), &Default::default()).unwrap();
        let entry = Entry {
            problem: self.client.upload(&input).await.unwrap(),
            devices: Selector::Named(Vec::new()),
            incumbents: Default::default(),
            needs: Default::default(),
            priors: Vec::new(),
        };
        let search = Search {
            strategy: if random.random() { StrategyName::Random } else { StrategyName::Genetic },
            seed: random.random(),
            max_evals: Some(random.random_range(2..=CONFIGURATIONS as u64)),
            ..Search::default()
        };
        let settings = JobSettings {
            search,
            protocol: DEFAULT_PROTOCOL,
            remeasure: random.random(),
            ..JobSettings::default()
        };
        self.client
            .submit(&Submission { entries: vec![entry], settings, ..Submission::default() })
            .await
            .unwrap()
            .job
    }

    /// The job's study, once it has finished.
    async fn outcome(&self, job: JobId) -> StudyStatus {
        let finished = async || {
            Some(self.client.job(job).await.unwrap()).filter(|status| status.job.state == JobState::Finished)
        };
        eventually("the job", finished).await.studies.remove(0)
    }

    /// The configuration of each release, the oldest first.
    async fn published(&self) -> Vec<usize> {
        let mut all = Vec::new();
        for release in 1..=self.client.history().await.unwrap().len() as i64 {
            let digest = self.client.manifest(&ReleaseName::Number(release)).await.unwrap().files["k.wisdom"];
            let file = WisdomFile::open(&self.client.wisdom_file(release, "k.wisdom", digest).await.unwrap())
                .unwrap();
            all.extend(file.records().map(|record| record.config.0[0].to_int().unwrap() as usize));
        }
        all
    }
}

/// Returns how many configurations misbehaved, and how often a record was replaced.
async fn run_seed(seed: u64) -> (usize, usize) {
    let scratch = Scratch::new();
    scratch.write("k.json", capture("k", 1, [CONFIGURATIONS as i64, 1]).to_string());
    let world = Arc::new(World::new(seed));
    let misbehaved = || world.misbehaved.lock().unwrap().clone();
    let mut random = ChaCha8Rng::seed_from_u64(!seed);
    let mut running = Running::start(&scratch, &world).await;
    let mut published = Vec::new();
    for round in 0..ROUNDS {
        let known_before = misbehaved();
        let mut jobs = Vec::new();
        for _ in 0..random.random_range(1..=3) {
            jobs.push(running.submit(&scratch, &mut random).await);
            tokio::time::sleep(Duration::from_millis(random.random_range(0..60))).await;
            if random.random_bool(0.3) {
                world.note("a restart".into());
                running.stop().await;
                running = Running::start(&scratch, &world).await;
            }
        }
        let mut all_have_winners = true;
        for job in jobs {
            let study = running.outcome(job).await;
            all_have_winners &= study.finals().is_some();
            let finals = study
                .finals()
                .into_iter()
                .flat_map(|finals| [&finals.winner].into_iter().chain(&finals.others));
            let finals: Vec<_> =
                finals.map(|trial| format!("{} {}", trial.config.0[0], trial.outcome.status())).collect();
            world.note(format!(
                "job {job} has ended with {finals:?}, {:?}",
                study.delivery.map(|delivery| delivery.merge)
            ));
        }
        let earlier = std::mem::replace(&mut published, running.published().await).len();
        let context = format!(
            "seed {seed}, round {round}: published {published:?} after\n{}",
            world.events.lock().unwrap().join("\n")
        );
        assert!(published[earlier..].iter().all(|a| !known_before.contains(a)), "{context}");
        // One job may publish what another is only about to see misbehave. That one must then replace it.
        assert!(!all_have_winners || !misbehaved().contains(published.last().unwrap()), "{context}");
        for pair in published.windows(2).filter(|pair| !misbehaved().contains(&pair[0])) {
            assert!(world.times[pair[1]].0 <= (1.0 + NOISE_MARGIN) * world.times[pair[0]].0, "{context}");
        }
    }
    running.stop().await;
    published.dedup();
    (misbehaved().len(), published.len().saturating_sub(1))
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_that_misbehaved_is_published_and_no_record_gives_way_to_a_slower_one() {
    let count = std::env::var("TUNEFLEET_TEST_SEEDS").map_or(SEEDS, |text| text.parse().unwrap());
    let mut seeds = 0..count;
    let this_thread = LocalSet::new();
    let mut running = JoinSet::new();
    let mut results = Vec::new();
    loop {
        for seed in seeds.by_ref().take(SEEDS_AT_ONCE - running.len()) {
            running.spawn_local_on(run_seed(seed), &this_thread);
        }
        let Some(result) = this_thread.run_until(running.join_next()).await else { break };
        results.push(result.unwrap());
    }
    let misbehaviours: usize = results.iter().map(|(misbehaved, _)| misbehaved).sum();
    let replacements: usize = results.iter().map(|(_, replaced)| replaced).sum();
    println!(
        "{count} seeds: {misbehaviours} configurations misbehaved, and {replacements} records were replaced"
    );
    assert!(misbehaviours > 0 && replacements > 0);
}
