//! What the measuring loop needs of a device.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use tunefleet_shared::counters::Counters;
use tunefleet_shared::problem::{Buffer, Passed, Tolerance};
use tunefleet_shared::trial::{Millis, Resources, Sensors};

use crate::{Candidate, Fault};

/// How long [`wait_until`] sleeps between two looks. It is short against the kernels that get that far.
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// An open device.
pub trait Device {
    /// Whether the device could take this much more data and still have plenty of memory left.
    fn has_room_to_spare(&self, bytes: u64) -> bool;

    /// Leaves out the guards of the arrays that follow, so that a sanitizer sees an access past their ends.
    fn leave_out_guards(&mut self) {}

    /// Makes room for a problem's arrays, which are then filled one by one.
    fn allocate(&self, buffers: &[Buffer]) -> anyhow::Result<Box<dyn DeviceProblem>>;
}

/// What an array must hold after a launch, where that is not its initial contents.
pub struct Expected {
    pub bytes: Vec<u8>,
    pub tolerance: Tolerance,
}

/// Where an array is compared with what it must hold.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Comparison {
    /// [`DeviceBuffers::check`] compares it.
    OnDevice,
    /// The measuring loop reads it back, and compares it.
    OnHost,
}

/// A problem on a device: its arrays, and the means to run candidates on them.
pub trait DeviceProblem: DeviceBuffers {
    /// Gives the next array its contents.
    fn fill(
        &mut self,
        buffer: &Buffer,
        initial: &[u8],
        expected: Option<&Expected>,
    ) -> anyhow::Result<Comparison>;

    /// Loads the candidates and binds their arguments. There is one result for each.
    fn load(&self, candidates: &[Candidate]) -> Vec<Result<Box<dyn Loaded + '_>, Fault>>;
}

/// Which arrays get their initial contents back before a launch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Restore {
    /// All arrays and their guards, so that nothing of an earlier configuration is left.
    All,
    /// The arrays that a correct launch may change.
    Written,
    /// None. The same bytes move through the caches as for `Written`, but the data stays as it is.
    CachesOnly,
}

/// How the arrays are pushed out of the device's cache.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flush {
    /// The cache is left with unchanged data, which it can drop at no cost.
    ByReading,
    /// The cache is left with changed data, which the launch must wait to have written back as it takes its place.
    ByWriting,
}

/// One problem's arrays on a device.
pub trait DeviceBuffers {
    fn restore(&self, how: Restore) -> Result<(), Fault>;

    /// Whether it supports [`Restore::CachesOnly`], without which short kernels get no bursts.
    fn can_restore_caches_only(&self) -> bool {
        false
    }

    /// Brings an idle device up to its working clock.
    fn warm_up(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// Waits for all that has been queued.
    fn finish(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// Pushes the arrays out of the device's cache.
    fn flush_cache(&self, _how: Flush) -> Result<(), Fault> {
        Err(Fault::machine("this device cannot start a launch with a cold cache"))
    }

    /// The joules of one call of `work`, which queues it. It is repeated for at least `window`.
    fn measure_energy(&self, _window: Duration, _work: &dyn Fn() -> Result<(), Fault>) -> Result<f64, Fault> {
        Err(Fault::machine("this device cannot measure energy"))
    }

    /// None if the device has none that can be read.
    fn read_sensors(&self) -> Option<Sensors> {
        None
    }

    /// Says what is wrong with the guards, or with an array that is compared on the device.
    fn check(&self) -> Result<Option<String>, Fault>;

    /// Whether the copies that arrays are restored from and compared with are still as they were filled.
    fn is_intact(&self) -> bool {
        true
    }

    /// The present contents of an array, by its position among the problem's buffers.
    fn read(&self, buffer: usize) -> Result<Cow<'_, [u8]>, Fault>;
}

/// A candidate that is ready to launch.
pub trait Loaded {
    /// Runs all its launches and returns their time. It fails if they take longer than `limit`.
    fn time(&self, limit: Duration) -> Result<Millis, Fault>;

    /// Runs it this many times in a row, timed as one, and returns the time of one. It may give the time
    /// of a single launch instead, if it needs the host between two.
    fn time_train(&self, _length: u32, limit: Duration) -> Result<Millis, Fault> {
        self.time(limit)
    }

    /// Queues all its launches, with as little of the host in between as the device allows.
    fn queue(&self, limit: Duration) -> Result<(), Fault> {
        self.time(limit).map(drop)
    }

    /// Whether the last time held nothing of the host's, or of a driver that was still setting up.
    fn was_exact(&self) -> bool {
        false
    }

    /// How the cache is emptied before it, if the user asks for a cold one.
    fn flush(&self) -> Flush {
        Flush::ByReading
    }

    fn resources(&self) -> Option<Resources> {
        None
    }

    /// Runs all its launches, and reads these hardware counters. Unless a kernel is seen to crash, what goes wrong here
    /// is the machine's fault, since a profiler can make a good launch fail.
    fn count(&self, _counters: &[String]) -> Result<Counters, Fault> {
        Ok(Counters::missing(
            "counters are read only with CUDA, and only for kernels that tunefleet launches itself",
        ))
    }
}

/// A function of the user's that judges a launch's outputs.
pub trait Checker {
    fn arguments(&self) -> &[Passed];

    /// Calls it, and returns its verdict: 0 if the outputs are right. `arrays` has an entry for each
    /// argument, which is empty for a number.
    fn judge(&self, arrays: Vec<Vec<u8>>) -> Result<f64, Fault>;
}

/// Waits for a launch to end. It spins for `spin`, and then sleeps between looks.
pub fn wait_until(
    limit: Duration,
    spin: Duration,
    is_done: impl Fn() -> Result<bool, Fault>,
) -> Result<(), Fault> {
    let began = Instant::now();
    loop {
        // The clock is read before the device is asked, so that a pause of this process is not taken for a hang.
        let waited = began.elapsed();
        if is_done()? {
            return Ok(());
        } else if waited > limit {
            return Err(Fault::timeout(limit));
        } else if waited >= spin {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
