//! Buffers on a Vulkan device, and copies to, from and between them.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Context as _;
use ash::vk;
use tunefleet_measure::device::Loaded;
use tunefleet_measure::{Candidate, Fault};

use super::gpu::{Context, Gpu, STAGING_BYTES};
use super::pipeline::Dispatches;
use crate::backends::guarded::{CopyingDevice, GuardedArrays};

/// A buffer with memory of its own.
pub(super) struct Memory {
    pub buffer: vk::Buffer,
    bytes: usize,
    allocation: vk::DeviceMemory,
    context: Rc<Context>,
}

impl Memory {
    /// With `on_host`, the host can map it. Otherwise it is the device's own memory.
    pub(super) fn allocate(context: &Rc<Context>, bytes: usize, on_host: bool) -> anyhow::Result<Self> {
        use vk::{BufferUsageFlags as Usage, MemoryPropertyFlags as Property};
        let usage = Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let mappable = Property::HOST_VISIBLE | Property::HOST_COHERENT;
        // The host reads uncached memory a hundred times slower.
        let preferences = if on_host {
            &[mappable | Property::HOST_CACHED, mappable][..]
        } else {
            &[Property::DEVICE_LOCAL]
        };
        let device = &context.device;
        // SAFETY: the handles are this device's, and the memory meets the buffer's requirements.
        unsafe {
            let buffer = device
                .create_buffer(&vk::BufferCreateInfo::default().size(bytes as u64).usage(usage), None)?;
            let mut memory =
                Self { buffer, bytes, allocation: vk::DeviceMemory::null(), context: context.clone() };
            let needs = device.get_buffer_memory_requirements(buffer);
            let type_with = |wanted: &Property| {
                let mut types = (0..).zip(context.heaps.memory_types_as_slice());
                types.find(|(number, kind)| {
                    needs.memory_type_bits >> number & 1 == 1 && kind.property_flags.contains(*wanted)
                })
            };
            let (number, _) =
                preferences.iter().find_map(type_with).context("the device has no such memory")?;
            let settings =
                vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(number);
            memory.allocation = device.allocate_memory(&settings, None).context("the arrays do not fit")?;
            device.bind_buffer_memory(buffer, memory.allocation, 0)?;
            Ok(memory)
        }
    }

    /// Lends out the bytes of memory that is on the host. No command may be running.
    fn with_bytes(&self, work: impl FnOnce(&mut [u8])) -> anyhow::Result<()> {
        let device = &self.context.device;
        // SAFETY: the mapping covers the buffer, and ends after the slice does.
        unsafe {
            let start = device.map_memory(self.allocation, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())?;
            work(std::slice::from_raw_parts_mut(start.cast(), self.bytes));
            device.unmap_memory(self.allocation);
        }
        Ok(())
    }
}

impl Drop for Memory {
    /// Memory that a hanging shader may still write is left to the end of the process.
    fn drop(&mut self) {
        if !self.context.is_idle() {
            return;
        }
        // SAFETY: no command is running.
        unsafe {
            self.context.device.destroy_buffer(self.buffer, None);
            self.context.device.free_memory(self.allocation, None);
        }
    }
}

impl Gpu {
    fn copy_parts(&self, parts: &[(&Memory, &Memory, vk::BufferCopy)]) -> anyhow::Result<()> {
        let record = |commands| {
            for (from, to, part) in parts {
                // SAFETY: the callers keep each part inside both buffers.
                unsafe { self.context.device.cmd_copy_buffer(commands, from.buffer, to.buffer, &[*part]) };
            }
        };
        Ok(self.context.run(Duration::MAX, record)?)
    }
}

impl CopyingDevice for Gpu {
    type Memory = Memory;

    fn allocate_memory(&self, bytes: usize, on_host: bool) -> anyhow::Result<Memory> {
        Memory::allocate(&self.context, bytes, on_host)
    }

    fn write(&self, memory: &Memory, offset: usize, contents: &[u8]) -> anyhow::Result<()> {
        for (start, chunk) in (offset as u64..).step_by(STAGING_BYTES).zip(contents.chunks(STAGING_BYTES)) {
            self.staging.with_bytes(|staged| staged[..chunk.len()].copy_from_slice(chunk))?;
            let part = vk::BufferCopy::default().dst_offset(start).size(chunk.len() as u64);
            self.copy_parts(&[(&self.staging, memory, part)])?;
        }
        Ok(())
    }

    fn read(&self, memory: &Memory, offset: usize, contents: &mut [u8]) -> anyhow::Result<()> {
        for (start, chunk) in (offset as u64..).step_by(STAGING_BYTES).zip(contents.chunks_mut(STAGING_BYTES))
        {
            let part = vk::BufferCopy::default().src_offset(start).size(chunk.len() as u64);
            self.copy_parts(&[(memory, &self.staging, part)])?;
            self.staging.with_bytes(|staged| chunk.copy_from_slice(&staged[..chunk.len()]))?;
        }
        Ok(())
    }

    fn copy(&self, pairs: &[(&Memory, &Memory)]) -> anyhow::Result<()> {
        let parts =
            pairs.iter().map(|&(from, to)| (from, to, vk::BufferCopy::default().size(from.bytes as u64)));
        self.copy_parts(&Vec::from_iter(parts))
    }

    fn load<'a>(
        arrays: &'a GuardedArrays<Self>,
        candidate: &Candidate,
    ) -> Result<Box<dyn Loaded + 'a>, Fault> {
        Ok(Box::new(Dispatches::load(arrays, candidate)?))
    }
}
