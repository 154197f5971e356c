//! OpenCL devices of any maker. Only child processes load OpenCL, since a broken driver takes down whatever loads it.
//!
//! A device's address, which is also its target, is its position among the devices of all platforms.

mod compiler;
#[allow(unsafe_code)]
mod image;
#[allow(unsafe_code)]
mod queue;

use std::collections::BTreeMap;

use anyhow::Context as _;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, Device as Handle};
use opencl3::error_codes::ClError;
use opencl3::platform::{Platform, get_platforms};
use tunefleet_measure::device::Device as OpenDevice;
use tunefleet_shared::Digest;
use tunefleet_shared::device::{Attribute, Attributes, BackendKind, Device, DeviceClass, Reach, Toolchain};
use tunefleet_shared::problem::Binary;

use super::{Backend, Capabilities, Compiler, FoundDevice, TargetDevice, cuda, host_name};

/// Each compiler's context takes some hundred megabytes of a GPU's memory.
const MAX_COMPILERS: usize = 4;
/// A driver's names and versions are cut to the length that a coordinator accepts.
const MAX_NAME_CHARS: usize = 200;

/// The variables with which a scheduler gives a job its cards.
const VISIBILITY_VARIABLES: [&str; 4] =
    ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"];

pub(super) struct Opencl;

impl Backend for Opencl {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            discovers_in_child: true,
            compiles_without_device: false,
            max_compilers_on_device: Some(MAX_COMPILERS),
            isolates_kernels: false,
            environment: &[
                "OCL_",
                "OPENCL_",
                "POCL_",
                "ROCR_",
                "GPU_",
                "HSA_",
                "HIP_VISIBLE_DEVICES",
                "ZE_",
                "RUSTICL_",
            ],
        }
    }

    fn discover(&self) -> anyhow::Result<Vec<FoundDevice>> {
        let described =
            handles().enumerate().map(|(position, (platform, handle))| describe(position, platform, handle));
        let found: Vec<_> = described.flatten().collect();
        anyhow::ensure!(
            !found.is_empty(),
            "there is no OpenCL device (libOpenCL.so.1 and a driver are needed)"
        );
        Ok(found)
    }

    fn installation_advice(&self) -> &'static str {
        "to tune OpenCL, install the loader and the device's driver, so that `clinfo` shows it"
    }

    /// A build that is only checked is compiled for the first device there is.
    fn target(&self, device: TargetDevice<'_>) -> anyhow::Result<String> {
        Ok(device.address.unwrap_or("0").into())
    }

    fn new_compiler(&self) -> anyhow::Result<Box<dyn Compiler>> {
        Ok(Box::new(compiler::DriverCompiler::default()))
    }

    fn open(&self, address: &str, _: Option<&Binary>) -> anyhow::Result<Box<dyn OpenDevice>> {
        Ok(Box::new(queue::Queue::new(open_context(address)?)?))
    }

    /// Only NVIDIA's cards can be watched.
    fn disturbance(&self, card: &str, own_processes: u32) -> anyhow::Result<Option<String>> {
        cuda::nvml::disturbance(card, own_processes)
    }
}

fn handles() -> impl Iterator<Item = (Platform, Handle)> {
    get_platforms().unwrap_or_default().into_iter().flat_map(|platform| {
        let ids = platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
        ids.into_iter().map(move |id| (platform, Handle::new(id)))
    })
}

fn open_context(address: &str) -> anyhow::Result<Context> {
    let (_, handle) = handles().nth(address.parse()?).context("there is no such OpenCL device here")?;
    Context::from_device(&handle).map_err(|error| {
        anyhow::anyhow!(
            "the driver refuses a context ({error}); OpenCL is compiled and run in several processes, so a card in \
             EXCLUSIVE_PROCESS mode must be set to DEFAULT, and a busy one needs free memory"
        )
    })
}

/// AMD's driver calls all models of an architecture alike, such as `gfx90a`, so the board and its size are added.
fn name_of(handle: Handle) -> Result<String, ClError> {
    let name = handle.name()?;
    if !name.starts_with("gfx") {
        return Ok(name);
    }
    let board = handle.board_name_amd().ok().filter(|board| !board.trim().is_empty());
    let size = format!("{} CUs", handle.max_compute_units()?);
    Ok(format!("{name} ({})", Vec::from_iter(board.into_iter().chain([size])).join(", ")))
}

/// Tells apart the cards of a node that have the same position for different workers.
fn card_mark(handle: Handle) -> String {
    let uuid = handle.uuid_khr().ok().filter(|uuid| *uuid != [0; 16]);
    let bus = handle.pci_bus_id_nv().or(handle.pci_bus_id_amd()).or(handle.pci_bus_id_intel()).ok();
    let visible =
        (uuid.is_none() && bus.is_none()).then(|| VISIBILITY_VARIABLES.map(|name| std::env::var(name).ok()));
    format!("{:.8}", Digest::of(&(uuid, bus, visible)).to_string())
}

fn describe(position: usize, platform: Platform, handle: Handle) -> Result<FoundDevice, ClError> {
    let items = handle.max_work_item_sizes()?.into_iter().map(|size| size as i64);
    let mut attributes = BTreeMap::from([
        (Attribute::MaxThreadsPerBlock, handle.max_work_group_size()? as i64),
        (Attribute::MaxSharedMemoryPerBlock, handle.local_mem_size()? as i64),
        (Attribute::MultiprocessorCount, handle.max_compute_units()?.into()),
    ]);
    attributes.extend(Attribute::BLOCK_SIDES.into_iter().zip(items));
    attributes.extend(
        handle.wrap_size_nv().or(handle.wavefront_width_amd()).map(|size| (Attribute::WarpSize, size.into())),
    );
    let clean = |text: String| {
        text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MAX_NAME_CHARS).collect::<String>()
    };
    let class = DeviceClass::new(clean(name_of(handle)?), BackendKind::Opencl, Attributes(attributes));
    let toolchain =
        Toolchain::new([("driver", clean(handle.driver_version()?)), ("opencl", clean(platform.name()?))]);
    let is_processor = handle.dev_type()? & CL_DEVICE_TYPE_CPU != 0;
    let mark = if is_processor { String::new() } else { format!("-{}", card_mark(handle)) };
    let uuid = format!("opencl-{}-{position}{mark}", host_name());
    // CUDA may know the same card, under the UUID that the driver reports here.
    let card = handle.uuid_khr().map_or_else(|_| uuid.clone(), tunefleet_cuda::driver::uuid_text);
    Ok(FoundDevice {
        device: Device { uuid, class, toolchain, reach: Reach::Kernels },
        address: position.to_string(),
        card: (!is_processor).then_some(card),
    })
}
