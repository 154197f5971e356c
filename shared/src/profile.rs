//! What a configuration's counters say about its speed: how busy each part of the GPU is, and which one bounds it.

use serde::Serialize;

use crate::counters::{Counters, DURATION, INSTRUCTIONS, MEMORY_BYTES, OCCUPANCY};
use crate::trial::Timing;

/// If no unit reaches this share of its peak, the kernel is bound by latency. Nsight Compute draws the same line.
const BUSY_SHARE: f64 = 0.6;
/// Real kernels hardly get beyond this share of a unit's peak, so more tuning cannot use that unit better.
const SATURATED_SHARE: f64 = 0.85;

const PEAK_BYTES_PER_SECOND: &str = "dram__bytes.sum.peak_sustained_elapsed.per_second";
const PEAK_INSTRUCTIONS_PER_SECOND: &str = "smsp__inst_executed.sum.peak_sustained_elapsed.per_second";
const L1_HIT_PERCENT: &str = "l1tex__t_sector_hit_rate.pct";
const L2_HIT_PERCENT: &str = "lts__t_sector_hit_rate.pct";
/// The cycles of all resident warps, of which the stalls are parts.
const WARP_CYCLES: &str = "smsp__warps_active.sum";

/// Nsight Compute's name for each reason why a warp stalls, and what the warp then waits for. Only Hopper has `gmma`.
const STALLS: [(&str, &str); 16] = [
    ("long_scoreboard", "global or local memory"),
    ("short_scoreboard", "shared memory or a special function"),
    ("barrier", "the other warps at a barrier"),
    ("membar", "a memory fence"),
    ("lg_throttle", "room in the queue to global and local memory"),
    ("mio_throttle", "room in the queue to shared memory and special functions"),
    ("tex_throttle", "room in the queue to the texture unit"),
    ("math_pipe_throttle", "a free arithmetic unit"),
    ("gmma", "the tensor cores"),
    ("wait", "the result of an earlier instruction"),
    ("not_selected", "their turn among the warps that are ready"),
    ("branch_resolving", "the target of a branch"),
    ("no_instruction", "their next instruction to be fetched"),
    ("dispatch_stall", "the dispatcher"),
    ("drain", "their last writes to memory"),
    ("sleeping", "the end of a sleep"),
];

/// A part of the GPU whose throughput can bound a kernel.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Memory,
    L2Cache,
    L1Cache,
    Compute,
}

impl Unit {
    const ALL: [Self; 4] = [Self::Memory, Self::L2Cache, Self::L1Cache, Self::Compute];

    /// The counter that gives its throughput in percent of its peak.
    fn counter(self) -> &'static str {
        match self {
            Self::Memory => "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
            Self::L2Cache => "lts__throughput.avg.pct_of_peak_sustained_elapsed",
            Self::L1Cache => "l1tex__throughput.avg.pct_of_peak_sustained_elapsed",
            Self::Compute => "sm__throughput.avg.pct_of_peak_sustained_elapsed",
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Memory => "device memory",
            Self::L2Cache => "the L2 cache",
            Self::L1Cache => "the L1 cache and shared memory",
            Self::Compute => "compute",
        }
    }
}

/// The commonest reason why warps cannot go on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Stall {
    /// Nsight Compute's name for it.
    pub reason: &'static str,
    pub waits_for: &'static str,
    /// Its share of all warps' cycles.
    pub share: f64,
}

/// A kernel's place in the roofline model. It counts the instructions of warps, and so suits any type of number.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Roofline {
    /// It is absent if the kernel has not touched the device's memory.
    pub instructions_per_byte: Option<f64>,
    pub instructions_per_second: f64,
    pub peak_instructions_per_second: f64,
    pub peak_bytes_per_second: f64,
}

/// Its throughputs, its occupancy and its hit rates are shares from 0 to 1.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Profile {
    pub memory_throughput: f64,
    pub l2_throughput: f64,
    pub l1_throughput: f64,
    pub compute_throughput: f64,
    /// The unit that bounds the kernel. It is absent if the kernel is bound by latency.
    pub bound: Option<Unit>,
    pub occupancy: f64,
    pub l1_hit_rate: Option<f64>,
    pub l2_hit_rate: Option<f64>,
    pub spill_bytes: Option<u32>,
    pub stall: Option<Stall>,
    pub roofline: Option<Roofline>,
}

/// The counters that a [`Profile`] is made from.
pub fn counters() -> Vec<String> {
    let of_roofline =
        [DURATION, INSTRUCTIONS, MEMORY_BYTES, PEAK_INSTRUCTIONS_PER_SECOND, PEAK_BYTES_PER_SECOND];
    let others = [OCCUPANCY, L1_HIT_PERCENT, L2_HIT_PERCENT, WARP_CYCLES];
    let fixed = Unit::ALL.map(Unit::counter).into_iter().chain(of_roofline).chain(others);
    fixed.map(String::from).chain(STALLS.map(|(reason, _)| stall_counter(reason))).collect()
}

fn stall_counter(reason: &str) -> String {
    format!("smsp__warps_issue_stalled_{reason}.sum")
}

impl Profile {
    /// None unless the timing has the throughputs and the occupancy among its counters.
    pub fn of(timing: &Timing) -> Option<Self> {
        let share = |name| timing.counters.get(name).map(|percent| (percent / 100.0).clamp(0.0, 1.0));
        let mut profile = Self {
            memory_throughput: share(Unit::Memory.counter())?,
            l2_throughput: share(Unit::L2Cache.counter())?,
            l1_throughput: share(Unit::L1Cache.counter())?,
            compute_throughput: share(Unit::Compute.counter())?,
            bound: None,
            occupancy: share(OCCUPANCY)?,
            l1_hit_rate: share(L1_HIT_PERCENT),
            l2_hit_rate: share(L2_HIT_PERCENT),
            spill_bytes: timing.resources.and_then(|used| used.spill_bytes),
            stall: main_stall(&timing.counters),
            roofline: roofline(&timing.counters),
        };
        let (unit, throughput) = profile.busiest_unit();
        profile.bound = (throughput >= BUSY_SHARE).then_some(unit);
        Some(profile)
    }

    fn busiest_unit(&self) -> (Unit, f64) {
        let throughputs =
            [self.memory_throughput, self.l2_throughput, self.l1_throughput, self.compute_throughput];
        let busier = |a: (Unit, f64), b: (Unit, f64)| if b.1 > a.1 { b } else { a };
        Unit::ALL.into_iter().zip(throughputs).fold((Unit::Memory, 0.0), busier)
    }

    /// One sentence that says what bounds the winner with this profile, and how far it is from that bound.
    pub fn verdict(&self) -> String {
        let (unit, throughput) = self.busiest_unit();
        let name = unit.name();
        let load = percent(throughput);
        if self.bound.is_none() {
            let waiting =
                self.stall.map(|stall| format!(" and its warps mostly wait for {}", stall.waits_for));
            return format!(
                "The winner is bound by latency: its busiest unit, {name}, runs at only {load} of its peak{}, \
                 so more work in flight may help.",
                waiting.unwrap_or_default()
            );
        }
        let prospect = match throughput >= SATURATED_SHARE {
            true => "only giving that less to do can make it much faster".into(),
            false => {
                format!("with the same work it can become at most {:.1} times as fast", 1.0 / throughput)
            }
        };
        format!("The winner is bound by {name}, which runs at {load} of its peak, so {prospect}.")
    }

    /// The rows of a table: each figure's title, its value here, and its value in the other profile if there is one.
    pub fn beside(&self, other: Option<&Self>) -> Vec<(&'static str, Option<String>, Option<String>)> {
        let of_other = other.map(Self::figures).unwrap_or_default();
        let pairs = self.figures().into_iter().zip(of_other);
        pairs.map(|((title, own), (_, others))| (title, own, others)).collect()
    }

    /// The title and the value of each figure.
    fn figures(&self) -> [(&'static str, Option<String>); 9] {
        let stall = |stall: Stall| format!("{} ({})", stall.reason, percent(stall.share));
        [
            ("device memory, of its peak", Some(percent(self.memory_throughput))),
            ("L2 cache, of its peak", Some(percent(self.l2_throughput))),
            ("L1 cache and shared memory, of their peak", Some(percent(self.l1_throughput))),
            ("compute, of its peak", Some(percent(self.compute_throughput))),
            ("occupancy", Some(percent(self.occupancy))),
            ("L1 hit rate", self.l1_hit_rate.map(percent)),
            ("L2 hit rate", self.l2_hit_rate.map(percent)),
            ("spilled bytes per thread", self.spill_bytes.map(|bytes| bytes.to_string())),
            ("main stall reason", self.stall.map(stall)),
        ]
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn main_stall(counters: &Counters) -> Option<Stall> {
    let all_cycles = counters.get(WARP_CYCLES).filter(|&cycles| cycles > 0.0)?;
    let stall = |(reason, waits_for): (&'static str, &'static str)| {
        Some(Stall { reason, waits_for, share: counters.get(&stall_counter(reason))? / all_cycles })
    };
    STALLS.into_iter().filter_map(stall).max_by(|a, b| a.share.total_cmp(&b.share))
}

fn roofline(counters: &Counters) -> Option<Roofline> {
    let positive = |name| counters.get(name).filter(|&value| value > 0.0);
    let instructions = positive(INSTRUCTIONS)?;
    let seconds = positive(DURATION)? / 1e9;
    Some(Roofline {
        instructions_per_byte: positive(MEMORY_BYTES).map(|bytes| instructions / bytes),
        instructions_per_second: instructions / seconds,
        peak_instructions_per_second: positive(PEAK_INSTRUCTIONS_PER_SECOND)?,
        peak_bytes_per_second: positive(PEAK_BYTES_PER_SECOND)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The percentages are in the order of [`Unit::ALL`].
    fn profile(percentages: [f64; 4]) -> Profile {
        let mut timing = Timing::default();
        let values = &mut timing.counters.values;
        values.extend(counters().into_iter().map(|name| (name, 10.0)));
        values.extend(Unit::ALL.map(|unit| unit.counter().to_owned()).into_iter().zip(percentages));
        values.extend([
            (stall_counter("barrier"), 300.0),
            (WARP_CYCLES.into(), 600.0),
            (MEMORY_BYTES.into(), 0.0),
        ]);
        Profile::of(&timing).unwrap()
    }

    #[test]
    fn the_verdict_names_the_bound_and_what_is_left() {
        assert_eq!(
            profile([91.0, 70.0, 20.0, 15.0]).verdict(),
            "The winner is bound by device memory, which runs at 91% of its peak, so only giving that less to do can \
             make it much faster."
        );
        assert_eq!(
            profile([3.0, 20.0, 55.0, 66.7]).verdict(),
            "The winner is bound by compute, which runs at 67% of its peak, so with the same work it can become at \
             most 1.5 times as fast."
        );
        assert_eq!(
            profile([3.0, 35.0, 30.0, 12.0]).verdict(),
            "The winner is bound by latency: its busiest unit, the L2 cache, runs at only 35% of its peak and its \
             warps mostly wait for the other warps at a barrier, so more work in flight may help."
        );
    }

    #[test]
    fn a_kernel_that_stays_in_the_cache_has_no_place_under_the_memory_roof() {
        let profile = profile([0.0; 4]);
        assert_eq!(profile.roofline.unwrap().instructions_per_byte, None);
        assert_eq!(profile.stall.map(|stall| (stall.reason, stall.share)), Some(("barrier", 0.5)));
        assert_eq!(Profile::of(&Timing::default()), None);
    }
}
