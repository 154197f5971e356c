//! A problem whose data is on a device, ready for candidates.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rayon::prelude::*;
use tunefleet_shared::problem::{
    Buffer, Check, Contents, Element, ExactReference, Method, Precision, Problem,
};
use tunefleet_shared::{Digest, Invalid};

use crate::device::{Checker, Comparison, Device, DeviceProblem, Expected};
use crate::socket_checker::SocketChecker;
use crate::{Bench, Experience, Fault, Verifier};

/// Arrays are unpacked side by side, as many at a time as fit in this much memory.
const UNPACKING_BYTES: u64 = 1 << 30;

pub struct LoadedProblem {
    on_device: Box<dyn DeviceProblem>,
    verifier: Verifier,
    experience: Experience,
    /// For each array, its element type on the device and the one that it is declared with.
    elements: Vec<(Element, Element)>,
    socket_checker: Option<SocketChecker>,
}

/// An array's contents, in the type that the kernel gets.
struct Unpacked {
    initial: Vec<u8>,
    expected: Option<Expected>,
    /// Present if its error is measured.
    exact: Option<ExactReference>,
}

impl LoadedProblem {
    /// Reads the problem's arrays and their references, and puts them on the device in one precision. `files` has
    /// the data files by their digests.
    pub fn load(
        device: &dyn Device,
        problem: &Problem,
        precision: &Precision,
        files: &BTreeMap<Digest, PathBuf>,
    ) -> anyhow::Result<Self> {
        let buffers = problem.buffers_in(precision);
        let mut loaded = Self {
            on_device: device.allocate(&buffers)?,
            verifier: Verifier::default(),
            socket_checker: SocketChecker::of(problem),
            experience: Experience::default(),
            elements: buffers
                .iter()
                .zip(&problem.buffers)
                .map(|(own, declared)| (own.element, declared.element))
                .collect(),
        };
        let largest = problem.buffers.iter().map(|buffer| buffer.initial.bytes()).max().unwrap_or(0);
        let at_a_time = (UNPACKING_BYTES / largest.max(1)).max(1) as usize;
        let positions: Vec<_> = (0..buffers.len()).collect();
        for batch in positions.chunks(at_a_time) {
            let unpack = |&at: &usize| unpack(&problem.buffers[at], &buffers[at], problem, precision, files);
            let unpacked: Vec<_> = batch.par_iter().map(unpack).collect();
            for (&position, contents) in batch.iter().zip(unpacked) {
                let buffer = &buffers[position];
                loaded.fill(
                    problem,
                    position,
                    buffer,
                    contents.map_err(|error| error.within(&buffer.name))?,
                )?;
            }
        }
        Ok(loaded)
    }

    fn fill(
        &mut self,
        problem: &Problem,
        position: usize,
        buffer: &Buffer,
        contents: Unpacked,
    ) -> anyhow::Result<()> {
        let Unpacked { initial, expected, exact } = contents;
        let comparison = self.on_device.fill(buffer, &initial, expected.as_ref())?;
        let is_output = |expected: &&Expected| {
            let is_left_alone = buffer.may_be_input && expected.bytes == initial;
            !is_left_alone && !is_input(&problem.buffers[position])
        };
        let of_output = expected.as_ref().filter(is_output);
        if let Some((accuracy, exact)) = problem.accuracy.zip(exact).filter(|_| of_output.is_some()) {
            self.verifier.track_error(accuracy, position, buffer, exact);
        }
        if buffer.lacks_reference || buffer.method == Method::Checker {
            let contents = if problem.has_checker() { initial.clone() } else { Vec::new() };
            self.verifier.leave_to_checker(position, buffer, contents);
        } else if let Some(Expected { bytes, tolerance }) = of_output {
            self.verifier.assess_reference(buffer, &initial, bytes, *tolerance);
        }
        if comparison == Comparison::OnHost && buffer.check != Check::Skip {
            let tolerance = expected.as_ref().map(|expected| expected.tolerance);
            let bytes = expected.map_or(initial, |expected| expected.bytes);
            self.verifier.expect(position, buffer.clone(), bytes, tolerance);
        }
        Ok(())
    }

    /// The present contents of an array, in the type that it is declared with.
    pub fn read_as_declared(&self, buffer: usize) -> Result<Vec<u8>, Fault> {
        let (on_device, declared) = self.elements[buffer];
        on_device.convert(self.on_device.read(buffer)?.into(), declared).map_err(Fault::machine)
    }

    /// The checker that runs in the user's own program, if the problem has one.
    pub fn socket_checker(&self) -> Option<Box<dyn Checker>> {
        self.socket_checker.clone().map(|checker| Box::new(checker) as _)
    }

    pub fn on_device(&self) -> &dyn DeviceProblem {
        &*self.on_device
    }

    pub fn bench(&self) -> Bench<'_> {
        Bench {
            buffers: &*self.on_device,
            verifier: &self.verifier,
            experience: &self.experience,
            witness: None,
        }
    }
}

/// Whether an array has a reference only to say that it must stay close to what it was.
fn is_input(buffer: &Buffer) -> bool {
    let is_own_reference = buffer.reference() == Some(&buffer.initial);
    is_own_reference && (buffer.read_only || matches!(buffer.initial, Contents::Stored(_)))
}

/// `declared` is the problem's buffer, and `buffer` the same in this precision.
fn unpack(
    declared: &Buffer,
    buffer: &Buffer,
    problem: &Problem,
    precision: &Precision,
    files: &BTreeMap<Digest, PathBuf>,
) -> Result<Unpacked, Invalid> {
    let rounded = |contents| declared.element.convert(contents, buffer.element);
    let read_initial = || rounded(declared.initial.read(problem, files)?);
    let Some(reference) = declared.reference() else {
        return Ok(Unpacked { initial: read_initial()?, expected: None, exact: None });
    };
    let (initial, reference) = rayon::join(read_initial, || reference.read(problem, files));
    let initial = initial?;
    let reference = reference?;
    let exact =
        problem.accuracy.map(|_| ExactReference { element: declared.element, bytes: reference.clone() });
    let bytes = rounded(reference)?;
    let tolerance = problem.tolerance(buffer, precision, &initial, &bytes);
    Ok(Unpacked { initial, expected: Some(Expected { bytes, tolerance }), exact })
}
