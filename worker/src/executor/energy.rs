//! Reads what a launch costs from the card's energy counter.
//!
//! The counter moves only about ten times a second. So the work runs without a pause, and the
//! power is read between two moments at which the counter is seen to move.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::rig::{Rig, Stop};
use crate::watch;

/// The counter lags behind a change of load.
const SETTLING: Duration = Duration::from_millis(120);
/// How much work is queued at a time.
const BATCH: Duration = Duration::from_millis(10);
const STUCK: Duration = Duration::from_secs(5);

/// The joules of one call of `work`, which queues it, over a window of at least this length.
pub(super) fn joules(
    rig: &dyn Rig,
    window: Duration,
    work: impl Fn() -> Result<(), Stop>,
) -> Result<f64, Stop> {
    let (uuid, is_abandoned) = (rig.card()?, AtomicBool::new(false));
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| watts(uuid, window, &is_abandoned));
        let (began, mut calls, mut batch) = (Instant::now(), 0, 1);
        while calls == 0 || !reader.is_finished() {
            let ran = (0..batch).try_for_each(|_| work()).and_then(|()| rig.finish());
            ran.inspect_err(|_| is_abandoned.store(true, Ordering::Relaxed))?;
            calls += batch;
            batch = (BATCH.div_duration_f64(began.elapsed()) * f64::from(calls)).ceil() as u32;
        }
        let seconds = began.elapsed().as_secs_f64() / f64::from(calls);
        let watts = reader.join().unwrap_or_else(|_| Err("the reader failed".into()));
        Ok(seconds * watts.map_err(|reason| Stop::Fault(format!("cannot measure energy: {reason}")))?)
    })
}

fn watts(uuid: &str, window: Duration, is_abandoned: &AtomicBool) -> Result<f64, String> {
    let card = watch::card(uuid)?;
    let read = || card.total_energy_consumption().map_err(|error| error.to_string());
    let next_move = |pause: Duration| {
        std::thread::sleep(pause);
        let (before, began) = (read()?, Instant::now());
        while began.elapsed() < STUCK && !is_abandoned.load(Ordering::Relaxed) {
            let (asked, millijoules) = (Instant::now(), read()?);
            if millijoules != before {
                return Ok((asked, millijoules));
            }
            std::thread::sleep(Duration::from_micros(500));
        }
        Err("the card's counter does not move".to_owned())
    };
    let (start, end) = (next_move(SETTLING)?, next_move(window)?);
    Ok(end.1.saturating_sub(start.1) as f64 / 1e3 / (end.0 - start.0).as_secs_f64())
}
