//! The script of a kernel on the fake device.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use rand::RngExt;
use tunefleet_shared::trial::Millis;

use super::{FakeDevice, INITIAL, RIGHT, WRONG};
use crate::Fault;
use crate::device::{Flush, Loaded};

/// What can go wrong in one launch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mishap {
    Crash,
    Hang,
    WrongValue,
    /// The machine fails, through no fault of the kernel.
    MachineFault,
    /// Something else ends the kernel's process.
    Kill,
}

#[derive(Debug, Clone, Default)]
pub struct FakeKernel {
    /// Its time on the real input, with a warm cache.
    pub time: Millis,
    /// What a launch takes longer after the arrays were restored or the cache was flushed.
    pub cold_cache_penalty: Millis,
    /// Present if it asks for a flush by writing: what a launch takes longer still after one.
    pub dirty_cache_penalty: Option<Millis>,
    /// Its time on its own output, if that differs, as for a kernel that sorts in place.
    pub time_on_own_output: Option<Millis>,
    /// Whether it crashes on its own output, as a kernel does that appends to it.
    pub crashes_on_own_output: bool,
    /// Whether it overwrites the input, on which any later launch then crashes.
    pub spoils_input: bool,
    /// What goes wrong, by the number of the launch. Launches count from 1, and on through new starts.
    pub mishaps: BTreeMap<u64, Mishap>,
    launches: Cell<u64>,
    misbehaviours: Rc<Cell<u64>>,
}

impl FakeKernel {
    /// A correct kernel that always takes this long.
    pub fn taking(time: Millis) -> Self {
        Self { time, ..Self::default() }
    }

    /// The same kernel, with a mishap in the launch of this number.
    pub fn with_mishap(mut self, launch: u64, mishap: Mishap) -> Self {
        self.mishaps.insert(launch, mishap);
        self
    }

    /// How often it has been launched.
    pub fn launches(&self) -> u64 {
        self.launches.get()
    }

    /// How many of its scripted crashes have happened, and of its wrong values have been read by a check.
    pub fn misbehaviours_seen(&self) -> u64 {
        self.misbehaviours.get()
    }
}

pub(super) struct OnDevice<'a> {
    pub device: &'a FakeDevice,
    pub kernel: &'a FakeKernel,
}

impl OnDevice<'_> {
    /// What the device's timer shows for a launch that truly takes this long.
    fn reading(&self, time: Millis) -> Millis {
        let mut random = self.device.random.borrow_mut();
        // The sum of twelve uniform numbers is nearly normal, with a mean of 6 and a variance of 1.
        let normal = (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0;
        let noisy = time.0 * (self.device.noise * normal).exp();
        Millis(self.device.timer_step.map_or(noisy, |step| (noisy / step.0).ceil() * step.0))
    }

    /// Launches it once, and returns the time that this truly takes.
    fn launch(&self, limit: Duration) -> Result<Millis, Fault> {
        let Self { device, kernel } = self;
        kernel.launches.set(kernel.launches() + 1);
        let is_on_own_output = device.output.get() != INITIAL;
        let output = match kernel.mishaps.get(&kernel.launches()) {
            Some(Mishap::Crash) => {
                kernel.misbehaviours.set(kernel.misbehaviours_seen() + 1);
                return Err(Fault::crashed("a simulated crash"));
            }
            Some(Mishap::Kill) => return Err(Fault::killed("a simulated kill")),
            Some(Mishap::Hang) => return Err(Fault::timeout(limit)),
            Some(Mishap::MachineFault) => return Err(Fault::machine("a simulated fault of the machine")),
            _ if device.is_input_spoiled.replace(kernel.spoils_input) => {
                return Err(Fault::crashed("a simulated bad index"));
            }
            _ if is_on_own_output && kernel.crashes_on_own_output => {
                return Err(Fault::crashed("a simulated overflow"));
            }
            Some(Mishap::WrongValue) => WRONG,
            None => RIGHT,
        };
        device.output.set(output);
        device.last_writer.replace(kernel.misbehaviours.clone());
        let work = kernel.time_on_own_output.filter(|_| is_on_own_output).unwrap_or(kernel.time);
        let penalty = if device.cache_is_warm.replace(true) { 0.0 } else { kernel.cold_cache_penalty.0 };
        let writing_back = kernel.dirty_cache_penalty.filter(|_| device.cache_is_dirty.take());
        Ok(Millis(work.0 + penalty + writing_back.unwrap_or_default().0))
    }
}

impl Loaded for OnDevice<'_> {
    fn time(&self, limit: Duration) -> Result<Millis, Fault> {
        self.time_train(1, limit)
    }

    fn time_train(&self, length: u32, limit: Duration) -> Result<Millis, Fault> {
        let total: f64 = (0..length).map(|_| self.launch(limit).map(|time| time.0)).sum::<Result<_, _>>()?;
        Ok(Millis(self.reading(Millis(total)).0 / f64::from(length)))
    }

    fn flush(&self) -> Flush {
        if self.kernel.dirty_cache_penalty.is_some() { Flush::ByWriting } else { Flush::ByReading }
    }

    /// A noisy device is never exact enough to rule a kernel out by its first launch.
    fn was_exact(&self) -> bool {
        self.device.noise == 0.0
    }
}
