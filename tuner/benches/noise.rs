//! How often a simulated fleet with noisy, unequal cards finds the true best. Each card runs the real
//! measuring loop on the fake device, with the recorded times.
//!
//! `cargo bench --bench noise -- RECORDING...`, with absolute paths.

use std::time::Duration;

use anyhow::Context;
use tokio_util::sync::CancellationToken;
use tunefleet_client::Client;
use tunefleet_coordinator::{Coordinator, Location, Settings};
use tunefleet_shared::device::Attributes;
use tunefleet_shared::recording::Recording;
use tunefleet_shared::trial::{Millis, Protocol};
use tunefleet_shared::wire::{Entry, JobSettings, JobState, Search, Selector, StrategyName, Submission};
use tunefleet_worker::{ExitPolicy, ReplayDevice, Worker};

const SEEDS: u64 = 100;
const NOISE: f64 = 0.02;
const SLOWDOWNS: [f64; 4] = [0.1, 0.0, 0.0, 0.0];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    for file in std::env::args().skip(1).filter(|word| !word.starts_with('-')) {
        let mut losses = Vec::new();
        for seed in 0..SEEDS {
            losses.push(loss(&file, seed).await?);
        }
        let (within, worst) = (
            losses.iter().filter(|&&loss| loss <= 0.01).count(),
            losses.iter().fold(0.0, |a: f64, &b| a.max(b)),
        );
        println!(
            "{file}: the winner is within 1% of the best in {within} of {SEEDS} seeds; at worst {:.2}% off",
            100.0 * worst
        );
    }
    Ok(())
}

/// By how much the winner's recorded time is over the best one.
async fn loss(file: &str, seed: u64) -> anyhow::Result<f64> {
    let (folder, listener, token) = (
        tempfile::tempdir()?,
        std::net::TcpListener::bind("127.0.0.1:0")?,
        tunefleet_coordinator::new_secret(),
    );
    let client = Client::new(&format!("http://{}", listener.local_addr()?), &token, None)?;
    let settings = Settings::private(
        Location::Path(folder.path().join("db")),
        Location::Path(folder.path().join("store")),
        token,
    );
    let coordinator = Coordinator::open(settings).await?;
    let serving = tokio::spawn(coordinator.clone().serve(listener));

    let mut worker = Worker::new(client.clone(), folder.path().join("downloads"), 0, ExitPolicy::default())?;
    for (card, slowdown) in (0..).zip(SLOWDOWNS) {
        let mut devices = ReplayDevice::group(vec![(None, Recording::read(file.as_ref())?)]);
        devices[0].distort(NOISE, slowdown);
        devices[0].seed(4 * seed + card);
        worker.add(devices).await?;
    }
    let recording = Recording::read(file.as_ref())?;
    let input = recording.to_input()?;
    let entry = Entry {
        problem: client.upload(&input).await?,
        devices: Selector::Named(Vec::new()),
        incumbents: Default::default(),
        needs: Default::default(),
        priors: Vec::new(),
    };
    let search = Search { strategy: StrategyName::Random, seed, ..Search::default() };
    let settings = JobSettings {
        search,
        protocol: Protocol { timeout_ms: Millis(1e4), ..Protocol::default() },
        ..JobSettings::default()
    };
    let job =
        client.submit(&Submission { entries: vec![entry], settings, ..Submission::default() }).await?.job;
    let stop = CancellationToken::new();
    let working = tokio::spawn(worker.run(None, stop.clone()));
    while client.job(job).await?.job.state == JobState::Running {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let winner =
        client.job(job).await?.studies[0].finals().context("there is no winner")?.winner.config.clone();
    stop.cancel();
    working.await??;
    coordinator.stop();
    serving.await??;

    let (names, domain) = (input.problem.space.names(), input.problem.domain(&Attributes::typical())?);
    let time = |config| {
        recording
            .outcome(&names, &config)
            .and_then(|outcome| outcome.time())
            .map_or(f64::INFINITY, |time| time.0)
    };
    let best = (0..domain.positions())
        .filter_map(|at| domain.at(at))
        .map(|point| time(domain.config(&point)))
        .fold(f64::INFINITY, f64::min);
    Ok(time(winner) / best - 1.0)
}
