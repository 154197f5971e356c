//! An open Vulkan device: its one queue, and the means to run commands on it.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Context as _;
use ash::prelude::VkResult;
use ash::{Instance, vk};
use tunefleet_measure::Fault;
use tunefleet_measure::device::{Device, DeviceProblem, wait_until};
use tunefleet_shared::problem::Buffer;

use super::devices::{Adapter, adapters, instance};
use super::memory::Memory;
use crate::backends::OrCrashed;
use crate::backends::guarded::GuardedArrays;

/// Other problems stay loaded only beside one that takes less than this part of the device's memory.
/// Plain Vulkan does not tell how much of it is free.
const SMALL_PROBLEM_SHARE: u64 = 8;
/// Arrays travel to and from the device through a buffer of this size.
pub(super) const STAGING_BYTES: usize = 16 << 20;

/// The device and what is made once for it. It lives as long as the executor, so nothing of it is destroyed.
pub(super) struct Context {
    pub device: ash::Device,
    pub adapter: Adapter,
    pub heaps: vk::PhysicalDeviceMemoryProperties,
    /// A timestamp for the start of a launch, and one for its end.
    pub timestamps: vk::QueryPool,
    queue: vk::Queue,
    commands: vk::CommandBuffer,
    /// It is signaled while no command is running.
    fence: vk::Fence,
}

#[derive(Clone)]
pub(super) struct Gpu {
    pub context: Rc<Context>,
    pub staging: Rc<Memory>,
}

impl Gpu {
    pub(super) fn open(position: usize) -> anyhow::Result<Self> {
        let instance = instance()?;
        let adapter =
            adapters(instance).into_iter().nth(position).context("there is no such Vulkan device here")?;
        let context =
            Rc::new(Context::new(instance, adapter).context("the Vulkan driver refuses to open the device")?);
        Ok(Self { staging: Memory::allocate(&context, STAGING_BYTES, true)?.into(), context })
    }
}

impl Device for Gpu {
    fn has_room_to_spare(&self, bytes: u64) -> bool {
        let heaps = self.context.heaps.memory_heaps_as_slice().iter();
        heaps
            .filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL))
            .any(|heap| bytes < heap.size / SMALL_PROBLEM_SHARE)
    }

    fn allocate(&self, _: &[Buffer]) -> anyhow::Result<Box<dyn DeviceProblem>> {
        Ok(Box::new(GuardedArrays::on(self.clone())))
    }
}

impl Context {
    fn new(instance: &Instance, adapter: Adapter) -> VkResult<Self> {
        let device = create_device(instance, &adapter)?;
        let pool_settings = vk::CommandPoolCreateInfo::default()
            .queue_family_index(adapter.queue_family)
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER);
        let query_settings =
            vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(2);
        // SAFETY: all handles are this device's own, and it has one queue of that family.
        unsafe {
            let pool = device.create_command_pool(&pool_settings, None)?;
            let one_buffer =
                vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            Ok(Self {
                heaps: instance.get_physical_device_memory_properties(adapter.handle),
                timestamps: device.create_query_pool(&query_settings, None)?,
                queue: device.get_device_queue(adapter.queue_family, 0),
                commands: device.allocate_command_buffers(&one_buffer)?[0],
                fence: device.create_fence(
                    &vk::FenceCreateInfo::default().flags(vk::FenceCreateFlags::SIGNALED),
                    None,
                )?,
                adapter,
                device,
            })
        }
    }

    pub(super) fn limits(&self) -> &vk::PhysicalDeviceLimits {
        &self.adapter.properties.limits
    }

    /// False after a timeout, or once the device is lost.
    pub(super) fn is_idle(&self) -> bool {
        // SAFETY: the fence is this device's.
        unsafe { self.device.get_fence_status(self.fence) == Ok(true) }
    }

    /// Runs the commands that `record` writes, and waits for them. They see all earlier writes, and the host sees theirs.
    /// After a timeout they may still be running, and the process is of no further use.
    pub(super) fn run(&self, limit: Duration, record: impl FnOnce(vk::CommandBuffer)) -> Result<(), Fault> {
        let Self { device, commands, fence, .. } = self;
        let once = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        let submission = vk::SubmitInfo::default().command_buffers(std::slice::from_ref(commands));
        // SAFETY: the last submission is complete, since each is waited for.
        unsafe {
            device.reset_fences(&[*fence]).or_crashed()?;
            device.begin_command_buffer(*commands, &once).or_crashed()?;
            self.record_barrier(*commands);
            record(*commands);
            self.record_barrier(*commands);
            device.end_command_buffer(*commands).or_crashed()?;
            device.queue_submit(self.queue, &[submission], *fence).or_crashed()?;
        }
        // Spinning would take a core from a shader that runs on the processor.
        // SAFETY: the fence is this device's.
        wait_until(limit, Duration::ZERO, || unsafe { device.get_fence_status(*fence) }.or_crashed())
    }

    /// Has later commands, and the host, wait for the earlier ones and see their writes.
    pub(super) fn record_barrier(&self, commands: vk::CommandBuffer) {
        let barrier =
            vk::MemoryBarrier::default().src_access_mask(vk::AccessFlags::MEMORY_WRITE).dst_access_mask(
                vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE | vk::AccessFlags::HOST_READ,
            );
        let earlier = vk::PipelineStageFlags::ALL_COMMANDS;
        let later = earlier | vk::PipelineStageFlags::HOST;
        // SAFETY: the command buffer is being recorded.
        unsafe {
            self.device.cmd_pipeline_barrier(
                commands,
                earlier,
                later,
                vk::DependencyFlags::empty(),
                &[barrier],
                &[],
                &[],
            )
        }
    }
}

/// Turns on every feature of the device's version, so that shaders may use any. Checked buffer access stays off,
/// since it slows shaders down and applications rarely ask for it.
fn create_device(instance: &Instance, adapter: &Adapter) -> VkResult<ash::Device> {
    let version = adapter.properties.api_version;
    let mut of_1_1 = vk::PhysicalDeviceVulkan11Features::default();
    let mut of_1_2 = vk::PhysicalDeviceVulkan12Features::default();
    let mut of_1_3 = vk::PhysicalDeviceVulkan13Features::default();
    let mut features = vk::PhysicalDeviceFeatures2::default();
    if version >= vk::API_VERSION_1_2 {
        features = features.push_next(&mut of_1_1).push_next(&mut of_1_2);
    }
    if version >= vk::API_VERSION_1_3 {
        features = features.push_next(&mut of_1_3);
    }
    let queues = [vk::DeviceQueueCreateInfo::default()
        .queue_family_index(adapter.queue_family)
        .queue_priorities(&[1.0])];
    // SAFETY: the device's version has each of the structures in the chain, and they outlive both calls.
    unsafe {
        instance.get_physical_device_features2(adapter.handle, &mut features);
        features.features.robust_buffer_access = vk::FALSE;
        let settings = vk::DeviceCreateInfo::default().queue_create_infos(&queues).push_next(&mut features);
        instance.create_device(adapter.handle, &settings, None)
    }
}
