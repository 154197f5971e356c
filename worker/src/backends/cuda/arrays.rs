//! A problem's arrays on the device: uploaded once, then restored and checked there.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::time::Duration;

use anyhow::Context as _;
use tunefleet_cuda::driver::{Address, Context, DriverError, Memory};
use tunefleet_measure::device::{Comparison, DeviceBuffers, DeviceProblem, Expected, Flush, Loaded, Restore};
use tunefleet_measure::guards::{GUARD_BYTES, describe_overrun, pattern};
use tunefleet_measure::{Candidate, Fault};
use tunefleet_shared::problem::{Buffer, Check, Element, Method, Tolerance};
use tunefleet_shared::trial::Sensors;

use super::gpu::Gpu;
use super::helpers::Inspection;
use super::{energy, loading, nvml};
use crate::backends::OrCrashed;

/// This much device memory is left free for kernels and their stacks. A copy that would use it goes to host memory.
const RESERVE: u64 = 1 << 30;
/// The value of a finding if nothing was found. The checking kernels lower it to the first position that is wrong.
const NOTHING: u64 = u64::MAX;
/// The first wrong element, and the first changed byte in each of the two guards.
const FINDINGS_PER_ARRAY: usize = 3;

struct Array {
    buffer: Buffer,
    /// What kernels get, with its guards.
    live: Memory,
    initial: Memory,
    reference: Option<(Memory, Tolerance)>,
    is_compared: bool,
}

pub(super) struct Arrays {
    pub gpu: Gpu,
    arrays: Vec<Array>,
    /// The memory of the arrays that are not filled yet, the last first.
    unfilled: Vec<Memory>,
    /// For each array a mismatch and a write before and after it, then the checksum of the copies.
    findings: Memory,
    /// The checksum of the copies at the first check, which comes before any kernel of the user's.
    checksum: OnceCell<u64>,
    is_intact: Cell<bool>,
}

impl Arrays {
    /// The live arrays must be on the device, so they get their memory before any copy.
    pub(super) fn allocate(gpu: Gpu, buffers: &[Buffer]) -> anyhow::Result<Self> {
        let allocate = |buffer: &Buffer| {
            let place = if buffer.on_host { Memory::on_host } else { Memory::on_device };
            place(gpu.context, buffer.initial.bytes() as usize + 2 * gpu.guard_bytes)
        };
        let unfilled: Vec<_> =
            buffers.iter().rev().map(allocate).collect::<Result<_, _>>().context("the arrays do not fit")?;
        let findings =
            Memory::on_device(gpu.context, size_of::<u64>() * (FINDINGS_PER_ARRAY * unfilled.len() + 1))?;
        Ok(Self {
            gpu,
            arrays: Vec::new(),
            unfilled,
            findings,
            checksum: OnceCell::new(),
            is_intact: true.into(),
        })
    }

    pub(super) fn address(&self, buffer: usize) -> Address {
        self.arrays[buffer].address()
    }

    pub(super) fn element(&self, buffer: usize) -> Element {
        self.arrays[buffer].buffer.element
    }

    pub(super) fn initial(&self, buffer: usize) -> &Memory {
        &self.arrays[buffer].initial
    }

    fn inspect(&self) -> Result<Vec<u64>, DriverError> {
        let slot = |number: usize| self.findings.address() + (size_of::<u64>() * number) as u64;
        self.findings.fill(0..self.findings.bytes(), 0xff)?;
        for (position, array) in self.arrays.iter().enumerate() {
            self.gpu.helpers.inspect(&Inspection {
                live: array.address(),
                element: array.buffer.element,
                initial: &array.initial,
                reference: array.reference.as_ref().map(|(memory, _)| memory),
                expected: array.is_compared.then(|| array.expected()),
                guard_pattern: array.guard_pattern(position).filter(|_| array.buffer.check != Check::Skip),
                findings: slot(FINDINGS_PER_ARRAY * position),
                checksum: slot(FINDINGS_PER_ARRAY * self.arrays.len()),
            })?;
        }
        Ok(fetch(&self.findings, 0, self.findings.bytes())?
            .as_chunks()
            .0
            .iter()
            .map(|word| u64::from_le_bytes(*word))
            .collect())
    }
}

impl DeviceProblem for Arrays {
    fn fill(
        &mut self,
        buffer: &Buffer,
        initial: &[u8],
        expected: Option<&Expected>,
    ) -> anyhow::Result<Comparison> {
        let is_compared =
            buffer.check != Check::Skip && buffer.method == Method::Elements && buffer.range.is_none();
        let reference = match expected.filter(|_| is_compared) {
            Some(expected) => Some((copy_of(self.gpu.context, &expected.bytes)?, expected.tolerance)),
            None => None,
        };
        let initial = copy_of(self.gpu.context, initial)?;
        let live = self.unfilled.pop().context("there are more contents than arrays")?;
        self.arrays.push(Array { buffer: buffer.clone(), live, initial, reference, is_compared });
        Ok(if is_compared { Comparison::OnDevice } else { Comparison::OnHost })
    }

    fn load(&self, candidates: &[Candidate]) -> Vec<Result<Box<dyn Loaded + '_>, Fault>> {
        loading::load(self, candidates)
    }
}

impl DeviceBuffers for Arrays {
    /// It only queues the work.
    fn restore(&self, how: Restore) -> Result<(), Fault> {
        for (position, array) in self.arrays.iter().enumerate() {
            if how == Restore::All || array.buffer.is_written() {
                let guard_pattern = array.guard_pattern(position).filter(|_| how == Restore::All);
                self.gpu.helpers.restore(array.address(), &array.initial, how, guard_pattern).or_crashed()?;
            }
        }
        Ok(())
    }

    fn can_restore_caches_only(&self) -> bool {
        true
    }

    fn warm_up(&self) -> Result<(), Fault> {
        self.gpu.warm_up()
    }

    fn finish(&self) -> Result<(), Fault> {
        self.gpu.context.synchronize().or_crashed()
    }

    fn flush_cache(&self, how: Flush) -> Result<(), Fault> {
        self.gpu.flush_cache(how)
    }

    fn measure_energy(&self, window: Duration, work: &dyn Fn() -> Result<(), Fault>) -> Result<f64, Fault> {
        energy::joules(&self.gpu, window, work)
    }

    fn read_sensors(&self) -> Option<Sensors> {
        nvml::sensors(&self.gpu.card.uuid).ok()
    }

    fn check(&self) -> Result<Option<String>, Fault> {
        let findings = self.inspect().or_crashed()?;
        let checksum = findings[FINDINGS_PER_ARRAY * self.arrays.len()];
        if checksum != *self.checksum.get_or_init(|| checksum) {
            self.is_intact.set(false);
            return Ok(Some("it wrote far outside its arrays".into()));
        }
        let found = |finding: u64| (finding != NOTHING).then_some(finding as usize);
        for (array, &[mismatch, before, after]) in self.arrays.iter().zip(findings.as_chunks().0) {
            let mismatch = found(mismatch).map(|index| array.describe(index)).transpose().or_crashed()?;
            if let Some(reason) =
                mismatch.or(describe_overrun(&array.buffer.name, found(before), found(after)))
            {
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    fn is_intact(&self) -> bool {
        self.is_intact.get()
    }

    fn read(&self, buffer: usize) -> Result<Cow<'_, [u8]>, Fault> {
        let array = &self.arrays[buffer];
        Ok(fetch(&array.live, array.guard_bytes(), array.initial.bytes()).or_crashed()?.into())
    }
}

impl Array {
    /// The length of each of its two guards, which is 0 under a sanitizer.
    fn guard_bytes(&self) -> usize {
        (self.live.bytes() - self.initial.bytes()) / 2
    }

    /// None if it has no guards.
    fn guard_pattern(&self, position: usize) -> Option<u8> {
        (self.guard_bytes() > 0).then(|| pattern(position))
    }

    fn address(&self) -> Address {
        self.live.address() + self.guard_bytes() as u64
    }

    fn expected(&self) -> (&Memory, Option<Tolerance>) {
        self.reference
            .as_ref()
            .map_or((&self.initial, None), |(memory, tolerance)| (memory, Some(*tolerance)))
    }

    fn describe(&self, index: usize) -> Result<String, DriverError> {
        let (width, (expected, tolerance)) = (self.buffer.element.bytes(), self.expected());
        let (found, expected) =
            (fetch(&self.live, GUARD_BYTES + index * width, width)?, fetch(expected, index * width, width)?);
        Ok(self.buffer.mismatch(index, &found, &expected, tolerance))
    }
}

fn fetch(memory: &Memory, offset: usize, bytes: usize) -> Result<Vec<u8>, DriverError> {
    let mut contents = vec![0; bytes];
    memory.read(offset, &mut contents).map(|()| contents)
}

/// On the device if there is room, and else in pinned host memory, from where kernels stream it.
fn copy_of(context: Context, contents: &[u8]) -> Result<Memory, DriverError> {
    let fits = contents.len() as u64 + RESERVE <= context.free_bytes()?;
    let place = if fits { Memory::on_device } else { Memory::on_host };
    let memory = place(context, contents.len())?;
    memory.write(contents).map(|()| memory)
}
