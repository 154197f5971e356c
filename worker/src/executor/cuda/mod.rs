//! A CUDA device.

mod arrays;
#[allow(unsafe_code)]
mod helpers;
#[allow(unsafe_code)]
mod loading;
mod stopwatch;

use std::rc::Rc;

use anyhow::Context as _;
use tunefleet_cuda::Binary;
use tunefleet_cuda::driver::{self, Context, DriverError};
use tunefleet_shared::problem::Problem;

use self::arrays::Arrays;
use self::helpers::Helpers;
pub(crate) use self::helpers::build as helper_build;
use self::stopwatch::Stopwatch;
use super::rig::{Driver, Rig, Stop};

#[derive(Clone)]
pub(super) struct Gpu {
    context: Context,
    helpers: Rc<Helpers>,
    stopwatch: Rc<Stopwatch>,
}

impl Gpu {
    pub(super) fn open(uuid: &str, helpers: &Binary) -> anyhow::Result<Self> {
        let gpu = driver::gpus()?.into_iter().find(|gpu| gpu.uuid == uuid).context("the GPU is gone")?;
        let context = Context::open(&gpu)?;
        Ok(Self {
            context,
            helpers: Helpers::load(context, helpers)?.into(),
            stopwatch: Stopwatch::new(context)?.into(),
        })
    }
}

impl Driver for Gpu {
    fn has_room_to_spare(&self, bytes: u64) -> bool {
        self.context.free_bytes().is_ok_and(|free| bytes <= free / 2)
    }

    fn allocate(&self, problem: &Problem) -> anyhow::Result<Box<dyn Rig>> {
        Ok(Box::new(Arrays::allocate(self.clone(), problem)?))
    }
}

/// After a kernel's fault, the context is lost.
impl From<DriverError> for Stop {
    fn from(error: DriverError) -> Self {
        Self::crashed(error)
    }
}
