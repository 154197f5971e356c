//! Tuning during an application's own launches.
#![allow(unsafe_code)]

mod launch_copy;
mod session;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use cudarc::driver::CudaStream;
use serde_json::{Map, json};
use tunefleet_shared::problem::{Problem, ProblemSize};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Millis, Timing};
use tunefleet_shared::wire::Search;
use tunefleet_shared::wisdom::{Folder, Merge, Record};

use self::launch_copy::LaunchCopy;
use self::session::{Progress, Session};
use crate::blueprint::{Blueprint, Recording};
use crate::device::Device;
use crate::logging::say;
use crate::signature::Signature;
use crate::{Error, Result, unpoisoned};

/// How long a search goes on, for each device and size. The finals of the best few come after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Budget {
    /// It tries at most this many.
    Configurations(u64),
    /// It stops once trying has taken this long.
    Time(Duration),
}

impl Budget {
    pub(crate) fn search(self) -> Search {
        match self {
            Self::Configurations(count) => Search { max_evals: Some(count.max(1)), ..Search::default() },
            Self::Time(time) => {
                Search { time_ms: Some(time.max(Duration::from_millis(1)).into()), ..Search::default() }
            }
        }
    }
}

/// A kernel's online tuning on one device.
#[derive(Default)]
pub(crate) struct Slot {
    is_active: AtomicBool,
    /// The tuning under way. A launch that finds it locked by another thread goes on without tuning.
    running: Mutex<Option<(LaunchCopy, Session)>>,
    winners: Mutex<HashMap<ProblemSize, Config>>,
}

/// The right to start online tuning on a device where none is under way.
pub(crate) struct Vacancy<'a>(&'a Slot, MutexGuard<'a, Option<(LaunchCopy, Session)>>);

impl Vacancy<'_> {
    #[allow(clippy::too_many_arguments)]
    pub(crate) fn start(
        mut self,
        stream: &CudaStream,
        device: &Device,
        blueprint: &Blueprint,
        signature: &Signature,
        recording: &Recording,
        incumbent: &Config,
        budget: Budget,
    ) -> Result<()> {
        let domain = Problem { size: recording.size, ..blueprint.problem.clone() }
            .domain(&device.class.attributes)
            .map_err(Error::invalid)?;
        *self.1 = Some((
            LaunchCopy::new(stream, device, signature, recording)?,
            Session::new(domain, incumbent.clone(), budget.search()),
        ));
        self.0.is_active.store(true, Relaxed);
        Ok(())
    }
}

impl Slot {
    pub(crate) fn is_active(&self) -> bool {
        self.is_active.load(Relaxed)
    }

    pub(crate) fn vacancy(&self) -> Option<Vacancy<'_>> {
        self.running.try_lock().ok().filter(|running| running.is_none()).map(|running| Vacancy(self, running))
    }

    pub(crate) fn winner(&self, size: ProblemSize) -> Option<Config> {
        unpoisoned(self.winners.lock()).get(&size).cloned()
    }

    /// Returns whether there is a new winner.
    ///
    /// # Safety
    /// Every configuration must be safe to launch.
    pub(crate) unsafe fn step(
        &self,
        stream: &CudaStream,
        device: &Device,
        blueprint: &Blueprint,
        folder: impl FnOnce() -> Option<Folder>,
    ) -> bool {
        let Ok(mut running) = self.running.try_lock() else { return false };
        let Some((copy, session)) = &mut *running else { return false };
        let key = &blueprint.problem.key;
        let size = copy.size;
        // SAFETY: the caller's promise.
        let ending = match session.step(&unsafe { copy.on(stream, device, blueprint) }) {
            Progress::Continues => return false,
            Progress::Failed(config, failure) => {
                say!(Info, "`{key}` fails with {}: {}", blueprint.describe(&config), failure.reason);
                return false;
            }
            Progress::Won(config, timing) => {
                for output in &timing.unchecked {
                    say!(Warn, "the winner of `{key}` is unverified in {output}");
                }
                Ok(record(config, session.incumbent().clone(), &timing, size, &device.class.name))
            }
            Progress::NoWinner(reason) => Err(reason),
        };
        *running = None;
        self.is_active.store(false, Relaxed);
        let record = match ending {
            Ok(record) => record,
            Err(reason) => {
                say!(Warn, "online tuning of `{key}` at {size} has no winner: {reason}");
                return false;
            }
        };
        say!(Info, "`{key}` {size} settles on {}, at {}", blueprint.describe(&record.config), record.time);
        match folder().map(|folder| folder.merge(&blueprint.problem, &record)) {
            Some(Err(error)) => say!(Warn, "the winner of `{key}` is not saved: {error}"),
            Some(Ok(Merge::Written(remarks))) => {
                remarks.iter().for_each(|remark| say!(Warn, "the wisdom of `{key}`: {remark}"))
            }
            Some(Ok(Merge::Refused(reason))) => say!(Warn, "the winner of `{key}` is not saved: {reason}"),
            Some(Ok(Merge::KeptStronger)) => {
                say!(
                    Warn,
                    "the winner of `{key}` is not saved, since it is unverified and the record is verified"
                )
            }
            Some(Ok(Merge::Unchanged)) | None => {}
        }
        unpoisoned(self.winners.lock()).insert(size, record.config);
        true
    }
}

fn record(config: Config, incumbent: Config, timing: &Timing, size: ProblemSize, device: &str) -> Record {
    let estimate = Millis::estimate(&timing.samples_ms);
    let provenance = [
        ("date", json!(format!("{:.0}", jiff::Timestamp::now()))),
        ("samples", json!(estimate.count)),
        ("interval_ms", json!(estimate.interval)),
        ("online", json!(true)),
    ];
    Record {
        config,
        size,
        time: Millis(estimate.median),
        score: None,
        device_name: device.into(),
        simulated: false,
        verified: timing.verified,
        is_forced: false,
        compared_with: Some(vec![incumbent]),
        origin: Map::new(),
        provenance: provenance.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
    }
}
