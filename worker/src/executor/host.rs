//! The processor as a device.

use std::borrow::Cow;
use std::time::Duration;
use std::{ptr, slice};

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};
use tunefleet_cuda::Binary;
use tunefleet_shared::problem::{Buffer, Passed, Problem};
use tunefleet_shared::trial::{Failure, Millis};

use super::Candidate;
use super::native::Function;
use super::rig::{Driver, Expected, GUARD, Loaded, Restore, Rig, Stop, overrun, pattern};

/// Beyond the guards lies this much that cannot be touched. A multiple of every page size.
const FENCE: usize = 16 << 20;
/// Arrays start this far apart within a page. At equal offsets they would compete for cache sets.
const STAGGER: usize = 320;

pub(super) struct Processor;

impl Driver for Processor {
    fn has_room_to_spare(&self, bytes: u64) -> bool {
        bytes < 1 << 30
    }

    fn allocate(&self, _: &Problem, _: Option<&Binary>) -> anyhow::Result<Box<dyn Rig>> {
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
        unsafe { slice::from_raw_parts(self.start, self.initial.len() + 2 * GUARD) }
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        // SAFETY: this is the mapping's last use.
        let _ = unsafe { mm::munmap(self.mapping.0.cast(), self.mapping.1) };
    }
}

impl Rig for Arrays {
    fn fill(&mut self, buffer: &Buffer, initial: &[u8], _: &Expected) -> anyhow::Result<bool> {
        let offset = self.0.len() % 12 * STAGGER;
        let usable = offset + initial.len() + 2 * GUARD;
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
        Ok(false)
    }

    fn load(&self, candidates: &[Candidate]) -> Vec<Result<Box<dyn Loaded + '_>, Failure>> {
        let load = |candidate: &Candidate| {
            let calls =
                candidate.steps.iter().map(|step| Ok((Function::load(step)?, step.arguments.clone())));
            Ok(Box::new(Calls(self, calls.collect::<Result<_, Failure>>()?)) as _)
        };
        candidates.iter().map(load).collect()
    }

    fn restore(&self, how: Restore) -> Result<(), Stop> {
        for (position, Array { buffer, initial, start, .. }) in self.0.iter().enumerate() {
            // SAFETY: the ranges are mapped, and nothing else uses them now.
            unsafe {
                if how == Restore::All {
                    start.write_bytes(pattern(position), GUARD);
                    start.add(GUARD + initial.len()).write_bytes(pattern(position), GUARD);
                }
                if how == Restore::All || buffer.is_written() {
                    start.add(GUARD).copy_from_nonoverlapping(initial.as_ptr(), initial.len());
                }
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<Option<String>, Stop> {
        Ok(self.0.iter().enumerate().find_map(|(position, array)| {
            let changed = |guard: &[u8]| guard.iter().position(|&byte| byte != pattern(position));
            overrun(
                &array.buffer.name,
                changed(&array.bytes()[..GUARD]),
                changed(&array.bytes()[GUARD + array.initial.len()..]),
            )
        }))
    }

    fn read(&self, buffer: usize) -> Result<Cow<'_, [u8]>, Stop> {
        Ok(self.0[buffer].bytes()[GUARD..][..self.0[buffer].initial.len()].into())
    }
}

struct Calls<'a>(&'a Arrays, Vec<(Function, Vec<Passed>)>);

impl Loaded for Calls<'_> {
    fn time(&self, limit: Duration) -> Result<Millis, Stop> {
        let address = |buffer: usize| self.0.0[buffer].start as u64 + GUARD as u64;
        let times = self
            .1
            .iter()
            .map(|(function, arguments)| Ok(function.time(arguments, address, limit, || Ok(()))?.0));
        times.sum::<Result<_, _>>().map(Millis)
    }
}
