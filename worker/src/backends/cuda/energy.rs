//! Reads what a launch costs from the card's energy counter.
//!
//! The counter moves only about ten times a second. So the work runs without a pause, and the
//! power is read between two moments at which the counter is seen to move.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow, bail};
use tunefleet_measure::Fault;

use super::gpu::Gpu;
use super::nvml;
use crate::backends::OrCrashed;

/// The counter lags behind a change of load by about one of its periods.
const SETTLING_TIME: Duration = Duration::from_millis(120);
/// This much work is queued at a time, so that the pause between two batches hardly counts.
const BATCH_TIME: Duration = Duration::from_millis(10);
/// How often the counter is read, which is how exactly the moment of its move is known.
const POLL_INTERVAL: Duration = Duration::from_micros(500);
/// A counter that has not moved for fifty of its periods does not work.
const STUCK_AFTER: Duration = Duration::from_secs(5);

/// The joules of one call of `work`, which queues it, over a window of at least this length.
pub(super) fn joules(
    gpu: &Gpu,
    window: Duration,
    work: &dyn Fn() -> Result<(), Fault>,
) -> Result<f64, Fault> {
    let uuid = gpu.card.uuid.as_str();
    let is_abandoned = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| watts(uuid, window, &is_abandoned));
        let began = Instant::now();
        let mut calls = 0;
        let mut batch = 1;
        while calls == 0 || !reader.is_finished() {
            let ran =
                (0..batch).try_for_each(|_| work()).and_then(|()| gpu.context.synchronize().or_crashed());
            ran.inspect_err(|_| is_abandoned.store(true, Ordering::Relaxed))?;
            calls += batch;
            batch = (BATCH_TIME.div_duration_f64(began.elapsed()) * f64::from(calls)).ceil() as u32;
        }
        let seconds = began.elapsed().as_secs_f64() / f64::from(calls);
        let watts = reader.join().unwrap_or_else(|_| Err(anyhow!("the reader failed")));
        Ok(seconds * watts.context("cannot measure energy")?)
    })
}

fn watts(uuid: &str, window: Duration, is_abandoned: &AtomicBool) -> anyhow::Result<f64> {
    let card = nvml::card(uuid)?;
    let next_move = |pause: Duration| {
        std::thread::sleep(pause);
        let before = card.total_energy_consumption()?;
        let began = Instant::now();
        while began.elapsed() < STUCK_AFTER && !is_abandoned.load(Ordering::Relaxed) {
            let asked = Instant::now();
            let millijoules = card.total_energy_consumption()?;
            if millijoules != before {
                return Ok((asked, millijoules));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        bail!("the card's counter does not move")
    };
    let (start, start_millijoules) = next_move(SETTLING_TIME)?;
    let (end, end_millijoules) = next_move(window)?;
    Ok(end_millijoules.saturating_sub(start_millijoules) as f64 / 1e3 / (end - start).as_secs_f64())
}
