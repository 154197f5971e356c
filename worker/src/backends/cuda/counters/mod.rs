//! Reads a GPU's hardware counters, through CUPTI. The library is not loaded until the first counter is asked for.

mod cupti;
mod profiler;
mod schedule;

use std::cell::RefCell;
use std::ffi::{CStr, CString};

use tunefleet_cuda::driver::{self, Context};
use tunefleet_measure::Fault;
use tunefleet_shared::counters::{Counters, DURATION};

use self::cupti::{Cupti, call};
use self::profiler::Profiler;
use self::schedule::Schedule;
use super::compiler;

/// A schedule takes up to 0.3 s to make. A job needs at most three: for screening, for the finals and for a profile.
const KEPT_SCHEDULES: usize = 3;

pub(super) struct CounterReader {
    cupti: Cupti,
    context: Context,
    /// Such as `GH100`.
    chip: CString,
    /// Each is beside the counters that it was made for. The newest comes first.
    schedules: RefCell<Vec<(Vec<String>, Schedule)>>,
}

impl CounterReader {
    pub(super) fn open(card: &driver::Gpu, context: Context) -> anyhow::Result<Self> {
        let cupti = Cupti::load(&compiler::cupti()?)?;
        // SAFETY: the blocks have no pointers to fill in, and on success the chip's name is a string of CUPTI's.
        let chip = unsafe {
            call!(cupti, cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params {}, last: pPriv)?;
            let device = call!(cupti, cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params {
                deviceIndex: card.ordinal(),
            }, last: pChipName)?;
            CStr::from_ptr(device.pChipName).to_owned()
        };
        Ok(Self { cupti, context, chip, schedules: RefCell::default() })
    }

    /// The counters of `launch`, which queues this many kernels. After an error the process must time nothing more.
    pub(super) fn count(
        &self,
        counters: &[String],
        kernels: usize,
        launch: impl FnOnce() -> Result<(), Fault>,
    ) -> Result<Counters, Fault> {
        let mut schedules = self.schedules.borrow_mut();
        let position = match schedules.iter().position(|(asked, _)| asked == counters) {
            Some(position) => position,
            None => {
                schedules.truncate(KEPT_SCHEDULES - 1);
                schedules.insert(0, (counters.into(), self.schedule(counters)?));
                0
            }
        };
        let (_, schedule) = &schedules[position];

        let profiler = Profiler::start(self.cupti, self.context, schedule, kernels)?;
        let launched = launch();
        self.context.synchronize().map_err(|error| match error.is_kernel_exception() {
            true => Fault::crashed(format!("while its counters were read: {error}")),
            false => Fault::machine(format!("under the profiler: {error}")),
        })?;
        launched.map_err(|fault| Fault::machine(format!("under the profiler: {fault}")))?;

        let mut counted = Counters::of_pipeline(&profiler.finish()?);
        counted.values.retain(|name, _| counters.contains(name));
        if !schedule.unknown.is_empty() {
            let reason = format!(
                "the chip {} has no counter {}; `ncu --query-metrics` lists those that it has",
                self.chip.to_string_lossy(),
                schedule.unknown.join(", ")
            );
            counted.why_missing = Counters::missing(reason).why_missing;
        }
        Ok(counted)
    }

    /// The duration is always counted, since a pipeline's kernels are weighted by it.
    fn schedule(&self, counters: &[String]) -> anyhow::Result<Schedule> {
        let others = counters.iter().filter(|name| *name != DURATION).cloned();
        Schedule::new(self.cupti, &self.chip, &Vec::from_iter(others.chain([DURATION.into()])))
    }
}
