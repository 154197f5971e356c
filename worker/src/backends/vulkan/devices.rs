//! Loads Vulkan, and lists the devices that can run and time compute shaders.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::LazyLock;

use anyhow::anyhow;
use ash::{Entry, Instance, vk};
use tunefleet_shared::device::{Attribute, Attributes, BackendKind, Device, DeviceClass, Reach, Toolchain};

use crate::backends::{FoundDevice, host_name};

const NVIDIA: u32 = 0x10de;

/// A device as Vulkan describes it.
pub(super) struct Adapter {
    pub handle: vk::PhysicalDevice,
    pub properties: vk::PhysicalDeviceProperties,
    /// The first family of queues that has both compute shaders and timestamps.
    pub queue_family: u32,
    pub timestamp_bits: u32,
}

/// Vulkan stays loaded as long as the process lives.
pub(super) fn instance() -> anyhow::Result<&'static Instance> {
    static LOADED: LazyLock<Result<(Entry, Instance), String>> = LazyLock::new(|| {
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
        let settings = vk::InstanceCreateInfo::default().application_info(&application);
        // SAFETY: this is Vulkan's own loader, and the settings outlive the call.
        unsafe {
            let entry = Entry::load().map_err(|_| "libvulkan.so.1 is not installed")?;
            let instance =
                entry.create_instance(&settings, None).map_err(|_| "no Vulkan driver is installed")?;
            Ok((entry, instance))
        }
    });
    LOADED
        .as_ref()
        .map(|(_, instance)| instance)
        .map_err(|cause| anyhow!("there is no Vulkan device ({cause})"))
}

/// Those that have Vulkan 1.1 and can time a compute shader.
pub(super) fn adapters(instance: &Instance) -> Vec<Adapter> {
    // SAFETY: the handles are the instance's own.
    unsafe {
        let adapter = |handle| {
            let properties = instance.get_physical_device_properties(handle);
            let families = instance.get_physical_device_queue_family_properties(handle);
            let (queue_family, family) = (0..).zip(families).find(|(_, family)| {
                family.queue_flags.contains(vk::QueueFlags::COMPUTE) && family.timestamp_valid_bits > 0
            })?;
            let adapter =
                Adapter { handle, properties, queue_family, timestamp_bits: family.timestamp_valid_bits };
            (properties.api_version >= vk::API_VERSION_1_1).then_some(adapter)
        };
        instance.enumerate_physical_devices().unwrap_or_default().into_iter().filter_map(adapter).collect()
    }
}

pub(super) fn discover() -> anyhow::Result<Vec<FoundDevice>> {
    let instance = instance()?;
    let adapters = adapters(instance);
    anyhow::ensure!(
        !adapters.is_empty(),
        "there is no Vulkan device (no driver offers Vulkan 1.1 with timestamps)"
    );
    let found = adapters.iter().enumerate().map(|(position, adapter)| describe(instance, position, adapter));
    Ok(found.filter(|found| found.card.as_deref().is_none_or(is_allotted)).collect())
}

/// Vulkan shows every card of a machine, also those that a scheduler has given to other jobs by setting
/// `CUDA_VISIBLE_DEVICES`. CUDA's driver tells which ones that leaves.
fn is_allotted(card: &str) -> bool {
    let is_nvidia = card.starts_with("GPU-");
    let is_visible =
        || tunefleet_cuda::driver::gpus().is_ok_and(|gpus| gpus.iter().any(|gpu| gpu.uuid == card));
    !is_nvidia || std::env::var_os("CUDA_VISIBLE_DEVICES").is_none() || is_visible()
}

fn describe(instance: &Instance, position: usize, adapter: &Adapter) -> FoundDevice {
    let vk::PhysicalDeviceProperties { limits, api_version, vendor_id, device_type, .. } = adapter.properties;
    let mut identity = vk::PhysicalDeviceIDProperties::default();
    let mut subgroups = vk::PhysicalDeviceSubgroupProperties::default();
    let mut driver = vk::PhysicalDeviceDriverProperties::default();
    let mut wanted =
        vk::PhysicalDeviceProperties2::default().push_next(&mut identity).push_next(&mut subgroups);
    if api_version >= vk::API_VERSION_1_2 {
        wanted = wanted.push_next(&mut driver);
    }
    // SAFETY: the device's version has each of the structures in the chain.
    unsafe { instance.get_physical_device_properties2(adapter.handle, &mut wanted) };

    let mut attributes = BTreeMap::from([
        (Attribute::MaxThreadsPerBlock, limits.max_compute_work_group_invocations),
        (Attribute::MaxSharedMemoryPerBlock, limits.max_compute_shared_memory_size),
        (Attribute::WarpSize, subgroups.subgroup_size),
    ]);
    attributes.extend(Attribute::BLOCK_SIDES.into_iter().zip(limits.max_compute_work_group_size));
    attributes.extend(Attribute::GRID_SIDES.into_iter().zip(limits.max_compute_work_group_count));
    let attributes = Attributes(attributes.into_iter().map(|(name, value)| (name, value.into())).collect());

    let text = |name: Result<&CStr, _>| name.unwrap_or_default().to_string_lossy().trim().to_owned();
    let class =
        DeviceClass::new(text(adapter.properties.device_name_as_c_str()), BackendKind::Vulkan, attributes);
    let driver_version = match text(driver.driver_info_as_c_str()) {
        unstated if unstated.is_empty() => adapter.properties.driver_version.to_string(),
        stated => format!("{} {stated}", text(driver.driver_name_as_c_str())),
    };
    let version = format!("{}.{}", vk::api_version_major(api_version), vk::api_version_minor(api_version));
    let toolchain = Toolchain::new([("driver", driver_version), ("vulkan", version)]);
    // NVIDIA's card is known to CUDA and to OpenCL by the same bytes.
    let card = match vendor_id {
        NVIDIA => tunefleet_cuda::driver::uuid_text(identity.device_uuid),
        _ => hex::encode(identity.device_uuid),
    };
    let uuid = format!("vulkan-{}-{position}-{:.8}", host_name(), hex::encode(identity.device_uuid));
    FoundDevice {
        device: Device { uuid, class, toolchain, reach: Reach::Kernels },
        address: position.to_string(),
        card: (device_type != vk::PhysicalDeviceType::CPU).then_some(card),
    }
}
