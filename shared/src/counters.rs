//! A GPU's hardware counters, by the names that Nsight Compute gives them, such as `dram__bytes_read.sum`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::trial::{MAX_REASON_BYTES, Timing, storable_reason};
use crate::{Invalid, invalid, is_default};

/// The most counters that one problem may name. Each few of them cost a further run of the kernel.
pub const MAX_NAMED_COUNTERS: usize = 256;
/// The most counters of one trial, which may also have those of a profile and of a search.
const MAX_COUNTERS: usize = 2 * MAX_NAMED_COUNTERS;
/// NVIDIA's longest names have about 150 characters.
const MAX_NAME_BYTES: usize = 256;

/// The nanoseconds that the kernels took while they were counted.
pub const DURATION: &str = "gpu__time_duration.sum";
/// The bytes that were read from the device's memory, and written to it.
pub const MEMORY_BYTES: &str = "dram__bytes.sum";
/// The instructions that warps have executed.
pub const INSTRUCTIONS: &str = "smsp__inst_executed.sum";
/// The resident warps, in percent of those that the multiprocessors can hold.
pub const OCCUPANCY: &str = "sm__warps_active.avg.pct_of_peak_sustained_active";

/// What the strategy `counters` reads of every trial: the work of each level of memory, the instructions and the
/// occupancy. An H100 counts them all in one run of the kernel.
pub const FOR_SEARCH: [&str; 5] =
    [MEMORY_BYTES, "lts__t_sectors.sum", "l1tex__data_pipe_lsu_wavefronts.sum", INSTRUCTIONS, OCCUPANCY];

/// What was counted in one launch of a configuration, or in one pass through its pipeline.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Counters {
    pub values: BTreeMap<String, f64>,
    /// Why some or all of the counters that were asked for have no value.
    #[serde(skip_serializing_if = "is_default")]
    pub why_missing: Option<String>,
}

impl Counters {
    /// No values, for this reason.
    pub fn missing(reason: impl ToString) -> Self {
        Self { values: BTreeMap::new(), why_missing: Some(storable_reason(reason)) }
    }

    /// Combines the values of a pipeline's kernels, each of which must have its [`DURATION`]. A counter whose name ends
    /// in `.sum` is added up. Any other is averaged, with each kernel weighted by its duration.
    pub fn of_pipeline(kernels: &[BTreeMap<String, f64>]) -> Self {
        let duration = |kernel: &BTreeMap<String, f64>| kernel.get(DURATION).copied().unwrap_or(f64::NAN);
        let total_duration: f64 = kernels.iter().map(duration).sum();
        let mut values: BTreeMap<String, f64> = BTreeMap::new();
        for kernel in kernels {
            for (name, value) in kernel {
                let weight = if name.ends_with(".sum") { 1.0 } else { duration(kernel) / total_duration };
                *values.entry(name.clone()).or_default() += weight * value;
            }
        }
        // A rate of something that never happened is not a number, and JSON cannot hold that.
        values.retain(|_, value| value.is_finite());
        Self { values, why_missing: None }
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        self.values.get(name).copied()
    }

    pub fn has_all(&self, names: &[String]) -> bool {
        names.iter().all(|name| self.values.contains_key(name))
    }

    /// Whether it is small enough to be stored with a trial.
    pub fn is_within_limits(&self) -> bool {
        self.values.len() <= MAX_COUNTERS
            && self.values.keys().all(|name| name.len() <= MAX_NAME_BYTES)
            && self.why_missing.iter().all(|reason| reason.len() <= MAX_REASON_BYTES)
    }
}

/// Fails unless the name has the form of a counter's. Only a device can tell whether it has that counter.
pub(crate) fn check_name(name: &str) -> Result<(), Invalid> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.');
    if !is_plain || name.len() > MAX_NAME_BYTES || !name.contains("__") {
        invalid!(
            "`{name}` is not a counter's name; write it as `ncu --query-metrics` does, such as {MEMORY_BYTES}"
        );
    }
    if !name.contains('.') {
        invalid!(
            "the counter `{name}` lacks an ending that says how its units are combined, such as `.sum` or `.avg`"
        );
    }
    Ok(())
}

/// What the strategy `counters` learns from besides the cost: [`FOR_SEARCH`], and then the registers and the spills.
pub fn search_figures(timing: &Timing) -> Vec<Option<f64>> {
    let counted = FOR_SEARCH.map(|name| timing.counters.get(name));
    let registers = timing.resources.map(|used| f64::from(used.registers));
    let spill_bytes = timing.resources.and_then(|used| used.spill_bytes).map(f64::from);
    counted.into_iter().chain([registers, spill_bytes]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pipelines_sums_are_added_and_its_rates_are_weighted_by_duration() {
        let kernel = |duration, bytes, occupancy, hits| {
            let values =
                [(DURATION, duration), (MEMORY_BYTES, bytes), (OCCUPANCY, occupancy), ("hits.pct", hits)];
            BTreeMap::from(values.map(|(name, value)| (name.to_owned(), value)))
        };
        let all =
            Counters::of_pipeline(&[kernel(100.0, 8.0, 80.0, 50.0), kernel(300.0, 2.0, 40.0, f64::NAN)]);
        let found = [DURATION, MEMORY_BYTES, OCCUPANCY, "hits.pct"].map(|name| all.get(name));
        assert_eq!(found, [Some(400.0), Some(10.0), Some(50.0), None]);
    }

    #[test]
    fn a_name_needs_its_unit_and_its_ending() {
        FOR_SEARCH.into_iter().for_each(|name| check_name(name).unwrap());
        for (name, words) in
            [("dram_read_bytes", "not a counter's name"), ("a__b.sum c", "not a"), ("dram__bytes", "`.sum`")]
        {
            assert!(check_name(name).unwrap_err().0.contains(words), "{name}");
        }
    }
}
