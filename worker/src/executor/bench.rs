//! A problem on a device, with all that it takes to tell right outputs from wrong ones.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use rayon::prelude::*;
use tunefleet_shared::problem::{Buffer, Check, Method, Passed, Problem, Tolerance};
use tunefleet_shared::trial::{Failure, FailureKind};
use tunefleet_shared::{Digest, Invalid};

use super::Step;
use super::native::Function;
use super::rig::{Expected, Restore, Rig, Stop};

/// Arrays are unpacked side by side, as many as fit in this much memory.
const BATCH_BYTES: u64 = 1 << 30;
const CHECKER_LIMIT: Duration = Duration::from_secs(300);

pub(super) struct Bench {
    pub rig: Box<dyn Rig>,
    /// By buffer: what the rig does not compare.
    expected: BTreeMap<usize, (Buffer, Vec<u8>, Option<Tolerance>)>,
    /// A kernel that does nothing fails the check. Known after the first use.
    verifies: Cell<Option<bool>>,
    /// Without a flush of the cache, and with one.
    set_up_joules: [Cell<Option<f64>>; 2],
}

/// The user's function that judges the outputs.
pub(super) struct Checker(Function, Vec<Passed>);

impl Checker {
    pub(super) fn load(step: &Step) -> Result<Self, Failure> {
        Ok(Self(Function::load(step)?, step.arguments.clone()))
    }
}

impl Bench {
    pub(super) fn set_up(
        rig: Box<dyn Rig>,
        problem: &Problem,
        data: &BTreeMap<Digest, PathBuf>,
    ) -> anyhow::Result<Self> {
        let read = |buffer: &Buffer| -> Result<(Vec<u8>, Expected), Invalid> {
            let reference = || buffer.reference().map(|contents| contents.read(problem, data)).transpose();
            let (initial, reference) = rayon::join(|| buffer.initial.read(problem, data), reference);
            let (initial, reference) = (initial?, reference?);
            let Check::Close { atol, rtol, .. } = buffer.check else { return Ok((initial, None)) };
            let with_tolerance =
                |bytes: Vec<u8>| (Tolerance::resolve(buffer.element, atol, rtol, &initial, &bytes), bytes);
            let expected = reference.map(with_tolerance).map(|(tolerance, bytes)| (bytes, tolerance));
            Ok((initial, expected))
        };
        let mut this = Self {
            rig,
            expected: BTreeMap::new(),
            verifies: Cell::new(None),
            set_up_joules: Default::default(),
        };
        let largest = problem.buffers.iter().map(|buffer| buffer.initial.bytes()).max().unwrap_or(0);
        let numbered: Vec<_> = problem.buffers.iter().enumerate().collect();
        for batch in numbered.chunks((BATCH_BYTES / largest.max(1)).max(1) as usize) {
            let all: Vec<_> = batch
                .par_iter()
                .map(|(_, buffer)| read(buffer).map_err(|e| e.within(&buffer.name)))
                .collect();
            for (&(position, buffer), contents) in batch.iter().zip(all) {
                let (initial, expected) = contents?;
                if !this.rig.fill(buffer, &initial, &expected)? && buffer.check != Check::Skip {
                    let (bytes, tolerance) = expected.unzip();
                    this.expected.insert(position, (buffer.clone(), bytes.unwrap_or(initial), tolerance));
                }
            }
        }
        Ok(this)
    }

    pub(super) fn verifies(&self, checker: Option<&Checker>) -> Result<bool, Stop> {
        if self.verifies.get().is_none() {
            self.rig.restore(Restore::All)?;
            self.verifies.set(Some(self.find_fault(checker)?.is_some()));
        }
        Ok(self.verifies.get() == Some(true))
    }

    /// What it costs to ready the arrays for a launch, which is measured once.
    pub(super) fn set_up_joules(
        &self,
        flushes: bool,
        measure: impl FnOnce() -> Result<f64, Stop>,
    ) -> Result<f64, Stop> {
        let known = &self.set_up_joules[usize::from(flushes)];
        known.get().map_or_else(measure, Ok).inspect(|&joules| known.set(Some(joules)))
    }

    pub(super) fn check(&self, checker: Option<&Checker>) -> Result<(), Stop> {
        self.find_fault(checker)?
            .map_or(Ok(()), |reason| Err(Stop::Out(Failure::new(FailureKind::WrongOutput, reason))))
    }

    fn find_fault(&self, checker: Option<&Checker>) -> Result<Option<String>, Stop> {
        let mut fault = self.rig.check()?;
        for (position, (buffer, expected, tolerance)) in &self.expected {
            if fault.is_none() && buffer.method != Method::Checker {
                fault = buffer.compare(&self.rig.read(*position)?, expected, *tolerance);
            }
        }
        let Some(Checker(function, arguments)) = checker.filter(|_| fault.is_none()) else {
            return Ok(fault);
        };
        // It gets copies, and so can spoil nothing.
        let copy = |argument: &Passed| match argument {
            Passed::Buffer(position) => self.rig.read(*position).map(Vec::from),
            Passed::Expected(position) => {
                Ok(self.expected.get(position).map(|(_, bytes, _)| bytes.clone()).unwrap_or_default())
            }
            Passed::Bytes(_) | Passed::Local(_) => Ok(Vec::new()),
        };
        let mut copies = arguments.iter().map(copy).collect::<Result<Vec<_>, _>>()?;
        let addresses: Vec<u64> = copies.iter_mut().map(|bytes| bytes.as_mut_ptr() as u64).collect();
        let called = function.call(arguments, |position, _| addresses[position], CHECKER_LIMIT, || Ok(()));
        // A checker that hangs still reads them.
        let (verdict, _) = called.inspect_err(|_| std::mem::forget(std::mem::take(&mut copies)))?;
        Ok((verdict != 0.0).then(|| format!("the checker returned {verdict}")))
    }
}
