//! An open GPU.

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use tunefleet_cuda::driver::{self, Context, DriverError, Memory};
use tunefleet_measure::Fault;
use tunefleet_measure::device::{Device, DeviceProblem, Flush};
use tunefleet_measure::guards::GUARD_BYTES;
use tunefleet_shared::problem::{Binary, Buffer};

use super::arrays::Arrays;
use super::counters::CounterReader;
use super::helpers::Helpers;
use super::modules::Modules;
use super::stopwatch::Stopwatch;
use crate::backends::OrCrashed;

/// A device that has idled this long may have lowered its clock.
const IDLE_BEFORE_WARM_UP: Duration = Duration::from_millis(500);
/// The clock has risen if a fixed number of cycles takes less than this share of the quickest time so far.
const CLOCK_RISE: f64 = 0.99;
/// The clock is steady once it has not risen for this long.
const STEADY_AFTER: Duration = Duration::from_millis(15);
/// A clock that is still rising after this long is taken as it is.
const WARM_UP_LIMIT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct Gpu {
    pub card: driver::Gpu,
    pub context: Context,
    pub helpers: Rc<Helpers>,
    pub stopwatch: Rc<Stopwatch>,
    pub modules: Rc<Modules>,
    pub guard_bytes: usize,
    /// Memory of twice the size of the L2 cache, which is allocated at the first flush.
    flush_memory: Rc<OnceCell<Result<Memory, DriverError>>>,
    counter_reader: Rc<OnceCell<anyhow::Result<CounterReader>>>,
}

impl Gpu {
    pub(super) fn open(uuid: &str, helpers: &Binary) -> anyhow::Result<Self> {
        let card = driver::gpus()?.into_iter().find(|gpu| gpu.uuid == uuid).context("the GPU is gone")?;
        let context = Context::open(&card)?;
        let helpers = Helpers::load(context, helpers)?.into();
        Ok(Self {
            card,
            context,
            helpers,
            stopwatch: Stopwatch::new(context)?.into(),
            modules: Modules::new(context).into(),
            guard_bytes: GUARD_BYTES,
            flush_memory: Rc::default(),
            counter_reader: Rc::default(),
        })
    }

    /// Keeps an idle device busy with a fixed number of cycles at a time, until they get no quicker.
    pub(super) fn warm_up(&self) -> Result<(), Fault> {
        if self.stopwatch.last_use().is_some_and(|when| when.elapsed() <= IDLE_BEFORE_WARM_UP) {
            return Ok(());
        }
        let began = Instant::now();
        let mut last_rise = began;
        let mut quickest = f64::INFINITY;
        while last_rise.elapsed() < STEADY_AFTER && began.elapsed() < WARM_UP_LIMIT {
            let time =
                self.stopwatch.time(&self.helpers, Duration::MAX, || self.helpers.spin().or_crashed())?.0;
            if time < CLOCK_RISE * quickest {
                quickest = time;
                last_rise = Instant::now();
            }
        }
        Ok(())
    }

    /// It is opened at the first call.
    pub(super) fn counter_reader(&self) -> Result<&CounterReader, Fault> {
        let opened = self.counter_reader.get_or_init(|| CounterReader::open(&self.card, self.context));
        opened.as_ref().map_err(|error| Fault::machine(format!("{error:#}")))
    }

    pub(super) fn flush_cache(&self, how: Flush) -> Result<(), Fault> {
        let memory =
            self.flush_memory.get_or_init(|| Memory::on_device(self.context, 2 * self.card.l2_bytes()?));
        let memory =
            memory.as_ref().map_err(|error| Fault::machine(format!("cannot flush the L2 cache: {error}")))?;
        match how {
            Flush::ByReading => self.helpers.read_through(memory).or_crashed(),
            Flush::ByWriting => memory.fill(0..memory.bytes(), 0).or_crashed(),
        }
    }
}

impl Device for Gpu {
    fn has_room_to_spare(&self, bytes: u64) -> bool {
        self.context.free_bytes().is_ok_and(|free| bytes <= free / 2)
    }

    fn leave_out_guards(&mut self) {
        self.guard_bytes = 0;
    }

    fn allocate(&self, buffers: &[Buffer]) -> anyhow::Result<Box<dyn DeviceProblem>> {
        Ok(Box::new(Arrays::allocate(self.clone(), buffers)?))
    }
}
