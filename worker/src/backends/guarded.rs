//! A problem's arrays between their guards, for back ends whose devices only copy bytes. Outputs are read back and
//! compared on the host.

use std::borrow::Cow;

use tunefleet_measure::Candidate;
use tunefleet_measure::Fault;
use tunefleet_measure::device::{Comparison, DeviceBuffers, DeviceProblem, Expected, Loaded, Restore};
use tunefleet_measure::guards::{GUARD_BYTES, describe_overrun, first_change, pattern};
use tunefleet_shared::problem::Buffer;

/// What such a back end provides. Each copy is complete when its method returns.
pub(super) trait CopyingDevice: Sized {
    type Memory;

    /// With `on_host`, the memory is the host's, and kernels reach it over the bus.
    fn allocate_memory(&self, bytes: usize, on_host: bool) -> anyhow::Result<Self::Memory>;

    fn write(&self, memory: &Self::Memory, offset: usize, contents: &[u8]) -> anyhow::Result<()>;

    fn read(&self, memory: &Self::Memory, offset: usize, contents: &mut [u8]) -> anyhow::Result<()>;

    /// Copies the whole of each first memory to the second, which has the same size.
    fn copy(&self, pairs: &[(&Self::Memory, &Self::Memory)]) -> anyhow::Result<()>;

    /// Loads a candidate, and binds its arguments to these arrays.
    fn load<'a>(
        arrays: &'a GuardedArrays<Self>,
        candidate: &Candidate,
    ) -> Result<Box<dyn Loaded + 'a>, Fault>;
}

pub(super) struct GuardedArray<Memory> {
    pub buffer: Buffer,
    /// Its length without the guards.
    pub bytes: usize,
    /// What kernels get starts [`GUARD_BYTES`] into this memory.
    pub live: Memory,
    /// The initial contents, with the same guards.
    pub initial: Memory,
}

pub(super) struct GuardedArrays<Device: CopyingDevice> {
    pub arrays: Vec<GuardedArray<Device::Memory>>,
    pub device: Device,
}

impl<Device: CopyingDevice> GuardedArrays<Device> {
    pub(super) fn on(device: Device) -> Self {
        Self { arrays: Vec::new(), device }
    }

    /// A device that cannot be read any more has lost its context to a kernel's fault.
    fn fetch(&self, position: usize, offset: usize, bytes: usize) -> Result<Vec<u8>, Fault> {
        let mut contents = vec![0; bytes];
        self.device.read(&self.arrays[position].live, offset, &mut contents).map_err(Fault::crashed)?;
        Ok(contents)
    }
}

impl<Device: CopyingDevice> DeviceProblem for GuardedArrays<Device> {
    fn fill(&mut self, buffer: &Buffer, contents: &[u8], _: Option<&Expected>) -> anyhow::Result<Comparison> {
        let guard = vec![pattern(self.arrays.len()); GUARD_BYTES];
        let whole_bytes = contents.len() + 2 * GUARD_BYTES;
        let live = self.device.allocate_memory(whole_bytes, buffer.on_host)?;
        let initial = self.device.allocate_memory(whole_bytes, false)?;
        self.device.write(&initial, 0, &guard)?;
        self.device.write(&initial, GUARD_BYTES, contents)?;
        self.device.write(&initial, GUARD_BYTES + contents.len(), &guard)?;
        self.arrays.push(GuardedArray { buffer: buffer.clone(), bytes: contents.len(), live, initial });
        Ok(Comparison::OnHost)
    }

    fn load(&self, candidates: &[Candidate]) -> Vec<Result<Box<dyn Loaded + '_>, Fault>> {
        candidates.iter().map(|candidate| Device::load(self, candidate)).collect()
    }
}

impl<Device: CopyingDevice> DeviceBuffers for GuardedArrays<Device> {
    fn restore(&self, how: Restore) -> Result<(), Fault> {
        let stale = self.arrays.iter().filter(|array| how == Restore::All || array.buffer.is_written());
        let pairs: Vec<_> = stale.map(|array| (&array.initial, &array.live)).collect();
        self.device.copy(&pairs).map_err(Fault::crashed)
    }

    fn check(&self) -> Result<Option<String>, Fault> {
        for (position, array) in self.arrays.iter().enumerate() {
            let before = first_change(position, &self.fetch(position, 0, GUARD_BYTES)?);
            let after =
                first_change(position, &self.fetch(position, GUARD_BYTES + array.bytes, GUARD_BYTES)?);
            if let Some(reason) = describe_overrun(&array.buffer.name, before, after) {
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    fn read(&self, buffer: usize) -> Result<Cow<'_, [u8]>, Fault> {
        Ok(self.fetch(buffer, GUARD_BYTES, self.arrays[buffer].bytes)?.into())
    }
}
