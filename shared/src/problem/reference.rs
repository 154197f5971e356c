//! Code that computes what the outputs should be.

use serde::{Deserialize, Serialize};

use super::{Blob, Check, Contents, Fill, Launch, Problem};
use crate::space::Config;

/// Launches that are run once, on the problem's initial buffers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    pub launches: Vec<Launch>,
    /// Its values need not be in the parameters' lists.
    pub config: Config,
}

impl Problem {
    /// The buffers that wait for the reference's output.
    pub fn awaited(&self) -> Vec<usize> {
        let waits = |at: &usize| {
            matches!(self.buffers[*at].reference(), Some(Contents::Made { fill: Fill::Reference, .. }))
        };
        (0..self.buffers.len()).filter(waits).collect()
    }

    /// The reference as a problem of its own.
    pub fn reference_problem(&self) -> Option<(Self, Config)> {
        let Reference { launches, config } = self.reference.clone().filter(|_| !self.awaited().is_empty())?;
        Some((Self { launches, ..self.unchecked() }, config))
    }

    /// The same launches and inputs, with nothing to compare.
    pub fn unchecked(&self) -> Self {
        let mut problem = Self { reference: None, checker: None, ..self.clone() };
        problem.buffers.iter_mut().for_each(|buffer| buffer.check = Check::Skip);
        problem
    }

    /// Takes the reference's output for each of the [`Problem::awaited`] buffers.
    pub fn settle_reference(&mut self, outputs: Vec<Blob>) {
        for (position, output) in self.awaited().into_iter().zip(outputs) {
            if let Check::Close { reference, .. } = &mut self.buffers[position].check {
                *reference = output.into();
            }
        }
        self.reference = None;
    }
}
