//! Times work on the device, without the host's launch overhead.
//!
//! A kernel holds the stream while the host queues an event, the work and a second event.
//! The device then runs them back to back.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tunefleet_cuda::driver::{Context, DriverError, Event, Memory};
use tunefleet_measure::Fault;
use tunefleet_measure::device::wait_until;
use tunefleet_shared::trial::Millis;

use super::helpers::Helpers;
use crate::backends::OrCrashed;

/// Waiting spins for this long before it sleeps. Beyond it, a sleep adds little to the time of a trial.
const SPIN: Duration = Duration::from_millis(5);

pub(super) struct Stopwatch {
    gate: Memory,
    ticket: Cell<u32>,
    /// When it was last used, and whether the stream was still held once all was queued.
    last: Cell<Option<(Instant, bool)>>,
    start: Event,
    stop: Event,
}

impl Stopwatch {
    pub(super) fn new(context: Context) -> Result<Self, DriverError> {
        let gate = Memory::on_host(context, 4)?;
        gate.signal(0);
        Ok(Self {
            gate,
            ticket: Cell::new(0),
            last: Cell::new(None),
            start: Event::new(context)?,
            stop: Event::new(context)?,
        })
    }

    pub(super) fn last_use(&self) -> Option<Instant> {
        self.last.get().map(|(when, _)| when)
    }

    /// Whether the last time is the device's alone.
    pub(super) fn was_exact(&self) -> bool {
        self.last.get().is_some_and(|(_, was_held)| was_held)
    }

    /// What was queued before is not timed, and does not count towards the limit.
    pub(super) fn time(
        &self,
        helpers: &Helpers,
        limit: Duration,
        work: impl FnOnce() -> Result<(), Fault>,
    ) -> Result<Millis, Fault> {
        self.ticket.set(self.ticket.get().wrapping_add(1));
        helpers.hold(&self.gate, self.ticket.get()).or_crashed()?;
        self.start.record().or_crashed()?;
        let queued = work();
        self.stop.record().or_crashed()?;
        let was_held = !self.start.is_reached().or_crashed()?;
        self.gate.signal(self.ticket.get());
        wait_until(Duration::MAX, SPIN, || self.start.is_reached().or_crashed())?;
        wait_until(limit, SPIN, || self.stop.is_reached().or_crashed())?;
        self.last.set(Some((Instant::now(), was_held)));
        queued?;
        self.stop.since(&self.start).or_crashed()
    }
}
