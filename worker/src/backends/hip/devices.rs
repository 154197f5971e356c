//! Lists AMD's GPUs, and describes the classes of architectures that are not at hand.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_int};

use tunefleet_shared::device::{Attribute, Attributes, BackendKind, Device, DeviceClass, Reach, Toolchain};

use super::api::{Properties, Runtime};
use crate::backends::{FoundDevice, host_name};

/// The shared memory of a compute unit, all of which one block may use.
const USUAL_SHARED_BYTES: i64 = 64 << 10;

pub(super) fn discover() -> anyhow::Result<Vec<FoundDevice>> {
    let runtime = Runtime::get()?;
    // SAFETY: the call writes its one result.
    let count = runtime.output(|count| unsafe { (runtime.hipGetDeviceCount)(count) }).unwrap_or(0);
    anyhow::ensure!(count > 0, "the HIP runtime offers no GPU");
    (0..count).map(|position| describe(runtime, position)).collect()
}

fn describe(runtime: &Runtime, position: c_int) -> anyhow::Result<FoundDevice> {
    // SAFETY: all zeros are valid properties, and each call writes its one result.
    let (properties, version) = unsafe {
        let mut properties: Properties = std::mem::zeroed();
        runtime.check((runtime.hipGetDevicePropertiesR0600)(&mut properties, position))?;
        (properties, runtime.output(|version| (runtime.hipRuntimeGetVersion)(version))?)
    };
    let mut attributes = BTreeMap::from([
        (Attribute::MaxRegistersPerBlock, properties.regsPerBlock.into()),
        (Attribute::MaxSharedMemoryPerBlock, properties.sharedMemPerBlock as i64),
        (Attribute::MaxSharedMemoryPerMultiprocessor, properties.maxSharedMemoryPerMultiProcessor as i64),
        (Attribute::MaxThreadsPerBlock, properties.maxThreadsPerBlock.into()),
        (Attribute::MaxThreadsPerMultiprocessor, properties.maxThreadsPerMultiProcessor.into()),
        (Attribute::MultiprocessorCount, properties.multiProcessorCount.into()),
        (Attribute::WarpSize, properties.warpSize.into()),
    ]);
    attributes.extend(Attribute::BLOCK_SIDES.into_iter().zip(properties.maxThreadsDim.map(i64::from)));
    attributes.extend(Attribute::GRID_SIDES.into_iter().zip(properties.maxGridSize.map(i64::from)));
    // Code for plain `gfx90a` runs under any of the features that follow, as in `gfx90a:sramecc+:xnack-`.
    let architecture = text(&properties.gcnArchName).split(':').next().unwrap_or_default().to_owned();
    let name = class_name(&text(&properties.name), &architecture, properties.multiProcessorCount);
    let class = DeviceClass {
        architecture: Some(architecture),
        ..DeviceClass::new(name, BackendKind::Hip, Attributes(attributes))
    };
    let Properties { pciDomainID, pciBusID, pciDeviceID, uuid, .. } = properties;
    // A position depends on the visibility variables, and cards without a serial number have no UUID. The partitions of
    // one card share its place on the bus, and differ in their UUIDs.
    let place = format!("{pciDomainID:04x}:{pciBusID:02x}:{pciDeviceID:02x}");
    let device = Device {
        uuid: format!("hip-{}-{place}-{}", host_name(), hex::encode(uuid)),
        class,
        toolchain: Toolchain::new([("hip", version.to_string())]),
        reach: Reach::Kernels,
    };
    // AMD's OpenCL reports the same bytes, so the two back ends take turns on the card.
    Ok(FoundDevice {
        device,
        address: position.to_string(),
        card: Some(tunefleet_cuda::driver::uuid_text(uuid)),
    })
}

fn text(field: &[u8]) -> String {
    CStr::from_bytes_until_nul(field).unwrap_or_default().to_string_lossy().trim().into()
}

/// Applications look wisdom up by the runtime's name, so that stands if it names one model. Some boards are all called
/// `AMD Radeon Graphics` or `AMD Instinct MI250X/MI250`, and those get their architecture and size added.
fn class_name(reported: &str, architecture: &str, compute_units: c_int) -> String {
    let names_one_model =
        reported.contains(|letter: char| letter.is_ascii_digit()) && !reported.contains('/');
    match names_one_model && reported != architecture {
        true => reported.into(),
        false => format!("{reported} ({architecture}, {compute_units} CUs)").trim().into(),
    }
}

/// None unless the name is like `gfx90a` or `gfx1100`. The attributes that differ between the boards of one
/// architecture, such as the number of compute units, are the typical GPU's.
pub(super) fn usual_class(name: &str) -> Option<DeviceClass> {
    let digits =
        name.strip_prefix("gfx").filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
    // The generations from 10 on run waves of 32 threads.
    let wave_size = match digits.len() {
        3 => 64,
        4 => 32,
        _ => return None,
    };
    let mut attributes = Attributes::typical();
    attributes.0.remove(&Attribute::ComputeCapabilityMajor);
    attributes.0.remove(&Attribute::ComputeCapabilityMinor);
    attributes.0.extend([
        (Attribute::WarpSize, wave_size),
        (Attribute::MaxBlockDimZ, attributes.get(Attribute::MaxBlockDimX).ok()?),
        (Attribute::MaxSharedMemoryPerBlock, USUAL_SHARED_BYTES),
        (Attribute::MaxSharedMemoryPerMultiprocessor, USUAL_SHARED_BYTES),
    ]);
    Some(DeviceClass {
        architecture: Some(name.into()),
        ..DeviceClass::new(name.into(), BackendKind::Hip, attributes)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boards_that_share_a_name_are_told_apart() {
        assert_eq!(class_name("AMD Instinct MI300X", "gfx942", 304), "AMD Instinct MI300X");
        assert_eq!(
            class_name("AMD Instinct MI250X/MI250", "gfx90a", 110),
            "AMD Instinct MI250X/MI250 (gfx90a, 110 CUs)"
        );
        assert_eq!(class_name("AMD Radeon Graphics", "gfx1100", 48), "AMD Radeon Graphics (gfx1100, 48 CUs)");
        assert_eq!(class_name("", "gfx90a", 104), "(gfx90a, 104 CUs)");
    }
}
