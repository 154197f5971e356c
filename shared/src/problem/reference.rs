//! Code that computes what the outputs should be.

use serde::{Deserialize, Serialize};

use super::{Argument, Blob, Check, Contents, Fill, Launch, Problem};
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

    /// Has each output that is compared with nothing expect what this configuration makes of it. Returns whether
    /// there is any.
    pub fn take_reference_from(&mut self, config: Config) -> bool {
        if self.reference.is_some() || self.checker_socket.is_some() {
            return false;
        }
        let judged: Vec<_> =
            self.checker.iter().flat_map(|checker| &checker.arguments).filter_map(Argument::buffer).collect();
        let names_outputs =
            self.buffers.iter().any(|buffer| buffer.lacks_reference || buffer.check != Check::Skip);
        for (position, buffer) in self.buffers.iter_mut().enumerate() {
            let may_be_output = !names_outputs && !buffer.read_only && !buffer.is_scratch;
            if (buffer.lacks_reference || may_be_output) && !judged.contains(&position) {
                let reference = Contents::Made {
                    bytes: buffer.initial.bytes(),
                    element: buffer.element,
                    fill: Fill::Reference,
                };
                buffer.check = Check::Close { reference, atol: None, rtol: None };
                buffer.lacks_reference = false;
                buffer.may_be_input = may_be_output;
            }
        }
        if !self.awaited().is_empty() {
            self.reference = Some(Reference { launches: self.launches.clone(), config });
        }
        self.reference.is_some()
    }

    /// The reference as a problem of its own.
    pub fn reference_problem(&self) -> Option<(Self, Config)> {
        let Reference { launches, config } = self.reference.clone().filter(|_| !self.awaited().is_empty())?;
        Some((Self { launches, ..self.unchecked() }, config))
    }

    /// The same launches and inputs, with nothing to compare.
    pub fn unchecked(&self) -> Self {
        let mut problem =
            Self { reference: None, checker: None, checker_socket: None, accuracy: None, ..self.clone() };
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
