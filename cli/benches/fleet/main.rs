//! How far one coordinator on PostgreSQL scales. All devices are simulated.
//!
//! `cargo bench --bench fleet [-- throughput | scaling | upload | dashboard]` starts a PostgreSQL of its own.

mod deployment;
mod simulated;

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::ensure;
use rand::Rng;
use serde_json::json;
use tunefleet_shared::wire::{JobState, JobStatus};

use self::deployment::{Database, Deployment, cpu_seconds_of_machine};
use self::simulated::TRIAL;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wanted = |name: &str| chosen.is_empty() || chosen.iter().any(|word| word == name);
    if wanted("throughput") {
        throughput().await?;
    }
    if wanted("scaling") {
        scaling().await?;
    }
    if wanted("upload") {
        upload().await?;
    }
    if wanted("dashboard") {
        dashboard().await?;
    }
    Ok(())
}

fn trials(status: &JobStatus) -> u64 {
    status.studies.iter().map(|study| study.tally.trials()).sum()
}

/// One study, so that all devices contend for one lock.
async fn throughput() -> anyhow::Result<()> {
    const WINDOW: u64 = 200_000;
    let fleet = Deployment::start(1000).await?;
    let job = fleet.submit(&[1400, 1000], json!([]))?;
    println!("1,000 simulated devices on one study, {TRIAL:?} a trial");
    println!("stored trials       trials/s  CPU per trial: coordinator  whole machine");
    let mut last: Option<(u64, Instant, f64, f64)> = None;
    for mark in (100_000..=1_100_000).step_by(WINDOW as usize) {
        let stored = trials(&fleet.wait(job, |status| trials(status) >= mark).await?);
        let now = (stored, Instant::now(), fleet.cpu_seconds()?, cpu_seconds_of_machine()?);
        if let Some(then) = last.replace(now) {
            let count = (now.0 - then.0) as f64;
            let (rate, own, all) =
                (count / (now.1 - then.1).as_secs_f64(), (now.2 - then.2) / count, (now.3 - then.3) / count);
            println!(
                "{:>7} to {:>7}  {rate:>8.0}  {:>23.1} µs  {:>10.1} µs",
                then.0,
                now.0,
                own * 1e6,
                all * 1e6
            );
        }
    }
    let status = fleet.wait(job, |status| status.job.state == JobState::Finished).await?;
    ensure!(trials(&status) == 1_400_000);
    println!("the coordinator's peak memory: {:.0} MB\n", fleet.peak_megabytes()?);
    Ok(())
}

async fn scaling() -> anyhow::Result<()> {
    let fleet = Deployment::start(64).await?;
    let began = Instant::now();
    let job = fleet.submit(&[250, 200], json!([]))?;
    let status = fleet.wait(job, |status| status.job.state == JobState::Finished).await?;
    let (wall, summed) = (began.elapsed(), TRIAL * 50_000);
    ensure!(trials(&status) == 50_000 && status.studies[0].delivery.is_some());
    println!("64 simulated devices, 50,000 trials and the finals: {wall:.2?}");
    println!("that is 1/{:.2} of the summed trial time\n", summed.div_duration_f64(wall));
    Ok(())
}

async fn upload() -> anyhow::Result<()> {
    const CHUNKS: usize = 2048;
    let fleet = Deployment::start(1).await?;
    let (mut file, mut chunk) = (std::fs::File::create(fleet.path("random.bin"))?, vec![0; 1 << 20]);
    for _ in 0..CHUNKS {
        rand::rng().fill_bytes(&mut chunk);
        file.write_all(&chunk)?;
    }
    let began = Instant::now();
    let job =
        fleet.submit(&[1, 1], json!([{"type": "char const*", "kind": "array", "file": "random.bin"}]))?;
    fleet.wait(job, |status| status.job.state == JobState::Finished).await?;
    let downloads = std::fs::read_dir(fleet.path("downloads"))?;
    ensure!(
        downloads
            .flatten()
            .any(|file| file.metadata().is_ok_and(|found| found.len() == (CHUNKS as u64) << 20))
    );
    let wall = Duration::from_secs(began.elapsed().as_secs());
    println!("2 GiB of random bytes from `submit` to a worker, which checked their hash: {wall:?}");
    println!("the coordinator's peak memory: {:.0} MB", fleet.peak_megabytes()?);
    Ok(())
}

/// Each first opening is by a coordinator that has just started, and so has nothing cached.
async fn dashboard() -> anyhow::Result<()> {
    for database in [Database::Postgres, Database::Sqlite] {
        let mut fleet = Deployment::start_on(database, 500).await?;
        let job = fleet.submit(&[10, 10, 5, 5, 5, 2, 2, 2], json!([]))?;
        ensure!(trials(&fleet.wait(job, |status| status.job.state == JobState::Finished).await?) == 100_000);
        println!("a study of 100,000 trials in {database:?}: opening it, then sorting and filtering");
        for _ in 0..5 {
            fleet.restart().await?;
            let (first, page) = fleet.open("studies/1").await?;
            ensure!(page.contains("100000 of 100000 trials"));
            let (next, _) = fleet.open("studies/1?sort=-p1&p5=1").await?;
            println!("{:>5} ms {:>5} ms  {} kB", first.as_millis(), next.as_millis(), page.len() / 1000);
        }
    }
    Ok(())
}
