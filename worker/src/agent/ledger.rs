//! Where a worker's time goes.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// What a device does at any moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Activity {
    #[strum(serialize = "waiting for work")]
    Idle,
    #[strum(serialize = "opening the device and loading data")]
    Loading,
    #[strum(serialize = "waiting for the compiler")]
    Compiling,
    #[strum(serialize = "screening")]
    Screening,
    #[strum(serialize = "finals")]
    Finals,
}

/// Summed over devices.
#[derive(Default)]
pub struct Ledger(Mutex<BTreeMap<Activity, Duration>>);

impl Ledger {
    pub(super) async fn time<T>(&self, activity: Activity, work: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let result = work.await;
        *self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(activity).or_default() +=
            began.elapsed();
        result
    }

    pub fn totals(&self) -> BTreeMap<Activity, Duration> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
