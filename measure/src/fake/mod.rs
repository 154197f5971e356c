//! A scripted device, on which the real measuring loop runs without a GPU.
//!
//! It stands in for real devices in tests, and gives noise to a replayed recording. Its problem has one
//! array of one byte, which a correct kernel sets. No time passes: each launch only reports one.

mod kernel;

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use tunefleet_shared::problem::{Buffer, Contents, Element, Fill};
use tunefleet_shared::trial::{Millis, Outcome};

use self::kernel::OnDevice;
pub use self::kernel::{FakeKernel, Mishap};
use crate::device::{DeviceBuffers, Flush, Restore};
use crate::recovery::{Attempt, Executor, Interruption, Recovery};
use crate::{Bench, Entrant, Experience, Fault, Rounds, Rules, Sampling, Verifier};

/// What the one array holds before a launch, after a correct one, and after a wrong one.
const INITIAL: u8 = 0;
const RIGHT: u8 = 1;
const WRONG: u8 = 2;

pub struct FakeDevice {
    /// The relative standard deviation of each launch's time.
    pub noise: f64,
    /// Times are rounded up to a multiple of this, as by a GPU's timer.
    pub timer_step: Option<Millis>,
    /// Whether the output is compared with a reference.
    pub has_reference: bool,
    random: RefCell<ChaCha8Rng>,
    output: Cell<u8>,
    is_input_spoiled: Cell<bool>,
    /// The count of misbehaviours of the kernel that last wrote the output.
    last_writer: RefCell<Rc<Cell<u64>>>,
    /// Whether the cache still holds what the last launch left in it.
    cache_is_warm: Cell<bool>,
    /// Whether the cache was flushed by writing since the last launch.
    cache_is_dirty: Cell<bool>,
}

impl FakeDevice {
    /// A device without noise. The seed makes whatever noise it is given repeatable.
    pub fn new(seed: u64) -> Self {
        Self {
            noise: 0.0,
            timer_step: None,
            has_reference: true,
            random: RefCell::new(ChaCha8Rng::seed_from_u64(seed)),
            output: Cell::new(INITIAL),
            is_input_spoiled: Cell::new(false),
            last_writer: RefCell::default(),
            cache_is_warm: Cell::new(false),
            cache_is_dirty: Cell::new(false),
        }
    }

    /// Measures kernels as a worker does, with a new start after each crash.
    pub fn measure(&self, kernels: &[&FakeKernel], sampling: Sampling) -> Result<Vec<Outcome>, Interruption> {
        let mut recovery =
            Recovery::new(FakeExecutor { device: self, kernels }, kernels.len(), sampling, true);
        match pin!(recovery.measure()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(outcomes) => outcomes,
            Poll::Pending => unreachable!("a fake device never waits"),
        }
    }

    /// What checks its array.
    pub fn verifier(&self) -> Verifier {
        let mut verifier = Verifier::default();
        if self.has_reference {
            let initial = Contents::Made { bytes: 1, element: Element::U8, fill: Fill::Reference };
            let buffer = Buffer { name: "output".into(), element: Element::U8, initial, ..Buffer::default() };
            verifier.expect(0, buffer, vec![RIGHT], None);
        }
        verifier
    }

    /// Makes a kernel ready to launch on it.
    pub fn load<'a>(&'a self, kernel: &'a FakeKernel) -> Entrant<'a> {
        Entrant { kernels: Box::new(OnDevice { device: self, kernel }), checker: None, bench: None }
    }
}

impl DeviceBuffers for FakeDevice {
    fn restore(&self, how: Restore) -> Result<(), Fault> {
        self.cache_is_warm.set(false);
        if how != Restore::CachesOnly {
            self.output.set(INITIAL);
        }
        if how == Restore::All {
            self.is_input_spoiled.set(false);
        }
        Ok(())
    }

    fn can_restore_caches_only(&self) -> bool {
        true
    }

    fn flush_cache(&self, how: Flush) -> Result<(), Fault> {
        self.cache_is_dirty.set(how == Flush::ByWriting);
        self.cache_is_warm.set(false);
        Ok(())
    }

    fn check(&self) -> Result<Option<String>, Fault> {
        Ok(self.is_input_spoiled.get().then(|| "the input has changed".into()))
    }

    fn read(&self, _: usize) -> Result<Cow<'_, [u8]>, Fault> {
        if self.output.get() == WRONG {
            self.last_writer.borrow().update(|seen| seen + 1);
        }
        Ok(vec![self.output.get()].into())
    }
}

struct FakeExecutor<'a> {
    device: &'a FakeDevice,
    kernels: &'a [&'a FakeKernel],
}

impl Executor for FakeExecutor<'_> {
    fn attempt(
        &mut self,
        group: &[usize],
        rules: Rules,
    ) -> impl Future<Output = anyhow::Result<Attempt>> + Send {
        let verifier = self.device.verifier();
        let bench = Bench {
            buffers: self.device,
            verifier: &verifier,
            experience: &Experience::default(),
            witness: None,
        };
        let entrants: Vec<_> = group.iter().map(|&at| Ok(self.device.load(self.kernels[at]))).collect();
        let attempt = Rounds::run(bench, &entrants, rules).map_or_else(Attempt::Aborted, Attempt::Measured);
        std::future::ready(Ok(attempt))
    }
}
