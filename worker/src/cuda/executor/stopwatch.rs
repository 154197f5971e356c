//! Times work on the device, without the host's launch overhead.
//!
//! A kernel holds the stream while the host queues an event, the work and a second event.
//! The device then runs them back to back.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tunefleet_cuda::driver::{Context, DriverError, Event, Memory};
use tunefleet_shared::trial::Millis;

use super::helpers::Helpers;

/// Waiting spins for this long before it sleeps.
const SPIN: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(super) enum Mishap {
    /// The driver would not start the work. The context is intact.
    Refused(DriverError),
    /// The context is lost.
    Crashed(DriverError),
    StillRunning,
}

impl From<DriverError> for Mishap {
    fn from(error: DriverError) -> Self {
        Self::Crashed(error)
    }
}

pub(super) struct Stopwatch {
    gate: Memory,
    ticket: Cell<u32>,
    start: Event,
    stop: Event,
}

impl Stopwatch {
    pub(super) fn new(context: Context) -> Result<Self, DriverError> {
        let gate = Memory::on_host(context, 4)?;
        gate.signal(0);
        Ok(Self { gate, ticket: Cell::new(0), start: Event::new(context)?, stop: Event::new(context)? })
    }

    /// What was queued before is not timed, and does not count towards the limit.
    pub(super) fn time(
        &self,
        helpers: &Helpers,
        limit: Duration,
        work: impl FnOnce() -> Result<(), DriverError>,
    ) -> Result<Millis, Mishap> {
        self.ticket.set(self.ticket.get().wrapping_add(1));
        helpers.hold(&self.gate, self.ticket.get())?;
        self.start.record()?;
        let queued = work();
        self.stop.record()?;
        self.gate.signal(self.ticket.get());
        wait_for(&self.start, Duration::MAX)?;
        wait_for(&self.stop, limit)?;
        queued.map_err(Mishap::Refused)?;
        Ok(self.stop.since(&self.start)?)
    }
}

fn wait_for(event: &Event, limit: Duration) -> Result<(), Mishap> {
    let began = Instant::now();
    loop {
        // Read before asking, so that a pause of this process is not taken for a hang.
        let waited = began.elapsed();
        if event.is_reached()? {
            return Ok(());
        } else if waited > limit {
            return Err(Mishap::StillRunning);
        } else if waited > SPIN {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}
