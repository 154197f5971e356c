//! CUPTI's range profiler, which counts each kernel that is launched while it runs.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;

use anyhow::ensure;
use cudarc::cupti::sys::{CUpti_ProfilerRange, CUpti_ProfilerReplayMode, CUpti_RangeProfiler_Object};
use tunefleet_cuda::driver::Context;

use super::cupti::{Cupti, call};
use super::schedule::Schedule;

/// Unless [`Profiler::finish`] succeeds, profiling may still be on, and the process must time nothing more.
pub(super) struct Profiler<'a> {
    cupti: Cupti,
    handle: *mut CUpti_RangeProfiler_Object,
    schedule: &'a Schedule,
    /// The raw counts. CUPTI may write them until profiling is off, so they are freed only then.
    data: ManuallyDrop<Vec<u8>>,
    kernels: usize,
}

impl<'a> Profiler<'a> {
    /// Starts to count the next `kernels` kernels. Where the schedule has several runs, CUPTI repeats each kernel and
    /// restores the device's memory in between.
    pub(super) fn start(
        cupti: Cupti,
        context: Context,
        schedule: &'a Schedule,
        kernels: usize,
    ) -> anyhow::Result<Self> {
        let mut names = schedule.name_pointers();
        // SAFETY: each pointer is to as many items as its block says. The schedule and the data outlive the profiler.
        unsafe {
            let enabled = call!(cupti, cuptiRangeProfilerEnable, CUpti_RangeProfiler_Enable_Params {
                ctx: context.handle(),
            }, last: pRangeProfilerObject)?;
            let handle = enabled.pRangeProfilerObject;
            let mut profiler = Self { cupti, handle, schedule, data: ManuallyDrop::default(), kernels };
            let needed = call!(cupti, cuptiRangeProfilerGetCounterDataSize, CUpti_RangeProfiler_GetCounterDataSize_Params {
                pRangeProfilerObject: handle,
                pMetricNames: names.as_mut_ptr(),
                numMetrics: names.len(),
                maxNumOfRanges: kernels,
                maxNumRangeTreeNodes: kernels as u32,
            }, last: counterDataSize)?;
            profiler.data.resize(needed.counterDataSize, 0);
            call!(cupti, cuptiRangeProfilerCounterDataImageInitialize, CUpti_RangeProfiler_CounterDataImage_Initialize_Params {
                pRangeProfilerObject: handle,
                counterDataSize: profiler.data.len(),
                pCounterData: profiler.data.as_mut_ptr(),
            }, last: pCounterData)?;
            call!(cupti, cuptiRangeProfilerSetConfig, CUpti_RangeProfiler_SetConfig_Params {
                pRangeProfilerObject: handle,
                configSize: schedule.image.len(),
                pConfig: schedule.image.as_ptr(),
                counterDataImageSize: profiler.data.len(),
                pCounterDataImage: profiler.data.as_mut_ptr(),
                range: CUpti_ProfilerRange::CUPTI_AutoRange,
                replayMode: CUpti_ProfilerReplayMode::CUPTI_KernelReplay,
                maxRangesPerPass: kernels,
                numNestingLevels: 1,
                minNestingLevel: 1,
                targetNestingLevel: 1,
            }, last: targetNestingLevel)?;
            call!(cupti, cuptiRangeProfilerStart, CUpti_RangeProfiler_Start_Params {
                pRangeProfilerObject: handle,
            }, last: pRangeProfilerObject)?;
            Ok(profiler)
        }
    }

    /// Stops, and gives the counters of each kernel. It fails if more or fewer were launched than it was told.
    pub(super) fn finish(self) -> anyhow::Result<Vec<BTreeMap<String, f64>>> {
        let kernels = self.kernels;
        // SAFETY: the handle is alive, and the data has the size that the block says.
        let (dropped, counted) = unsafe {
            call!(self.cupti, cuptiRangeProfilerStop, CUpti_RangeProfiler_Stop_Params {
                pRangeProfilerObject: self.handle,
            }, last: isAllPassSubmitted)?;
            let decoded = call!(self.cupti, cuptiRangeProfilerDecodeData, CUpti_RangeProfiler_DecodeData_Params {
                pRangeProfilerObject: self.handle,
            }, last: numOfRangeDropped)?;
            let contents = call!(self.cupti, cuptiRangeProfilerGetCounterDataInfo, CUpti_RangeProfiler_GetCounterDataInfo_Params {
                pCounterDataImage: self.data.as_ptr(),
                counterDataImageSize: self.data.len(),
            }, last: numTotalRanges)?;
            (decoded.numOfRangeDropped, contents.numTotalRanges)
        };
        ensure!(
            counted == kernels && dropped == 0,
            "CUPTI has counted {counted} of {kernels} kernels, and dropped {dropped}"
        );
        let values = (0..kernels).map(|kernel| self.schedule.evaluate(&self.data, kernel)).collect();
        // SAFETY: this is the handle's last use.
        unsafe {
            call!(self.cupti, cuptiRangeProfilerDisable, CUpti_RangeProfiler_Disable_Params {
                pRangeProfilerObject: self.handle,
            }, last: pRangeProfilerObject)
        }?;
        drop(ManuallyDrop::into_inner(self.data));
        values
    }
}
