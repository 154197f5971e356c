//! A problem's arrays in the executor's own memory.

use std::borrow::Cow;
use std::time::Duration;
use std::{ptr, slice};

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};
use tunefleet_measure::device::{
    Comparison, Device, DeviceBuffers, DeviceProblem, Expected, Loaded, Restore,
};
use tunefleet_measure::guards::{GUARD_BYTES, describe_overrun, first_change, pattern};
use tunefleet_measure::{Candidate, Fault};
use tunefleet_shared::problem::{Buffer, Passed, Problem};
use tunefleet_shared::trial::Millis;

use super::function::Function;

/// Beyond the guards lies this much that cannot be touched. A multiple of every page size.
const FENCE: usize = 16 << 20;
/// Arrays start this far apart within a page. At equal offsets they would compete for cache sets.
const STAGGER: usize = 320;
/// This many staggered starts fit in the smallest page.
const STAGGERED_STARTS: usize = 12;
/// Other problems stay loaded only beside one that is smaller than this.
const SMALL_PROBLEM_BYTES: u64 = 1 << 30;

pub(super) struct Processor;

impl Device for Processor {
    fn has_room_to_spare(&self, bytes: u64) -> bool {
        bytes < SMALL_PROBLEM_BYTES
    }

    fn allocate(&self, _: &Problem) -> anyhow::Result<Box<dyn DeviceProblem>> {
        Ok(Box::new(Arrays(Vec::new())))
    }
}

struct Arrays(Vec<Array>);

/// In a mapping of its own, where a stray write hits a guard or crashes.
struct Array {
    buffer: Buffer,
    initial: Vec<u8>,
    mapping: (*mut u8, usize),
    /// Of the first guard.
    start: *mut u8,
}

impl Array {
    /// With its guards.
    fn bytes(&self) -> &[u8] {
        // SAFETY: the range is mapped, and no kernel runs while it is borrowed.
        unsafe { slice::from_raw_parts(self.start, self.initial.len() + 2 * GUARD_BYTES) }
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        // SAFETY: this is the mapping's last use.
        let _ = unsafe { mm::munmap(self.mapping.0.cast(), self.mapping.1) };
    }
}

impl DeviceProblem for Arrays {
    fn fill(&mut self, buffer: &Buffer, initial: &[u8], _: Option<&Expected>) -> anyhow::Result<Comparison> {
        let offset = self.0.len() % STAGGERED_STARTS * STAGGER;
        let usable = offset + initial.len() + 2 * GUARD_BYTES;
        // SAFETY: the mapping is new, and what is opened lies inside it.
        let (base, start) = unsafe {
            let base = mm::mmap_anonymous(
                ptr::null_mut(),
                usable + 2 * FENCE,
                ProtFlags::empty(),
                MapFlags::PRIVATE,
            )?;
            mm::mprotect(base.add(FENCE), usable, MprotectFlags::READ | MprotectFlags::WRITE)?;
            (base.cast(), base.add(FENCE + offset).cast())
        };
        self.0.push(Array {
            buffer: buffer.clone(),
            initial: initial.into(),
            mapping: (base, usable + 2 * FENCE),
            start,
        });
        Ok(Comparison::OnHost)
    }

    fn load(&self, candidates: &[Candidate]) -> Vec<Result<Box<dyn Loaded + '_>, Fault>> {
        let load = |candidate: &Candidate| {
            let calls =
                candidate.steps.iter().map(|step| Ok((Function::load(step)?, step.arguments.clone())));
            Ok(Box::new(Calls(self, calls.collect::<Result<_, Fault>>()?)) as _)
        };
        candidates.iter().map(load).collect()
    }
}

impl DeviceBuffers for Arrays {
    fn restore(&self, how: Restore) -> Result<(), Fault> {
        for (position, Array { buffer, initial, start, .. }) in self.0.iter().enumerate() {
            // SAFETY: the ranges are mapped, and nothing else uses them now.
            unsafe {
                if how == Restore::All {
                    start.write_bytes(pattern(position), GUARD_BYTES);
                    start.add(GUARD_BYTES + initial.len()).write_bytes(pattern(position), GUARD_BYTES);
                }
                if how == Restore::All || buffer.is_written() {
                    start.add(GUARD_BYTES).copy_from_nonoverlapping(initial.as_ptr(), initial.len());
                }
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<Option<String>, Fault> {
        Ok(self.0.iter().enumerate().find_map(|(position, array)| {
            let changed = |guard| first_change(position, guard);
            describe_overrun(
                &array.buffer.name,
                changed(&array.bytes()[..GUARD_BYTES]),
                changed(&array.bytes()[GUARD_BYTES + array.initial.len()..]),
            )
        }))
    }

    fn read(&self, buffer: usize) -> Result<Cow<'_, [u8]>, Fault> {
        Ok(self.0[buffer].bytes()[GUARD_BYTES..][..self.0[buffer].initial.len()].into())
    }
}

struct Calls<'a>(&'a Arrays, Vec<(Function, Vec<Passed>)>);

impl Loaded for Calls<'_> {
    fn time(&self, limit: Duration) -> Result<Millis, Fault> {
        let address = |buffer: usize| self.0.0[buffer].start as u64 + GUARD_BYTES as u64;
        let times = self
            .1
            .iter()
            .map(|(function, arguments)| Ok(function.time(arguments, address, limit, || Ok(()))?.0));
        times.sum::<Result<_, _>>().map(Millis)
    }
}
