//! A problem's arrays on the device: uploaded once, then restored and checked there.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Context as _;
use tunefleet_cuda::driver::{Address, Context, DriverError, Memory};
use tunefleet_shared::Digest;
use tunefleet_shared::problem::{Blob, Buffer, Check, Element, Problem, Tolerance};

use super::helpers::{Helpers, Restore};

/// A known pattern lies on both sides of each array, to show writes past its ends.
const GUARD: usize = 64 << 10;
/// Device memory left to kernels and their stacks when copies are placed.
const RESERVE: u64 = 1 << 30;
/// A finding that no kernel has lowered.
const NOTHING: u64 = u64::MAX;

struct Array {
    buffer: Buffer,
    /// What kernels get, with its guards.
    live: Memory,
    /// Differs between arrays, or copying one guard over another would go unseen.
    pattern: u8,
    initial: Memory,
    reference: Option<(Memory, Tolerance)>,
}

pub(super) enum Verdict {
    Right,
    Wrong(String),
    /// A stray write has hit the executor's own copies.
    Spoiled,
}

pub(super) struct Arrays {
    arrays: Vec<Array>,
    /// For each array a mismatch and a write before and after it, then the checksum of the copies.
    findings: Memory,
    checksum: u64,
    /// A kernel that does nothing fails the check.
    pub verifies: bool,
}

impl Arrays {
    pub(super) fn bytes_wanted(problem: &Problem) -> u64 {
        problem
            .buffers
            .iter()
            .map(|buffer| buffer.initial.bytes)
            .chain(problem.blobs().map(|blob| blob.bytes))
            .sum()
    }

    pub(super) fn upload(
        context: Context,
        helpers: &Helpers,
        problem: &Problem,
        data: &BTreeMap<Digest, PathBuf>,
    ) -> anyhow::Result<Self> {
        let read = |blob: &Blob| {
            let path = data.get(&blob.digest).context("a data file is missing")?;
            blob.read(path).with_context(|| path.display().to_string())
        };
        // The live arrays must be on the device, so they get their memory first.
        let allocate =
            |buffer: &Buffer| Memory::on_device(context, buffer.initial.bytes as usize + 2 * GUARD);
        let live: Vec<_> = problem
            .buffers
            .iter()
            .map(allocate)
            .collect::<Result<_, _>>()
            .context("the arrays do not fit")?;
        let findings = Memory::on_device(context, 8 * (3 * live.len() + 1))?;
        let mut arrays = Vec::new();
        for (buffer, live) in problem.buffers.iter().cloned().zip(live) {
            let initial = read(&buffer.initial)?;
            let mut reference = None;
            if let Check::Close { reference: blob, atol, rtol } = &buffer.check {
                let expected = read(blob)?;
                let tolerance = Tolerance::resolve(buffer.element, *atol, *rtol, &initial, &expected);
                reference = Some((copy_of(context, &expected)?, tolerance));
            }
            let pattern = 0xa0 + (arrays.len() % 16) as u8;
            arrays.push(Array { buffer, live, pattern, initial: copy_of(context, &initial)?, reference });
        }
        let mut this = Self { arrays, findings, checksum: 0, verifies: false };
        this.reset(helpers)?;
        let untouched = this.inspect(helpers)?;
        this.checksum = untouched[3 * this.arrays.len()];
        this.verifies = untouched[..3 * this.arrays.len()].iter().any(|&finding| finding != NOTHING);
        Ok(this)
    }

    pub(super) fn address(&self, buffer: usize) -> Address {
        self.arrays[buffer].address()
    }

    /// Queues putting back everything, so that nothing of an earlier configuration is left.
    pub(super) fn reset(&self, helpers: &Helpers) -> Result<(), DriverError> {
        self.arrays.iter().try_for_each(|array| {
            array.live.fill(0..GUARD, array.pattern)?;
            array.live.fill(array.live.bytes() - GUARD..array.live.bytes(), array.pattern)?;
            helpers.restore(array.address(), &array.initial, Restore::Real)
        })
    }

    /// Queues putting back what a correct launch changes.
    pub(super) fn rewind(&self, helpers: &Helpers, how: Restore) -> Result<(), DriverError> {
        let mut written = self.arrays.iter().filter(|array| array.buffer.is_written());
        written.try_for_each(|array| helpers.restore(array.address(), &array.initial, how))
    }

    pub(super) fn check(&self, helpers: &Helpers) -> Result<Verdict, DriverError> {
        let findings = self.inspect(helpers)?;
        if findings[3 * self.arrays.len()] != self.checksum {
            return Ok(Verdict::Spoiled);
        }
        for (array, findings) in self.arrays.iter().zip(findings.chunks(3)) {
            let name = &array.buffer.name;
            return Ok(Verdict::Wrong(match *findings {
                [NOTHING, NOTHING, NOTHING] => continue,
                [NOTHING, NOTHING, after] => {
                    format!("{name} was written past its end, from byte {after} beyond it")
                }
                [NOTHING, before, _] => {
                    format!("{name} was written {} bytes before its start", GUARD as u64 - before)
                }
                _ => array.describe(findings[0] as usize)?,
            }));
        }
        Ok(Verdict::Right)
    }

    fn inspect(&self, helpers: &Helpers) -> Result<Vec<u64>, DriverError> {
        let slot = |number: usize| self.findings.address() + 8 * number as u64;
        self.findings.fill(0..self.findings.bytes(), 0xff)?;
        for (position, array) in self.arrays.iter().enumerate() {
            let (expected, tolerance) = array.expected();
            if array.buffer.check != Check::Skip {
                let end = array.address() + array.initial.bytes() as u64;
                helpers.compare(
                    array.address(),
                    expected,
                    array.buffer.element,
                    tolerance,
                    slot(3 * position),
                )?;
                helpers.find_other_byte(
                    array.live.address(),
                    GUARD,
                    array.pattern,
                    slot(3 * position + 1),
                )?;
                helpers.find_other_byte(end, GUARD, array.pattern, slot(3 * position + 2))?;
            }
            for copy in [&array.initial].into_iter().chain(array.reference.iter().map(|(memory, _)| memory)) {
                helpers.checksum(copy, slot(3 * self.arrays.len()))?;
            }
        }
        let mut bytes = vec![0; self.findings.bytes()];
        self.findings.read(0, &mut bytes)?;
        Ok(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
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
        let (Buffer { name, element, .. }, (expected, tolerance)) = (&self.buffer, self.expected());
        let value = |memory: &Memory, start: usize| {
            let mut bits = [0; 8];
            memory.read(start + index * element.bytes(), &mut bits[..element.bytes()])?;
            Ok(element.show(u64::from_le_bytes(bits)))
        };
        let rule = match tolerance {
            None => "it must stay unchanged".to_owned(),
            Some(_) if *element == Element::Byte => {
                "compared as bytes; --arg N,type=T sets a type".to_owned()
            }
            Some(Tolerance { atol, rtol }) => format!("atol {atol:.1e}, rtol {rtol:.1e}"),
        };
        Ok(format!(
            "{name}, index {index}: expected {}, found {} ({rule})",
            value(expected, 0)?,
            value(&self.live, GUARD)?
        ))
    }
}

/// On the device if there is room, and else in pinned host memory, from where kernels stream it.
fn copy_of(context: Context, contents: &[u8]) -> Result<Memory, DriverError> {
    let fits = contents.len() as u64 + RESERVE <= context.free_bytes()?;
    let place = if fits { Memory::on_device } else { Memory::on_host };
    let memory = place(context, contents.len())?;
    memory.write(contents).map(|()| memory)
}
