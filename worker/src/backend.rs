//! What a kind of device must be able to do.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use tunefleet_shared::Digest;
use tunefleet_shared::device::Device;
use tunefleet_shared::problem::{Input, Problem};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Failure, Outcome, Protocol, Stage};
use tunefleet_shared::wire::Brief;

/// A problem with its data files on this machine, and what is known of the study that it is for.
#[derive(Clone)]
pub struct Task {
    pub(crate) problem: Arc<Problem>,
    pub(crate) digest: Digest,
    /// Of the sources alone, which problems of different sizes share.
    pub(crate) sources: Digest,
    pub(crate) data: BTreeMap<Digest, PathBuf>,
    pub(crate) brief: Brief,
}

impl Task {
    /// `digest` is that of the encoded problem.
    pub(crate) fn new(digest: Digest, problem: Problem, data: BTreeMap<Digest, PathBuf>) -> Self {
        Self {
            digest,
            sources: Digest::of(&problem.sources),
            problem: problem.into(),
            data,
            brief: Brief::default(),
        }
    }

    /// The same launches and inputs, with nothing to compare.
    pub(crate) fn unchecked(&self) -> Self {
        Self::of(self.problem.unchecked(), self.data.clone())
    }

    pub(crate) fn of(problem: Problem, data: BTreeMap<Digest, PathBuf>) -> Self {
        Self::new(Digest::of_bytes(&problem.encode()), problem, data)
    }
}

impl From<Input> for Task {
    fn from(input: Input) -> Self {
        Self::of(input.problem, input.data)
    }
}

/// Why a configuration was not built.
#[derive(Debug)]
pub enum Setback {
    /// Its own fault, and its result.
    Config(Failure),
    /// This machine's fault. Another may do better.
    Machine(anyhow::Error),
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Config(failure)
    }
}

/// One device. Builds run many at a time and ahead of it; measurements run one at a time.
pub trait Backend: Send + Sync + 'static {
    type Built: Send + 'static;

    fn device(&self) -> &Device;

    /// How many builds can run at once, or 0 if building takes no time.
    fn build_width(&self) -> usize;

    fn build(
        &self,
        task: &Task,
        config: &Config,
        stage: Stage,
    ) -> impl Future<Output = Result<Self::Built, Setback>> + Send;

    /// Puts the configurations in the order to build and measure them in.
    fn order(&self, _: &Task, _: &mut [Config]) {}

    /// Gets the device ready for a task, while its first builds run.
    fn prepare(&self, _: &Task) -> impl Future<Output = anyhow::Result<()>> + Send {
        async { Ok(()) }
    }

    /// Checks and times the candidates, interleaved, and gives an outcome for each.
    /// An error is the machine's fault.
    fn measure(
        &self,
        task: &Task,
        candidates: Vec<Self::Built>,
        protocol: Protocol,
        stage: Stage,
    ) -> impl Future<Output = anyhow::Result<Vec<Outcome>>> + Send;
}
