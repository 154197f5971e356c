//! Which counters a chip collects in which run of a kernel. CUPTI works that out without the GPU.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};

use cudarc::cupti::sys::{CUpti_Profiler_Host_Object, CUpti_ProfilerType};

use super::cupti::{Cupti, call};

pub(super) struct Schedule {
    planner: Planner,
    /// The counters that the chip has, of those that were asked for.
    names: Vec<CString>,
    /// Those that it lacks.
    pub unknown: Vec<String>,
    /// The schedule as the GPU gets it.
    pub image: Vec<u8>,
}

impl Schedule {
    pub(super) fn new(cupti: Cupti, chip: &CStr, counters: &[String]) -> anyhow::Result<Self> {
        let mut names =
            counters.iter().map(|name| CString::new(name.as_str())).collect::<Result<Vec<_>, _>>()?;
        let mut unknown = Vec::new();
        let planner = match Planner::with_counters(cupti, chip, &names) {
            Ok(planner) => planner,
            // CUPTI does not say which name it has refused, so each is tried alone.
            Err(error) => {
                let is_known =
                    |name: &CString| Planner::with_counters(cupti, chip, std::slice::from_ref(name)).is_ok();
                let refused: Vec<_>;
                (names, refused) = names.into_iter().partition(is_known);
                if names.is_empty() {
                    return Err(error);
                }
                unknown.extend(refused.iter().map(|name| name.to_string_lossy().into_owned()));
                Planner::with_counters(cupti, chip, &names)?
            }
        };
        Ok(Self { image: planner.image()?, planner, names, unknown })
    }

    /// The counters' names as CUPTI takes them. The pointers last as long as the schedule.
    pub(super) fn name_pointers(&self) -> Vec<*const c_char> {
        pointers(&self.names)
    }

    /// The counters of one kernel, by its position among those whose raw counts are in `data`.
    pub(super) fn evaluate(&self, data: &[u8], kernel: usize) -> anyhow::Result<BTreeMap<String, f64>> {
        let mut names = self.name_pointers();
        let mut values = vec![0.0; names.len()];
        // SAFETY: each pointer is to as many items as the block says.
        unsafe {
            call!(self.planner.cupti, cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues_Params {
                pHostObject: self.planner.handle,
                pCounterDataImage: data.as_ptr(),
                counterDataImageSize: data.len(),
                rangeIndex: kernel,
                ppMetricNames: names.as_mut_ptr(),
                numMetrics: names.len(),
                pMetricValues: values.as_mut_ptr(),
            }, last: pMetricValues)
        }?;
        Ok(self.names.iter().map(|name| name.to_string_lossy().into_owned()).zip(values).collect())
    }
}

fn pointers(names: &[CString]) -> Vec<*const c_char> {
    names.iter().map(|name| name.as_ptr()).collect()
}

/// What CUPTI calls a host object.
struct Planner {
    cupti: Cupti,
    handle: *mut CUpti_Profiler_Host_Object,
}

impl Planner {
    /// The counters go in all at once. Those of separate calls never share a run, and one that is refused spoils the
    /// planner for all that follow.
    fn with_counters(cupti: Cupti, chip: &CStr, names: &[CString]) -> anyhow::Result<Self> {
        let mut names = pointers(names);
        // SAFETY: the texts outlive the calls, and the handle is the one that CUPTI has just made.
        unsafe {
            let made = call!(cupti, cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize_Params {
                profilerType: CUpti_ProfilerType::CUPTI_PROFILER_TYPE_RANGE_PROFILER,
                pChipName: chip.as_ptr(),
            }, last: pHostObject)?;
            let planner = Self { cupti, handle: made.pHostObject };
            call!(cupti, cuptiProfilerHostConfigAddMetrics, CUpti_Profiler_Host_ConfigAddMetrics_Params {
                pHostObject: planner.handle,
                ppMetricNames: names.as_mut_ptr(),
                numMetrics: names.len(),
            }, last: numMetrics)?;
            Ok(planner)
        }
    }

    fn image(&self) -> anyhow::Result<Vec<u8>> {
        // SAFETY: the handle is alive, and the image has the size that CUPTI has asked for.
        unsafe {
            let needed = call!(self.cupti, cuptiProfilerHostGetConfigImageSize, CUpti_Profiler_Host_GetConfigImageSize_Params {
                pHostObject: self.handle,
            }, last: configImageSize)?;
            let mut image = vec![0; needed.configImageSize];
            call!(self.cupti, cuptiProfilerHostGetConfigImage, CUpti_Profiler_Host_GetConfigImage_Params {
                pHostObject: self.handle,
                configImageSize: image.len(),
                pConfigImage: image.as_mut_ptr(),
            }, last: pConfigImage)?;
            Ok(image)
        }
    }
}

impl Drop for Planner {
    fn drop(&mut self) {
        // SAFETY: this is the handle's last use.
        drop(unsafe {
            call!(self.cupti, cuptiProfilerHostDeinitialize, CUpti_Profiler_Host_Deinitialize_Params {
                pHostObject: self.handle,
            }, last: pHostObject)
        });
    }
}
