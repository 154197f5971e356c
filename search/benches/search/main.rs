//! How good a search is after how many trials, and what it costs.
//!
//! `cargo bench --bench search -- PATH...`, with absolute paths. A folder holds recordings of one space on
//! several GPUs, and gives a line of JSON with the curves for each way of searching. A T1 file gives the cost.

mod cost;
mod replay;

use std::path::Path;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use tunefleet_search::Results;
use tunefleet_shared::wire::StrategyName;

use self::replay::{Gpu, Run, TRIALS};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

const SEEDS: u64 = 20;

fn main() -> Outcome<()> {
    for path in std::env::args().skip(1).filter(|word| !word.starts_with('-')) {
        if Path::new(&path).is_dir() { compare(path.as_ref()) } else { cost::measure(path.as_ref()) }?;
    }
    Ok(())
}

fn compare(folder: &Path) -> Outcome<()> {
    let mut files = Vec::from_iter(std::fs::read_dir(folder)?.flatten().map(|entry| entry.path()));
    // A T4 file repeats a GPU.
    files.retain(|path| !path.to_string_lossy().contains("_T4"));
    files.sort();
    let gpus: Vec<Gpu> = files.iter().map(|path| Gpu::read(path)).collect::<Outcome<_>>()?;
    let cases = Vec::from_iter((0..SEEDS).flat_map(|seed| (0..gpus.len()).map(move |gpu| (seed, gpu))));
    let measure = |name: &str, vary: &(dyn Fn(u64, usize) -> Run + Sync)| -> Vec<Results> {
        // GPUs get seeds of their own, or they would all start with the same trials.
        let search = |&(seed, gpu): &(u64, usize)| {
            gpus[gpu].search(Run { seed: 100 * seed + gpu as u64, ..vary(seed, gpu) })
        };
        let all: Vec<Results> = cases.par_iter().map(search).collect();
        let curves =
            Vec::from_iter(cases.iter().zip(&all).map(|(&(_, gpu), results)| gpus[gpu].quality(results)));
        let mean = Vec::from_iter(
            (0..TRIALS).map(|at| curves.iter().map(|curve| curve[at]).sum::<f64>() / curves.len() as f64),
        );
        let space = folder.file_name().unwrap_or_default().to_string_lossy();
        eprintln!(
            "{space}, {name}: {:.3} after 25 trials, {:.3} after 100, {:.3} after 200",
            mean[24], mean[99], mean[199]
        );
        println!(
            "{}",
            serde_json::json!({"space": space, "search": name, "gpus": Vec::from_iter(gpus.iter().map(|gpu| &gpu.name)), "quality": mean})
        );
        all
    };
    let cold = measure("cold", &|_, _| Run::default());
    let tuned = |seed: u64, gpu: usize| cold[seed as usize * gpus.len() + gpu].clone();
    measure("warm", &|seed, own| Run {
        hints: (0..gpus.len()).filter(|&gpu| gpu != own).map(|gpu| tuned(seed, gpu)).collect(),
        ..Run::default()
    });
    measure("eight devices", &|_, _| Run { more_devices: 7, ..Run::default() });
    // A worker with 16 cores stays 16 ahead, and about twice as far while it waits for its compilers.
    for lookahead in [16, 32] {
        measure(&format!("{lookahead} ahead"), &|_, _| Run { lookahead, ..Run::default() });
    }
    measure("shuffled source", &|seed, own| {
        let (configs, mut times): (Vec<_>, Vec<_>) = tuned(seed, (own + 1) % gpus.len()).into_iter().unzip();
        times.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        Run { hints: vec![configs.into_iter().zip(times).collect()], ..Run::default() }
    });
    for strategy in [StrategyName::Random, StrategyName::Genetic, StrategyName::Annealing, StrategyName::Pso]
    {
        measure(&strategy.to_string(), &|_, _| Run { strategy, ..Run::default() });
    }
    Ok(())
}
