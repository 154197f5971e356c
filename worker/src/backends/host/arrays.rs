//! A problem's arrays, in memory that the executor shares with the processes that run its candidates.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;
use std::{ptr, slice};

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};
use rustix::process::{Pid, Signal, kill_process};
use tunefleet_measure::device::{
    Comparison, Device, DeviceBuffers, DeviceProblem, Expected, Loaded, Restore,
};
use tunefleet_measure::guards::{GUARD_BYTES, describe_overrun, first_change, pattern};
use tunefleet_measure::{Candidate, Fault};
use tunefleet_shared::problem::Buffer;
use tunefleet_shared::trial::Millis;

use super::function::{Function, bytes_on_processor};
use super::runner::Runner;
use super::sanitizers::poison;

/// Beyond each guard lie this many bytes that crash the process when touched. It is a multiple of every page size.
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

    fn allocate(&self, _: &[Buffer]) -> anyhow::Result<Box<dyn DeviceProblem>> {
        Ok(Box::new(Arrays::default()))
    }
}

#[derive(Default)]
struct Arrays {
    arrays: Vec<Array>,
    /// The process of the candidate that ran last.
    running: Rc<Cell<Option<Pid>>>,
}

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
        let offset = self.arrays.len() % STAGGERED_STARTS * STAGGER;
        let usable = offset + initial.len() + 2 * GUARD_BYTES;
        // SAFETY: the mapping is new, and what is opened lies inside it.
        let (base, start) = unsafe {
            let base = mm::mmap_anonymous(
                ptr::null_mut(),
                usable + 2 * FENCE,
                ProtFlags::empty(),
                MapFlags::SHARED | MapFlags::NORESERVE,
            )?;
            mm::mprotect(base.add(FENCE), usable, MprotectFlags::READ | MprotectFlags::WRITE)?;
            (base.cast(), base.add(FENCE + offset).cast())
        };
        self.arrays.push(Array {
            buffer: buffer.clone(),
            initial: initial.into(),
            mapping: (base, usable + 2 * FENCE),
            start,
        });
        Ok(Comparison::OnHost)
    }

    fn load(&self, candidates: &[Candidate]) -> Vec<Result<Box<dyn Loaded + '_>, Fault>> {
        let extents: Vec<_> = self
            .arrays
            .iter()
            .map(|array| (array.start as usize + GUARD_BYTES, array.initial.len()))
            .collect();
        let load = |candidate: &Candidate| {
            let runner = Runner::start(|| load_steps(candidate, &extents))?;
            Ok(Box::new(Calls { runner, running: self.running.clone() }) as _)
        };
        candidates.iter().map(load).collect()
    }
}

impl DeviceBuffers for Arrays {
    fn restore(&self, how: Restore) -> Result<(), Fault> {
        for (position, Array { buffer, initial, start, .. }) in self.arrays.iter().enumerate() {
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
        Ok(self.arrays.iter().enumerate().find_map(|(position, array)| {
            let changed = |guard| first_change(position, guard);
            describe_overrun(
                &array.buffer.name,
                changed(&array.bytes()[..GUARD_BYTES]),
                changed(&array.bytes()[GUARD_BYTES + array.initial.len()..]),
            )
        }))
    }

    fn read(&self, buffer: usize) -> Result<Cow<'_, [u8]>, Fault> {
        Ok(self.arrays[buffer].bytes()[GUARD_BYTES..][..self.arrays[buffer].initial.len()].into())
    }
}

/// Loads a candidate into this process, and gives the function that times it. `extents` has the address and the
/// length of each array.
fn load_steps(
    candidate: &Candidate,
    extents: &[(usize, usize)],
) -> Result<impl Fn() -> Result<f64, Fault> + use<>, Fault> {
    for &(address, bytes) in extents {
        poison(address - GUARD_BYTES, GUARD_BYTES);
        poison(address + bytes, GUARD_BYTES);
    }
    let load =
        |step| Function::load(step, |_, argument| bytes_on_processor(argument, |buffer| extents[buffer].0));
    let functions: Vec<_> = candidate.steps.iter().map(load).collect::<Result<_, _>>()?;
    Ok(move || functions.iter().map(|function| Ok(function.time(|| Ok(()))?.0)).sum())
}

struct Calls {
    runner: Runner,
    running: Rc<Cell<Option<Pid>>>,
}

impl Loaded for Calls {
    fn time(&self, limit: Duration) -> Result<Millis, Fault> {
        // OpenMP's threads spin after a call, and would take cores from the next finalist.
        let own = self.runner.process();
        if let Some(other) = self.running.replace(Some(own)).filter(|&last| last != own) {
            let _ = kill_process(other, Signal::STOP);
        }
        let _ = kill_process(own, Signal::CONT);
        self.runner.call(limit).map(Millis)
    }
}

impl Drop for Calls {
    fn drop(&mut self) {
        self.running.update(|last| last.filter(|&last| last != self.runner.process()));
    }
}
