//! Measures a group to the end, although its candidates may bring the device's process down.
//!
//! A candidate that does so gets its failure, and the others start over in a new process.

use anyhow::bail;
use tunefleet_shared::trial::{Failure, Outcome};

use crate::{Abort, Rules, Sampling};

/// How one run of the measuring loop ended.
pub enum Attempt {
    Measured(Vec<Outcome>),
    Aborted(Abort),
    /// The process died or hung without saying whose turn it was.
    Lost(Failure),
}

/// Runs the measuring loop on a device, and replaces its process when that is lost or unusable.
pub trait Executor {
    /// `group` holds the positions of the candidates to measure. An error is the machine's fault.
    fn attempt(
        &mut self,
        group: &[usize],
        rules: Rules,
    ) -> impl Future<Output = anyhow::Result<Attempt>> + Send;
}

/// The state of measuring one group.
pub struct Recovery<E> {
    pub executor: E,
    pub sampling: Sampling,
    /// Whether kernels may be launched on their own output. It turns false once that has broken one.
    pub may_repeat: bool,
}

impl<E: Executor> Recovery<E> {
    /// Gives an outcome for each of this many candidates. An error is the machine's fault.
    pub async fn measure(&mut self, candidates: usize) -> anyhow::Result<Vec<Outcome>> {
        let mut outcomes: Vec<Option<Outcome>> = vec![None; candidates];
        loop {
            let open: Vec<usize> = (0..candidates).filter(|&at| outcomes[at].is_none()).collect();
            if open.is_empty() {
                return Ok(outcomes.into_iter().flatten().collect());
            }
            match self.attempt(&open).await? {
                Attempt::Measured(measured) => {
                    for (&at, outcome) in open.iter().zip(measured) {
                        outcomes[at] = Some(outcome);
                    }
                }
                Attempt::Aborted(abort) => {
                    outcomes[open[abort.candidate]] = Some(Outcome::Failed(abort.fault.into_failure()?));
                }
                Attempt::Lost(unexplained) => {
                    // Something else may have ended the process, so each candidate gets a chance alone.
                    for &at in &open {
                        outcomes[at] = match self.attempt(&[at]).await? {
                            Attempt::Measured(mut alone) => alone.pop().filter(|_| open.len() == 1),
                            Attempt::Aborted(abort) => Some(Outcome::Failed(abort.fault.into_failure()?)),
                            Attempt::Lost(failure) => Some(Outcome::Failed(failure)),
                        };
                    }
                    if open.iter().all(|&at| outcomes[at].is_none()) {
                        bail!("{}", unexplained.reason);
                    }
                }
            }
        }
    }

    /// A kernel that appends to its output is right, and still overflows when it is repeated. So a group
    /// that breaks while it is repeated is measured again without bursts.
    async fn attempt(&mut self, group: &[usize]) -> anyhow::Result<Attempt> {
        let rules = Rules { sampling: self.sampling, may_repeat: self.may_repeat };
        let first = self.executor.attempt(group, rules).await?;
        if !matches!(
            first,
            Attempt::Aborted(Abort { while_repeating: true, fault: crate::Fault::Config(_), .. })
        ) {
            return Ok(first);
        }
        let second = self.executor.attempt(group, Rules { may_repeat: false, ..rules }).await?;
        if matches!(second, Attempt::Measured(_)) {
            self.may_repeat = false;
        }
        Ok(second)
    }
}
