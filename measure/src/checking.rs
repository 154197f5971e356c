//! Tells right outputs from wrong ones.

use std::cell::Cell;
use std::collections::BTreeMap;

use tunefleet_shared::problem::{Buffer, Method, Passed, Tolerance};
use tunefleet_shared::trial::FailureKind;

use crate::Fault;
use crate::device::{Checker, DeviceBuffers, Restore};

/// An array that is read back and compared on the host.
struct HostComparison {
    buffer: Buffer,
    expected: Vec<u8>,
    /// None where the bits must be equal.
    tolerance: Option<Tolerance>,
}

/// Checks one problem's arrays after a launch.
#[derive(Default)]
pub struct Verifier {
    /// By the array's position among the problem's buffers.
    on_host: BTreeMap<usize, HostComparison>,
    /// Whether a kernel that does nothing fails the check. It is found out at the first use.
    rejects_idle_kernel: Cell<Option<bool>>,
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

    /// Whether passing the check means anything: a kernel that does nothing must fail it.
    pub(crate) fn can_verify(
        &self,
        buffers: &dyn DeviceBuffers,
        checker: Option<&dyn Checker>,
    ) -> Result<bool, Fault> {
        if let Some(known) = self.rejects_idle_kernel.get() {
            return Ok(known);
        }
        buffers.restore(Restore::All)?;
        let rejects = self.find_mismatch(buffers, checker)?.is_some();
        self.rejects_idle_kernel.set(Some(rejects));
        Ok(rejects)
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
        checker.map_or(Ok(None), |checker| self.ask_checker(buffers, checker))
    }

    /// The checker gets copies of the arrays, so that it can spoil nothing.
    fn ask_checker(
        &self,
        buffers: &dyn DeviceBuffers,
        checker: &dyn Checker,
    ) -> Result<Option<String>, Fault> {
        let copy = |argument: &Passed| match argument {
            Passed::Buffer(position) => buffers.read(*position).map(Vec::from),
            Passed::Expected(position) => {
                Ok(self.on_host.get(position).map(|array| array.expected.clone()).unwrap_or_default())
            }
            Passed::Bytes(_) | Passed::Local(_) => Ok(Vec::new()),
        };
        let arrays = checker.arguments().iter().map(copy).collect::<Result<_, _>>()?;
        let verdict = checker.judge(arrays)?;
        Ok((verdict != 0.0).then(|| format!("the checker returned {verdict}")))
    }
}
