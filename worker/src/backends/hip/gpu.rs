//! An open AMD GPU: its memory, and the events that time its work. All work goes to the default stream, in order.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::time::Duration;

use anyhow::Context;
use tunefleet_measure::device::{Device, DeviceProblem, Loaded, wait_until};
use tunefleet_measure::{Candidate, Fault};
use tunefleet_shared::problem::Buffer;
use tunefleet_shared::trial::Millis;

use super::api::{COPY_BY_ADDRESS, Handle, HipError, NOT_READY, Runtime};
use super::loading::Kernels;
use crate::backends::OrCrashed;
use crate::backends::guarded::{CopyingDevice, GuardedArrays};

/// Waiting spins for this long before it sleeps. Beyond it, a sleep adds little to the time of a trial.
const SPIN: Duration = Duration::from_millis(5);
pub(super) const DEFAULT_STREAM: Handle = ptr::null_mut();

#[derive(Clone, Copy)]
pub(super) struct Gpu {
    pub runtime: &'static Runtime,
    start: Handle,
    stop: Handle,
}

impl Gpu {
    /// The device becomes this thread's, and all later calls must come from the same thread.
    pub(super) fn open(position: c_int) -> anyhow::Result<Self> {
        let runtime = Runtime::get()?;
        // SAFETY: each call writes at most its one result.
        unsafe {
            runtime.check((runtime.hipSetDevice)(position)).context("cannot open the GPU")?;
            let event = || runtime.output(|event| (runtime.hipEventCreate)(event));
            Ok(Self { runtime, start: event()?, stop: event()? })
        }
    }

    /// The time between two events around the work that `queue` queues.
    pub(super) fn time(
        &self,
        limit: Duration,
        queue: impl FnOnce() -> Result<(), Fault>,
    ) -> Result<Millis, Fault> {
        let runtime = self.runtime;
        // SAFETY: the events are this device's, and each call writes at most its one result.
        unsafe {
            runtime.check((runtime.hipEventRecord)(self.start, DEFAULT_STREAM)).or_crashed()?;
            let queued = queue();
            runtime.check((runtime.hipEventRecord)(self.stop, DEFAULT_STREAM)).or_crashed()?;
            wait_until(limit, SPIN, || match (runtime.hipEventQuery)(self.stop) {
                NOT_READY => Ok(false),
                status => runtime.check(status).map(|()| true).or_crashed(),
            })?;
            queued?;
            let elapsed =
                runtime.output(|elapsed| (runtime.hipEventElapsedTime)(elapsed, self.start, self.stop));
            Ok(Millis(elapsed.or_crashed()?.into()))
        }
    }

    /// Whether all that was queued is done. Freeing anything would otherwise wait for a kernel that hangs.
    pub(super) fn is_idle(&self) -> bool {
        // SAFETY: the event is this device's.
        unsafe { (self.runtime.hipEventQuery)(self.stop) != NOT_READY }
    }

    /// # Safety
    /// Both sides must have this many bytes, until the copy is done.
    pub(super) unsafe fn queue_copy(
        &self,
        to: Handle,
        from: *const c_void,
        bytes: usize,
    ) -> Result<(), HipError> {
        // SAFETY: the caller vouches for both sides.
        self.runtime
            .check(unsafe { (self.runtime.hipMemcpyAsync)(to, from, bytes, COPY_BY_ADDRESS, DEFAULT_STREAM) })
    }

    pub(super) fn finish(&self) -> Result<(), HipError> {
        // SAFETY: the call takes nothing.
        self.runtime.check(unsafe { (self.runtime.hipDeviceSynchronize)() })
    }
}

impl Device for Gpu {
    fn has_room_to_spare(&self, bytes: u64) -> bool {
        // SAFETY: the call writes its two results.
        let free = self.runtime.output(|free| unsafe { (self.runtime.hipMemGetInfo)(free, &mut 0) });
        free.is_ok_and(|free| bytes <= free as u64 / 2)
    }

    fn allocate(&self, _: &[Buffer]) -> anyhow::Result<Box<dyn DeviceProblem>> {
        Ok(Box::new(GuardedArrays::on(*self)))
    }
}

pub(super) struct Memory {
    gpu: Gpu,
    start: Handle,
    bytes: usize,
    on_host: bool,
}

impl Memory {
    pub(super) fn at(&self, offset: usize) -> Handle {
        self.start.wrapping_byte_add(offset)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let free = if self.on_host { self.gpu.runtime.hipHostFree } else { self.gpu.runtime.hipFree };
        if self.gpu.is_idle() {
            // SAFETY: it was allocated in the matching way, and nothing uses it any more.
            unsafe { free(self.start) };
        }
    }
}

impl CopyingDevice for Gpu {
    type Memory = Memory;

    fn allocate_memory(&self, bytes: usize, on_host: bool) -> anyhow::Result<Memory> {
        let runtime = self.runtime;
        // SAFETY: each call writes its one result.
        let start = runtime.output(|start| unsafe {
            if on_host { (runtime.hipHostMalloc)(start, bytes, 0) } else { (runtime.hipMalloc)(start, bytes) }
        });
        Ok(Memory { gpu: *self, start: start.context("the arrays do not fit")?, bytes, on_host })
    }

    fn write(&self, memory: &Memory, offset: usize, contents: &[u8]) -> anyhow::Result<()> {
        assert!(offset + contents.len() <= memory.bytes);
        // SAFETY: the part lies inside the memory, and the copy is done on return.
        unsafe { self.queue_copy(memory.at(offset), contents.as_ptr().cast(), contents.len()) }?;
        Ok(self.finish()?)
    }

    fn read(&self, memory: &Memory, offset: usize, contents: &mut [u8]) -> anyhow::Result<()> {
        assert!(offset + contents.len() <= memory.bytes);
        // SAFETY: the part lies inside the memory, and the copy is done on return.
        unsafe { self.queue_copy(contents.as_mut_ptr().cast(), memory.at(offset), contents.len()) }?;
        Ok(self.finish()?)
    }

    fn copy(&self, pairs: &[(&Memory, &Memory)]) -> anyhow::Result<()> {
        for (from, to) in pairs {
            // SAFETY: both have at least this size, and the copies are done on return.
            unsafe { self.queue_copy(to.start, from.start, from.bytes.min(to.bytes)) }?;
        }
        Ok(self.finish()?)
    }

    fn load<'a>(
        arrays: &'a GuardedArrays<Self>,
        candidate: &Candidate,
    ) -> Result<Box<dyn Loaded + 'a>, Fault> {
        Ok(Box::new(Kernels::load(arrays, candidate)?))
    }
}
