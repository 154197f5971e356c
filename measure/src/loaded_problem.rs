//! A problem whose data is on a device, ready for candidates.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rayon::prelude::*;
use tunefleet_shared::problem::{Buffer, Check, Contents, Method, Problem, Tolerance};
use tunefleet_shared::{Digest, Invalid};

use crate::device::{Comparison, Device, DeviceProblem, Expected};
use crate::{Bench, SetUpEnergy, Verifier};

/// Arrays are unpacked side by side, as many at a time as fit in this much memory.
const UNPACKING_BYTES: u64 = 1 << 30;

pub struct LoadedProblem {
    on_device: Box<dyn DeviceProblem>,
    verifier: Verifier,
    set_up_energy: SetUpEnergy,
}

impl LoadedProblem {
    /// Reads the problem's arrays and their references, and puts them on the device. `files` has the
    /// data files by their digests.
    pub fn load(
        device: &dyn Device,
        problem: &Problem,
        files: &BTreeMap<Digest, PathBuf>,
    ) -> anyhow::Result<Self> {
        let mut on_device = device.allocate(problem)?;
        let mut verifier = Verifier::default();
        let largest = problem.buffers.iter().map(|buffer| buffer.initial.bytes()).max().unwrap_or(0);
        let at_a_time = (UNPACKING_BYTES / largest.max(1)).max(1) as usize;
        let numbered: Vec<_> = problem.buffers.iter().enumerate().collect();
        for batch in numbered.chunks(at_a_time) {
            let unpacked: Vec<_> =
                batch.par_iter().map(|(_, buffer)| unpack(buffer, problem, files)).collect();
            for (&(position, buffer), contents) in batch.iter().zip(unpacked) {
                let (initial, expected) = contents.map_err(|error| error.within(&buffer.name))?;
                let comparison = on_device.fill(buffer, &initial, expected.as_ref())?;
                if buffer.lacks_reference || buffer.method == Method::Checker {
                    let contents = if problem.checker.is_some() { initial.clone() } else { Vec::new() };
                    verifier.leave_to_checker(position, buffer, contents);
                } else if let Some(Expected { bytes, tolerance }) =
                    expected.as_ref().filter(|_| !is_input(buffer))
                {
                    verifier.assess_reference(buffer, &initial, bytes, *tolerance);
                }
                if comparison == Comparison::OnHost && buffer.check != Check::Skip {
                    let tolerance = expected.as_ref().map(|expected| expected.tolerance);
                    let bytes = expected.map_or(initial, |expected| expected.bytes);
                    verifier.expect(position, buffer.clone(), bytes, tolerance);
                }
            }
        }
        Ok(Self { on_device, verifier, set_up_energy: SetUpEnergy::default() })
    }

    pub fn on_device(&self) -> &dyn DeviceProblem {
        &*self.on_device
    }

    pub fn bench(&self) -> Bench<'_> {
        Bench {
            buffers: &*self.on_device,
            verifier: &self.verifier,
            set_up_energy: &self.set_up_energy,
            witness: None,
        }
    }
}

/// Whether an array has a reference only to say that it must stay close to what it was.
fn is_input(buffer: &Buffer) -> bool {
    let is_own_reference = buffer.reference() == Some(&buffer.initial);
    is_own_reference && (buffer.read_only || matches!(buffer.initial, Contents::Stored(_)))
}

/// An array's initial contents, and what it must hold afterwards if it has a reference.
fn unpack(
    buffer: &Buffer,
    problem: &Problem,
    files: &BTreeMap<Digest, PathBuf>,
) -> Result<(Vec<u8>, Option<Expected>), Invalid> {
    let Check::Close { reference, atol, rtol } = &buffer.check else {
        return Ok((buffer.initial.read(problem, files)?, None));
    };
    let (initial, bytes) =
        rayon::join(|| buffer.initial.read(problem, files), || reference.read(problem, files));
    let initial = initial?;
    let bytes = bytes?;
    let tolerance = Tolerance::resolve(buffer.element, *atol, *rtol, &initial, &bytes);
    Ok((initial, Some(Expected { bytes, tolerance })))
}
