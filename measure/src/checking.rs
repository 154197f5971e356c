//! Tells right outputs from wrong ones.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use tunefleet_shared::problem::{Accuracy, Buffer, ExactReference, Method, Passed, Tolerance};
use tunefleet_shared::trial::{FailureKind, MAX_UNCHECKED};

use crate::Fault;
use crate::device::{Checker, DeviceBuffers, Restore};

/// An array that is read back and compared on the host.
struct HostComparison {
    buffer: Buffer,
    expected: Vec<u8>,
    /// None where the bits must be equal.
    tolerance: Option<Tolerance>,
}

/// An output that only a checker can judge.
struct CheckerOutput {
    name: String,
    initial: Vec<u8>,
}

/// Checks one problem's arrays after a launch, and knows which outputs that leaves unchecked.
#[derive(Default)]
pub struct Verifier {
    /// By the array's position among the problem's buffers, as is the next.
    on_host: BTreeMap<usize, HostComparison>,
    left_to_checker: BTreeMap<usize, CheckerOutput>,
    /// The outputs whose errors are measured, each with its position.
    exact_references: Vec<(usize, Buffer, ExactReference)>,
    accuracy: Accuracy,
    /// The outputs whose references prove nothing, each with the reason.
    weak_references: Vec<String>,
    /// Whether a kernel that does nothing fails the check. It is found out before the first launch.
    rejects_idle_kernel: OnceCell<bool>,
    /// All outputs that are not truly checked. They are found out after the first correct launch.
    unchecked: OnceCell<Vec<String>>,
}

impl Verifier {
    /// Has an array compared on the host. Without a tolerance, the bits must be equal.
    pub fn expect(
        &mut self,
        position: usize,
        buffer: Buffer,
        expected: Vec<u8>,
        tolerance: Option<Tolerance>,
    ) {
        self.on_host.insert(position, HostComparison { buffer, expected, tolerance });
    }

    /// Takes note of an output and its reference, wherever the two are compared.
    pub fn assess_reference(
        &mut self,
        buffer: &Buffer,
        initial: &[u8],
        expected: &[u8],
        tolerance: Tolerance,
    ) {
        let weakness = buffer.weakness(initial, expected, tolerance);
        self.weak_references.extend(weakness.map(|weakness| format!("{}: {weakness}", buffer.name)));
    }

    /// Has an output's error measured.
    pub(crate) fn track_error(
        &mut self,
        accuracy: Accuracy,
        position: usize,
        buffer: &Buffer,
        reference: ExactReference,
    ) {
        self.accuracy = accuracy;
        self.exact_references.push((position, buffer.clone(), reference));
    }

    /// The greatest error of the outputs, if any is measured. One over the limit is a wrong output.
    pub(crate) fn output_error(&self, buffers: &dyn DeviceBuffers) -> Result<Option<f64>, Fault> {
        let Accuracy { measure, limit } = self.accuracy;
        let mut greatest = None;
        for (position, buffer, reference) in &self.exact_references {
            let error = measure.of(buffer, &buffers.read(*position)?, reference);
            let complaint = match limit {
                _ if !error.is_finite() => "it has values that are too large for its type".to_owned(),
                Some(limit) if error > limit => {
                    format!("its error ({measure}) is {error:.3e}, over the limit of {limit:e}")
                }
                _ => {
                    greatest = Some(error.max(greatest.unwrap_or(0.0)));
                    continue;
                }
            };
            return Err(Fault::config(FailureKind::WrongOutput, format!("{}: {complaint}", buffer.name)));
        }
        Ok(greatest)
    }

    /// Takes note of an output that is compared with nothing, unless a checker judges it.
    pub(crate) fn leave_to_checker(&mut self, position: usize, buffer: &Buffer, initial: Vec<u8>) {
        self.left_to_checker.insert(position, CheckerOutput { name: buffer.name.clone(), initial });
    }

    /// Whether a kernel that does nothing fails the check. The first call restores the arrays.
    pub(crate) fn rejects_idle_kernel(
        &self,
        buffers: &dyn DeviceBuffers,
        checker: Option<&dyn Checker>,
    ) -> Result<bool, Fault> {
        if let Some(&known) = self.rejects_idle_kernel.get() {
            return Ok(known);
        }
        buffers.restore(Restore::All)?;
        let rejects = self.find_mismatch(buffers, checker)?.is_some();
        Ok(*self.rejects_idle_kernel.get_or_init(|| rejects))
    }

    /// The outputs that a kernel could get wrong unseen, each with the reason. The arrays must hold the outputs
    /// of a launch that has passed: a checker is tried on those, with one output at a time left unwritten.
    pub(crate) fn unchecked_outputs(
        &self,
        buffers: &dyn DeviceBuffers,
        checker: Option<&dyn Checker>,
    ) -> Result<Vec<String>, Fault> {
        if let Some(known) = self.unchecked.get() {
            return Ok(known.clone());
        }
        let mut unchecked = self.weak_references.clone();
        for (&position, CheckerOutput { name, initial }) in &self.left_to_checker {
            match checker.filter(|checker| checker.arguments().contains(&Passed::Buffer(position))) {
                None => unchecked.push(format!("{name}: it has no reference")),
                Some(checker) if self.ask_checker(buffers, checker, Some((position, initial)))?.is_none() => {
                    unchecked.push(format!("{name}: the checker passes a kernel that never writes it"));
                }
                Some(_) => {}
            }
        }
        unchecked.truncate(MAX_UNCHECKED);
        Ok(self.unchecked.get_or_init(|| unchecked).clone())
    }

    /// Fails with a wrong output unless the arrays hold what they must.
    pub(crate) fn check(
        &self,
        buffers: &dyn DeviceBuffers,
        checker: Option<&dyn Checker>,
    ) -> Result<(), Fault> {
        match self.find_mismatch(buffers, checker)? {
            Some(reason) => Err(Fault::config(FailureKind::WrongOutput, reason)),
            None => Ok(()),
        }
    }

    fn find_mismatch(
        &self,
        buffers: &dyn DeviceBuffers,
        checker: Option<&dyn Checker>,
    ) -> Result<Option<String>, Fault> {
        if let Some(reason) = buffers.check()? {
            return Ok(Some(reason));
        }
        for (&position, HostComparison { buffer, expected, tolerance }) in &self.on_host {
            if buffer.method != Method::Checker
                && let Some(reason) = buffer.compare(&buffers.read(position)?, expected, *tolerance)
            {
                return Ok(Some(reason));
            }
        }
        checker.map_or(Ok(None), |checker| self.ask_checker(buffers, checker, None))
    }

    /// The checker gets copies of the arrays, so that it can spoil nothing. `replaced` gives it other
    /// contents for the array at one position.
    fn ask_checker(
        &self,
        buffers: &dyn DeviceBuffers,
        checker: &dyn Checker,
        replaced: Option<(usize, &[u8])>,
    ) -> Result<Option<String>, Fault> {
        let copy = |argument: &Passed| match argument {
            Passed::Buffer(position) => match replaced {
                Some((at, contents)) if at == *position => Ok(contents.into()),
                _ => buffers.read(*position).map(Vec::from),
            },
            Passed::Expected(position) => {
                Ok(self.on_host.get(position).map(|array| array.expected.clone()).unwrap_or_default())
            }
            _ => Ok(Vec::new()),
        };
        let arrays = checker.arguments().iter().map(copy).collect::<Result<_, _>>()?;
        let verdict = checker.judge(arrays)?;
        Ok((verdict != 0.0).then(|| format!("the checker returned {verdict}")))
    }
}
