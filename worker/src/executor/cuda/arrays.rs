//! A problem's arrays on the device: uploaded once, then restored and checked there.

use std::borrow::Cow;
use std::cell::OnceCell;

use anyhow::Context as _;
use tunefleet_cuda::driver::{Address, Context, DriverError, Memory};
use tunefleet_shared::problem::{Buffer, Check, Method, Problem, Tolerance};
use tunefleet_shared::trial::{Failure, FailureKind};

use super::{Gpu, Helpers, loading};
use crate::executor::Candidate;
use crate::executor::rig::{Expected, GUARD, Loaded, Restore, Rig, Stop, overrun, pattern};

/// Device memory left to kernels and their stacks when copies are placed.
const RESERVE: u64 = 1 << 30;
/// A finding that no kernel has lowered.
const NOTHING: u64 = u64::MAX;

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
    pub helpers: Helpers,
    arrays: Vec<Array>,
    /// The memory of the arrays that are not filled yet, the last first.
    unfilled: Vec<Memory>,
    /// For each array a mismatch and a write before and after it, then the checksum of the copies.
    findings: Memory,
    /// From the first check, which is before any kernel of the user's.
    checksum: OnceCell<u64>,
}

impl Arrays {
    /// The live arrays must be on the device, so they get their memory before any copy.
    pub(super) fn allocate(gpu: Gpu, helpers: Helpers, problem: &Problem) -> anyhow::Result<Self> {
        let allocate = |buffer: &Buffer| {
            let place = if buffer.on_host { Memory::on_host } else { Memory::on_device };
            place(gpu.context, buffer.initial.bytes() as usize + 2 * GUARD)
        };
        let unfilled: Vec<_> = problem
            .buffers
            .iter()
            .rev()
            .map(allocate)
            .collect::<Result<_, _>>()
            .context("the arrays do not fit")?;
        let findings = Memory::on_device(gpu.context, 8 * (3 * unfilled.len() + 1))?;
        Ok(Self { gpu, helpers, arrays: Vec::new(), unfilled, findings, checksum: OnceCell::new() })
    }

    pub(super) fn address(&self, buffer: usize) -> Address {
        self.arrays[buffer].address()
    }

    pub(super) fn initial(&self, buffer: usize) -> Result<Vec<u8>, DriverError> {
        let initial = &self.arrays[buffer].initial;
        fetch(initial, 0, initial.bytes())
    }

    fn inspect(&self) -> Result<Vec<u64>, DriverError> {
        let (helpers, slot) = (&self.helpers, |number: usize| self.findings.address() + 8 * number as u64);
        self.findings.fill(0..self.findings.bytes(), 0xff)?;
        for (position, array) in self.arrays.iter().enumerate() {
            let (expected, tolerance) = array.expected();
            if array.is_compared {
                helpers.compare(
                    array.address(),
                    expected,
                    array.buffer.element,
                    tolerance,
                    slot(3 * position),
                )?;
            }
            if array.buffer.check != Check::Skip {
                let end = array.address() + array.initial.bytes() as u64;
                helpers.find_other_byte(
                    array.live.address(),
                    GUARD,
                    pattern(position),
                    slot(3 * position + 1),
                )?;
                helpers.find_other_byte(end, GUARD, pattern(position), slot(3 * position + 2))?;
            }
            for copy in [&array.initial].into_iter().chain(array.reference.iter().map(|(memory, _)| memory)) {
                helpers.checksum(copy, slot(3 * self.arrays.len()))?;
            }
        }
        Ok(fetch(&self.findings, 0, self.findings.bytes())?
            .as_chunks()
            .0
            .iter()
            .map(|word| u64::from_le_bytes(*word))
            .collect())
    }
}

impl Rig for Arrays {
    fn fill(&mut self, buffer: &Buffer, initial: &[u8], expected: &Expected) -> anyhow::Result<bool> {
        let is_compared =
            buffer.check != Check::Skip && buffer.method == Method::Elements && buffer.range.is_none();
        let copy = |contents: &[u8]| copy_of(self.gpu.context, contents);
        let reference = expected
            .as_ref()
            .filter(|_| is_compared)
            .map(|(bytes, tolerance)| copy(bytes).map(|own| (own, *tolerance)));
        let (reference, initial) = (reference.transpose()?, copy(initial)?);
        let live = self.unfilled.pop().context("there are more contents than arrays")?;
        self.arrays.push(Array { buffer: buffer.clone(), live, initial, reference, is_compared });
        Ok(is_compared)
    }

    fn load(&self, candidates: &[Candidate]) -> Vec<Result<Box<dyn Loaded + '_>, Failure>> {
        loading::load(self, candidates)
    }

    /// It only queues the work.
    fn restore(&self, how: Restore) -> Result<(), Stop> {
        for (position, array) in self.arrays.iter().enumerate() {
            if how == Restore::All {
                array.live.fill(0..GUARD, pattern(position))?;
                array.live.fill(array.live.bytes() - GUARD..array.live.bytes(), pattern(position))?;
            }
            if how == Restore::All || array.buffer.is_written() {
                self.helpers.restore(array.address(), &array.initial, how)?;
            }
        }
        Ok(())
    }

    fn can_feign(&self) -> bool {
        true
    }

    fn warm_up(&self) -> Result<(), Stop> {
        self.gpu.warm_up(&self.helpers)
    }

    fn flush_cache(&self) -> Result<(), Stop> {
        self.gpu.flush_cache(&self.helpers)
    }

    fn card(&self) -> Result<&str, Stop> {
        Ok(&self.gpu.card.uuid)
    }

    fn finish(&self) -> Result<(), Stop> {
        Ok(self.gpu.context.synchronize()?)
    }

    fn check(&self) -> Result<Option<String>, Stop> {
        let findings = self.inspect()?;
        let checksum = findings[3 * self.arrays.len()];
        if checksum != *self.checksum.get_or_init(|| checksum) {
            return Err(Stop::Fatal(Failure::new(
                FailureKind::WrongOutput,
                "it wrote far outside its arrays",
            )));
        }
        let found = |finding: u64| (finding != NOTHING).then_some(finding as usize);
        for (array, findings) in self.arrays.iter().zip(findings.chunks(3)) {
            let mismatch = found(findings[0]).map(|index| array.describe(index)).transpose()?;
            if let Some(reason) =
                mismatch.or(overrun(&array.buffer.name, found(findings[1]), found(findings[2])))
            {
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    fn read(&self, buffer: usize) -> Result<Cow<'_, [u8]>, Stop> {
        Ok(fetch(&self.arrays[buffer].live, GUARD, self.arrays[buffer].initial.bytes())?.into())
    }
}

impl Array {
    fn address(&self) -> Address {
        self.live.address() + GUARD as u64
    }

    fn expected(&self) -> (&Memory, Option<Tolerance>) {
        self.reference
            .as_ref()
            .map_or((&self.initial, None), |(memory, tolerance)| (memory, Some(*tolerance)))
    }

    fn describe(&self, index: usize) -> Result<String, DriverError> {
        let (width, (expected, tolerance)) = (self.buffer.element.bytes(), self.expected());
        let (found, expected) =
            (fetch(&self.live, GUARD + index * width, width)?, fetch(expected, index * width, width)?);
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
