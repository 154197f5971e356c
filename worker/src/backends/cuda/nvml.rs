//! Reads a card's state through NVML. It changes nothing.

use std::sync::LazyLock;

use anyhow::anyhow;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};
use tunefleet_shared::trial::Sensors;

/// The power cap is not among these: it is the kernel's own doing, and the application meets it too.
const DISTURBING_THROTTLES: ThrottleReasons = ThrottleReasons::HW_SLOWDOWN
    .union(ThrottleReasons::SW_THERMAL_SLOWDOWN)
    .union(ThrottleReasons::HW_THERMAL_SLOWDOWN)
    .union(ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN);

/// Finds a card by its UUID, since NVML numbers cards in its own way.
pub(super) fn card(uuid: &str) -> anyhow::Result<Device<'static>> {
    static NVML: LazyLock<Result<Nvml, NvmlError>> =
        LazyLock::new(|| Nvml::builder().lib_path("libnvidia-ml.so.1".as_ref()).init());
    let nvml = NVML.as_ref().map_err(|error| anyhow!("NVML cannot be used: {error}"))?;
    let as_instance = |_| nvml.device_by_uuid(uuid.replacen("GPU-", "MIG-", 1));
    nvml.device_by_uuid(uuid)
        .or_else(as_instance)
        .map_err(|error| anyhow!("NVML does not know {uuid}: {error}"))
}

pub(super) fn sensors(uuid: &str) -> anyhow::Result<Sensors> {
    let card = card(uuid)?;
    Ok(Sensors {
        temperature_c: card.temperature(TemperatureSensor::Gpu)?,
        core_mhz: card.clock_info(Clock::Graphics)?,
        memory_mhz: card.clock_info(Clock::Memory)?,
    })
}

/// In a container the process numbers are another namespace's, so only their count tells.
pub(super) fn count_processes(uuid: &str) -> anyhow::Result<u32> {
    let card = card(uuid)?;
    // Drivers before 510, and 535.98, have only the older function.
    let count = card.running_compute_processes_count().or_else(|_| card.running_compute_processes_count_v2());
    count.map_err(|error| anyhow!("NVML cannot count the processes on {uuid}: {error}"))
}

/// Says so if the card is throttled, or runs more processes than this worker's own.
pub(in crate::backends) fn disturbance(uuid: &str, own_processes: u32) -> anyhow::Result<Option<String>> {
    let card = card(uuid)?;
    // A MIG instance is throttled with the card that it is part of.
    let card = card.mig_parent_device().unwrap_or(card);
    let throttles =
        card.current_throttle_reasons().map_or(ThrottleReasons::empty(), |all| all & DISTURBING_THROTTLES);
    if !throttles.is_empty() {
        let names: Vec<_> = throttles.iter_names().map(|(name, _)| name).collect();
        return Ok(Some(format!("the card was throttled ({})", names.join(", "))));
    }
    let is_shared = count_processes(uuid).is_ok_and(|count| count > own_processes);
    Ok(is_shared.then(|| "another process was on the card".into()))
}
