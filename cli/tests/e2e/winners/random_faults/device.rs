//! A worker's device on which the real measuring loop meets random mishaps.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use tunefleet_measure::fake::{FakeDevice, FakeKernel, Mishap};
use tunefleet_measure::recovery::Interruption;
use tunefleet_measure::{Fault, Sampling};
use tunefleet_shared::device::{Attributes, BackendKind, Device, DeviceClass, Reach, Toolchain};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Millis, Outcome, Protocol, Stage};
use tunefleet_worker::{Task, WorkerDevice};

pub(super) const CONFIGURATIONS: usize = 16;
/// The relative standard deviation of a launch's time.
const NOISE: f64 = 0.01;

/// The truth about the configurations, which go by their value of `A`.
pub(super) struct World {
    pub times: Vec<Millis>,
    /// The chance that each crashes or writes a wrong value while it is measured once.
    flakiness: Vec<f64>,
    /// Those that have been seen to.
    pub misbehaved: Mutex<BTreeSet<usize>>,
    pub random: Mutex<ChaCha8Rng>,
    /// What has happened, for the message of a failing seed.
    pub events: Mutex<Vec<String>>,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        // Short kernels are measured in bursts, and long ones are not.
        let scale = if random.random() { 0.1 } else { 3.0 };
        let times = (0..CONFIGURATIONS).map(|_| Millis(scale * random.random_range(1.0..1.6))).collect();
        let flakiness =
            (0..CONFIGURATIONS).map(|_| if random.random_bool(0.35) { 0.4 } else { 0.0 }).collect();
        Self {
            times,
            flakiness,
            misbehaved: Mutex::default(),
            random: random.into(),
            events: Mutex::default(),
        }
    }

    pub(super) fn note(&self, event: String) {
        self.events.lock().unwrap().push(format!("{:.3} {event}", jiff::Timestamp::now()));
    }

    fn kernel(&self, a: usize) -> FakeKernel {
        let mut random = self.random.lock().unwrap();
        let mut kernel = FakeKernel::taking(self.times[a]);
        kernel.cold_cache_penalty = Millis(0.01);
        let chances = [
            (Mishap::MachineFault, 0.02),
            (Mishap::Kill, 0.03),
            (Mishap::Crash, self.flakiness[a] / 2.0),
            (Mishap::WrongValue, self.flakiness[a]),
        ];
        for (mishap, chance) in chances {
            // Half of the mishaps strike the first launch, which is one of the two that are checked.
            let launch = if random.random() { 1 } else { random.random_range(2..40) };
            if random.random_bool(chance) {
                kernel = kernel.with_mishap(launch, mishap);
            }
        }
        kernel
    }
}

pub(super) struct UnluckyDevice {
    device: Device,
    world: Arc<World>,
}

impl UnluckyDevice {
    pub(super) fn new(uuid: &str, world: Arc<World>) -> Self {
        let class = DeviceClass::new("Fake".into(), BackendKind::Replay, Attributes::typical());
        Self {
            device: Device {
                uuid: uuid.into(),
                class,
                toolchain: Toolchain::default(),
                reach: Reach::HostCode,
            },
            world,
        }
    }

    fn measure_now(&self, candidates: &[usize], sampling: Sampling) -> Result<Vec<Outcome>, Interruption> {
        let mut fake = FakeDevice::new(self.world.random.lock().unwrap().random());
        fake.noise = NOISE;
        let kernels: Vec<_> = candidates.iter().map(|&a| self.world.kernel(a)).collect();
        let outcomes = fake.measure(&Vec::from_iter(&kernels), sampling);
        let misbehaved =
            candidates.iter().zip(&kernels).filter(|(_, kernel)| kernel.misbehaviours_seen() > 0);
        for (&a, _) in misbehaved {
            self.world.misbehaved.lock().unwrap().insert(a);
            let result = outcomes.as_ref().map(|all| Vec::from_iter(all.iter().map(Outcome::status))).ok();
            self.world.note(format!(
                "{a} misbehaves on {} in the {:?} of {candidates:?}: {result:?}",
                self.device.uuid, sampling.stage
            ));
        }
        outcomes
    }
}

impl WorkerDevice for UnluckyDevice {
    type Built = usize;

    fn device(&self) -> &Device {
        &self.device
    }

    fn build_width(&self) -> usize {
        2
    }

    async fn build(&self, _: &Task, config: &Config, _: Stage) -> Result<usize, Fault> {
        if self.world.random.lock().unwrap().random_bool(0.05) {
            return Err(Fault::machine("a simulated full disk"));
        }
        Ok(config.0[0].to_int().unwrap() as usize)
    }

    fn screens_in_batches(&self) -> bool {
        true
    }

    async fn measure(
        &self,
        task: &Task,
        candidates: Vec<usize>,
        protocol: Protocol,
        stage: Stage,
    ) -> Result<Vec<Outcome>, Interruption> {
        // Finals take long enough for another job to publish meanwhile.
        let longest_ms = if stage == Stage::Finals { 40 } else { 2 };
        let pause = Duration::from_millis(self.world.random.lock().unwrap().random_range(0..longest_ms));
        tokio::time::sleep(pause).await;
        self.measure_now(&candidates, Sampling::new(protocol, stage, task.brief()))
    }
}
