//! Runs a matrix product at shapes that were never tuned, with plain wisdom and with its selector.
//!
//! `cargo bench --bench untuned -- SHAPES WISDOM` needs a GPU. SHAPES is the folder benchmarks/shapes, and WISDOM is
//! the folder that `benchmarks/shapes.py --keep` has written.
#![allow(unsafe_code)]

use std::error::Error;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use tunefleet_launcher::cudarc::driver::{CudaContext, CudaSlice, CudaStream};
use tunefleet_launcher::{KernelBuilder, Settings, WisdomKernel};
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::selector::SelectorFile;
use tunefleet_shared::wisdom::Match;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const ROUNDS: usize = 21;
const TRAIN: u32 = 50;
const CHOICES: u64 = 1_000_000;

fn main() -> Outcome {
    let folders: Vec<_> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).map(PathBuf::from).collect();
    let [shapes, wisdom] = &folders[..] else { return Err("usage: untuned SHAPES WISDOM".into()) };
    let plain = tempfile::tempdir()?;
    std::fs::copy(wisdom.join("gemm.wisdom"), plain.path().join("gemm.wisdom"))?;
    let kernel = |folder: &Path| {
        WisdomKernel::with_settings(
            KernelBuilder::from_file(shapes.join("gemm.toml"))?,
            Settings::global().wisdom_dir(folder),
        )
    };
    let without_selector = kernel(plain.path())?;
    let with_selector = kernel(wisdom)?;
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let mut gains = Vec::new();
    for line in std::fs::read_to_string(shapes.join("untuned.txt"))?.lines() {
        let sides: Vec<i32> = line.split(' ').map(str::parse).collect::<Result<_, _>>()?;
        let sides: [i32; 3] = sides[..].try_into()?;
        let before = time_ms(&stream, &without_selector, sides)?;
        let after = time_ms(&stream, &with_selector, sides)?;
        println!("{line}: {before:.4} ms with plain wisdom, {after:.4} ms with the selector");
        gains.push(before / after);
    }
    let mean = gains.iter().sum::<f64>() / gains.len() as f64;
    let choosing = nanoseconds_to_choose(wisdom, &context.name()?)?;
    println!("{mean:.2} times as fast in the mean; choosing takes {choosing:.0} ns");
    Ok(())
}

/// The median time of a launch.
fn time_ms(stream: &Arc<CudaStream>, kernel: &WisdomKernel, [m, n, k]: [i32; 3]) -> Outcome<f64> {
    let matrix = |elements: i32| -> Outcome<CudaSlice<f32>> {
        Ok(stream.clone_htod(&Vec::from_iter((0..elements).map(|at| (at % 1021) as f32 / 1021.0)))?)
    };
    let mut product = matrix(m * n)?;
    let left = matrix(m * k)?;
    let right = matrix(k * n)?;
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        for _ in 0..TRAIN {
            // SAFETY: in every configuration, the kernel stays within matrices of these sides.
            unsafe { kernel.launch(stream, (&mut product, &left, &right, m, n, k)) }?;
        }
        stream.synchronize()?;
        times.push(1e3 * began.elapsed().as_secs_f64() / f64::from(TRAIN));
    }
    times.sort_by(f64::total_cmp);
    Ok(times[ROUNDS / 2])
}

fn nanoseconds_to_choose(wisdom: &Path, device: &str) -> Outcome<f64> {
    let selector = SelectorFile::read(wisdom, "gemm")?.ok_or("there is no selector")?;
    let began = Instant::now();
    for turn in 0..CHOICES {
        let size = ProblemSize([1 + turn * 37 % 5000, 1 + turn * 101 % 4999, 1 + turn % 3001]);
        black_box(selector.select(device, size, Match::OtherSize));
    }
    Ok(began.elapsed().as_nanos() as f64 / CHOICES as f64)
}
