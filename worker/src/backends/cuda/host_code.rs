//! Host code that launches its own kernels. It needs the device's context, so it runs in the executor itself.

use std::sync::LazyLock;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use tunefleet_measure::device::Loaded;
use tunefleet_measure::{Candidate, Fault};
use tunefleet_shared::trial::Millis;

use super::arguments::Binder;
use super::arrays::Arrays;
use crate::backends::OrCrashed;
use crate::backends::host::function::{Function, STACK_BYTES};

type Work = Box<dyn FnOnce() + Send>;

/// The code runs on a thread of its own, so that a hang can be reported.
static THREAD: LazyLock<Sender<Work>> = LazyLock::new(|| {
    let (sender, incoming) = channel::<Work>();
    // If it cannot start, every call fails.
    drop(
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(|| incoming.into_iter().for_each(|work| work())),
    );
    sender
});

pub(super) struct Calls<'a> {
    arrays: &'a Arrays,
    functions: Vec<Function>,
    _binder: Binder<'a>,
}

impl<'a> Calls<'a> {
    pub(super) fn load(arrays: &'a Arrays, candidate: &Candidate) -> Result<Self, Fault> {
        let mut binder = Binder::new(arrays);
        let functions =
            candidate.steps.iter().map(|step| Function::load(step, |_, argument| binder.bytes(argument)));
        Ok(Self { arrays, functions: functions.collect::<Result<_, _>>()?, _binder: binder })
    }
}

impl Loaded for Calls<'_> {
    /// Each function is timed until the device has finished its kernels.
    fn time(&self, limit: Duration) -> Result<Millis, Fault> {
        let context = self.arrays.gpu.context;
        let functions = self.functions.clone();
        let time_all = move || {
            context.enter().and_then(|()| context.synchronize()).or_crashed()?;
            let times =
                functions.iter().map(|function| Ok(function.time(|| context.synchronize().or_crashed())?.0));
            times.sum::<Result<f64, Fault>>().map(Millis)
        };
        let (sender, result) = channel();
        let work = Box::new(move || drop(sender.send(time_all())));
        THREAD.send(work).map_err(|_| Fault::machine("cannot start a thread for host code"))?;
        result.recv_timeout(limit).map_err(|_| Fault::timeout(limit))?
    }
}
