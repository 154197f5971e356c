//! A CUDA device.

mod arrays;
#[allow(unsafe_code)]
mod helpers;
#[allow(unsafe_code)]
mod loading;
mod stopwatch;

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use tunefleet_cuda::Binary;
use tunefleet_cuda::driver::{self, Context, DriverError, Memory};
use tunefleet_shared::problem::Problem;

use self::arrays::Arrays;
use self::helpers::Helpers;
pub(crate) use self::helpers::build as helper_build;
use self::stopwatch::Stopwatch;
use super::rig::{Driver, Rig, Stop};

/// A device that has idled this long may have lowered its clock.
const NAP: Duration = Duration::from_millis(500);
/// The clock is steady once it has not risen for this long, and is taken as it is after the limit.
const STEADY: Duration = Duration::from_millis(15);
const WARM_UP_LIMIT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct Gpu {
    card: driver::Gpu,
    context: Context,
    stopwatch: Rc<Stopwatch>,
    /// Larger than the L2 cache. Made at the first flush.
    ballast: Rc<OnceCell<Result<Memory, DriverError>>>,
}

impl Gpu {
    pub(super) fn open(uuid: &str) -> anyhow::Result<Self> {
        let card = driver::gpus()?.into_iter().find(|gpu| gpu.uuid == uuid).context("the GPU is gone")?;
        let context = Context::open(&card)?;
        Ok(Self { card, context, stopwatch: Stopwatch::new(context)?.into(), ballast: Rc::default() })
    }

    /// Keeps the device busy with a fixed number of cycles at a time, until they get no quicker.
    fn warm_up(&self, helpers: &Helpers) -> Result<(), Stop> {
        let (began, mut quickest) = (Instant::now(), (f64::INFINITY, Instant::now()));
        let is_cold = self.stopwatch.last_use().is_none_or(|when| when.elapsed() > NAP);
        while is_cold && quickest.1.elapsed() < STEADY && began.elapsed() < WARM_UP_LIMIT {
            let time = self.stopwatch.time(helpers, Duration::MAX, || Ok(helpers.spin()?))?.0;
            if time < 0.99 * quickest.0 {
                quickest = (time, Instant::now());
            }
        }
        Ok(())
    }

    /// It reads, since the kernel would have to pay for writing dirty lines back.
    fn flush_cache(&self, helpers: &Helpers) -> Result<(), Stop> {
        let ballast = self.ballast.get_or_init(|| Memory::on_device(self.context, 2 * self.card.l2_bytes()?));
        Ok(helpers.read_through(
            ballast.as_ref().map_err(|error| Stop::Fault(format!("cannot flush the L2 cache: {error}")))?,
        )?)
    }
}

impl Driver for Gpu {
    fn has_room_to_spare(&self, bytes: u64) -> bool {
        self.context.free_bytes().is_ok_and(|free| bytes <= free / 2)
    }

    fn allocate(&self, problem: &Problem, helpers: Option<&Binary>) -> anyhow::Result<Box<dyn Rig>> {
        let helpers = Helpers::load(self.context, helpers.context("the helper kernels are missing")?)?;
        Ok(Box::new(Arrays::allocate(self.clone(), helpers, problem)?))
    }
}

/// After a kernel's fault, the context is lost.
impl From<DriverError> for Stop {
    fn from(error: DriverError) -> Self {
        Self::crashed(error)
    }
}

/// With a single GPU there is no doubt which context is wanted, and it lives as long as the process.
pub(super) fn wake() -> anyhow::Result<()> {
    if let [only] = driver::gpus()?.as_slice() {
        Context::open(only)?;
    }
    Ok(())
}
