//! A device whose every trial takes the same time.

use std::time::Duration;

use tunefleet_measure::Fault;
use tunefleet_measure::recovery::Interruption;
use tunefleet_shared::device::{Attributes, BackendKind, Device, DeviceClass, Toolchain};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Millis, Outcome, Protocol, Stage, Timing};
use tunefleet_worker::{Task, WorkerDevice};

pub(crate) const TRIAL: Duration = Duration::from_millis(100);
const SAMPLES: usize = 9;

pub(crate) struct Simulated(Device);

impl Simulated {
    pub(crate) fn new(number: usize) -> Self {
        let class = DeviceClass::new("Simulated".into(), BackendKind::Replay, Attributes::typical());
        Self(Device {
            uuid: format!("GPU-{number:036}"),
            class,
            toolchain: Toolchain::default(),
            reach: Default::default(),
        })
    }
}

impl WorkerDevice for Simulated {
    type Built = ();

    fn device(&self) -> &Device {
        &self.0
    }

    fn build_width(&self) -> usize {
        0
    }

    async fn build(&self, _: &Task, _: &Config, _: Stage) -> Result<(), Fault> {
        Ok(())
    }

    async fn measure(
        &self,
        _: &Task,
        candidates: Vec<()>,
        _: Protocol,
        _: Stage,
    ) -> Result<Vec<Outcome>, Interruption> {
        tokio::time::sleep(TRIAL * candidates.len() as u32).await;
        let sample = |_| Millis(f64::from(rand::random_range(10_000_000..12_000_000)) / 1e6);
        let outcome =
            |_| Outcome::Ok(Timing { samples_ms: (0..SAMPLES).map(sample).collect(), ..Timing::default() });
        Ok(candidates.iter().map(outcome).collect())
    }
}
