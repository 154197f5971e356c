//! What a worker's slot needs of its device, whether that is real or simulated.

use tunefleet_measure::Fault;
use tunefleet_measure::recovery::Interruption;
use tunefleet_shared::Digest;
use tunefleet_shared::device::Device;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Failure, Outcome, Protocol, Stage};

use crate::task::Task;

/// Builds run many at a time and ahead of the device. Measurements run one at a time.
pub trait WorkerDevice: Send + Sync + 'static {
    /// A configuration that is ready to be measured.
    type Built: Send + 'static;

    fn device(&self) -> &Device;

    /// How many builds can run at once, or 0 if building takes no time.
    fn build_width(&self) -> usize;

    /// Whether a request to it can cost more than a trial, so that quick trials should share one.
    fn screens_in_batches(&self) -> bool {
        false
    }

    /// A digest of all outside the problem that reaches its compiler and its kernels, if anything does.
    fn environment(&self, _: &Task) -> impl Future<Output = anyhow::Result<Option<Digest>>> + Send {
        async { Ok(None) }
    }

    fn build(
        &self,
        task: &Task,
        config: &Config,
        stage: Stage,
    ) -> impl Future<Output = Result<Self::Built, Fault>> + Send;

    /// Puts the configurations in the order to build and measure them in.
    fn order(&self, _: &Task, _: &mut [Config]) {}

    /// Gets the device ready for a task, while its first builds run.
    fn prepare(&self, _: &Task) -> impl Future<Output = anyhow::Result<()>> + Send {
        async { Ok(()) }
    }

    /// Checks and times the candidates, and gives an outcome for each. In the finals they take turns.
    fn measure(
        &self,
        task: &Task,
        candidates: Vec<Self::Built>,
        protocol: Protocol,
        stage: Stage,
    ) -> impl Future<Output = Result<Vec<Outcome>, Interruption>> + Send;

    /// Runs a configuration under the sanitizers, and gives what they find. An error is the machine's fault.
    fn sanitize(&self, _: &Task, _: &Config) -> impl Future<Output = anyhow::Result<Option<Failure>>> + Send {
        async { anyhow::bail!("a simulated device has no sanitizers") }
    }
}
