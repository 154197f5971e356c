//! Measures a group to the end, although its candidates may bring the device's process down.
//!
//! A candidate that does so gets its failure, and the others start over in a new process. A candidate that
//! has crashed or computed wrongly gets no second chance, with one exception: a kernel that appends to its
//! output is right, and still overflows when it is launched on that output.

use anyhow::anyhow;
use tunefleet_shared::trial::{Failure, Outcome};

use crate::testimony::Repetition;
use crate::{Abort, Fault, Rules, Sampling};

/// A kernel that cannot be repeated breaks at the same launch every time. It must do so this many more times,
/// which a race that strikes in one launch of fifty does once in 2,500 cases.
const REPRODUCTIONS: usize = 2;
/// A candidate whose process is killed this often is likely the reason, as when it takes all memory.
const MAX_KILLS: usize = 3;

/// How one run of the measuring loop ended.
pub enum Attempt {
    Measured(Vec<Outcome>),
    Aborted(Abort),
    /// The process died or hung while no candidate had its turn, as when one is loaded.
    Lost(Failure),
}

/// Runs the measuring loop on a device, and replaces its process when that is lost or unusable.
pub trait Executor {
    /// `group` holds the positions of the candidates to measure. In screening it may measure only the first few of
    /// them. An error is the machine's fault.
    fn attempt(
        &mut self,
        group: &[usize],
        rules: Rules,
    ) -> impl Future<Output = anyhow::Result<Attempt>> + Send;
}

/// The machine's fault has cut a measurement short.
#[derive(Debug, thiserror::Error)]
#[error("{cause:#}")]
pub struct Interruption {
    pub cause: anyhow::Error,
    /// The crashes and wrong outputs that were seen before, by the positions of their candidates.
    pub evidence: Vec<(usize, Failure)>,
}

impl From<anyhow::Error> for Interruption {
    fn from(cause: anyhow::Error) -> Self {
        Self { cause, evidence: Vec::new() }
    }
}

/// The state of measuring one group.
pub struct Recovery<E> {
    executor: E,
    sampling: Sampling,
    /// Whether kernels may be launched on their own output. It turns false once that has broken one.
    pub may_repeat: bool,
    /// For each candidate, its outcome once it has one.
    outcomes: Vec<Option<Outcome>>,
    /// For each candidate, how often its process was killed.
    kills: Vec<usize>,
}

impl<E: Executor> Recovery<E> {
    pub fn new(executor: E, candidates: usize, sampling: Sampling, may_repeat: bool) -> Self {
        Self { executor, sampling, may_repeat, outcomes: vec![None; candidates], kills: vec![0; candidates] }
    }

    /// Gives an outcome for each candidate.
    pub async fn measure(&mut self) -> Result<Vec<Outcome>, Interruption> {
        while !self.open().is_empty() {
            if let Err(cause) = self.measure_open().await {
                return Err(Interruption {
                    cause,
                    evidence: evidence_in(self.outcomes.iter().map(Option::as_ref)),
                });
            }
        }
        Ok(self.outcomes.drain(..).flatten().collect())
    }

    fn open(&self) -> Vec<usize> {
        (0..self.outcomes.len()).filter(|&at| self.outcomes[at].is_none()).collect()
    }

    /// The first failure of a candidate stands.
    fn fail(&mut self, candidate: usize, failure: Failure) {
        self.outcomes[candidate].get_or_insert(Outcome::Failed(failure));
    }

    /// Runs the measuring loop once on the candidates that have no outcome yet.
    async fn measure_open(&mut self) -> anyhow::Result<()> {
        let open = self.open();
        match self.attempt(&open, self.may_repeat).await? {
            Attempt::Measured(measured) => {
                for (&at, outcome) in open.iter().zip(measured) {
                    self.outcomes[at] = Some(outcome);
                }
                Ok(())
            }
            Attempt::Aborted(abort) => self.take_abort(open[abort.candidate], abort).await,
            Attempt::Lost(unexplained) => self.find_culprits(&open, unexplained).await,
        }
    }

    /// Runs the measuring loop, and keeps every failure but the one that cuts it short.
    async fn attempt(&mut self, group: &[usize], may_repeat: bool) -> anyhow::Result<Attempt> {
        let attempt = self.executor.attempt(group, Rules { sampling: self.sampling, may_repeat }).await?;
        let failures = match &attempt {
            Attempt::Measured(outcomes) => evidence_in(outcomes.iter().map(Some)),
            Attempt::Aborted(abort) => abort.earlier_failures.clone(),
            Attempt::Lost(_) => Vec::new(),
        };
        failures.into_iter().for_each(|(at, failure)| self.fail(group[at], failure));
        Ok(attempt)
    }

    async fn take_abort(&mut self, candidate: usize, abort: Abort) -> anyhow::Result<()> {
        if abort.fault.is_kill() {
            self.kills[candidate] += 1;
            if self.kills[candidate] < MAX_KILLS {
                return Ok(());
            }
        }
        let failure = abort.fault.into_failure()?;
        let is_excused = match abort.repetition {
            Some(repetition) => self.breaks_again(candidate, repetition).await,
            None => Ok(false),
        };
        match is_excused {
            Ok(true) => self.may_repeat = false,
            Ok(false) | Err(_) => self.fail(candidate, failure),
        }
        is_excused.map(drop)
    }

    /// Whether a candidate breaks at the same point of being repeated every time.
    async fn breaks_again(&mut self, candidate: usize, repetition: Repetition) -> anyhow::Result<bool> {
        for _ in 0..REPRODUCTIONS {
            match self.attempt(&[candidate], true).await? {
                Attempt::Aborted(Abort { fault: Fault::Machine(error), .. }) => return Err(error),
                Attempt::Aborted(abort) if abort.repetition == Some(repetition) => {}
                // What was written outside the arrays may have been another candidate's doing.
                Attempt::Measured(_) if repetition == Repetition::Aftermath && self.outcomes.len() > 1 => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Something else may have ended the process, so each candidate gets a chance alone.
    async fn find_culprits(&mut self, open: &[usize], unexplained: Failure) -> anyhow::Result<()> {
        let mut is_explained = false;
        for &at in open {
            match self.attempt(&[at], self.may_repeat).await? {
                Attempt::Measured(mut alone) if open.len() == 1 => self.outcomes[at] = alone.pop(),
                Attempt::Measured(_) => continue,
                Attempt::Aborted(abort) => self.take_abort(at, abort).await?,
                Attempt::Lost(failure) => self.fail(at, failure),
            }
            is_explained = true;
        }
        if is_explained { Ok(()) } else { Err(anyhow!("{}", unexplained.reason)) }
    }
}

/// The crashes and wrong outputs among some outcomes, by their positions.
pub fn evidence_in<'a>(outcomes: impl Iterator<Item = Option<&'a Outcome>>) -> Vec<(usize, Failure)> {
    outcomes.enumerate().filter_map(|(at, outcome)| Some((at, outcome?.misbehaviour()?.clone()))).collect()
}
