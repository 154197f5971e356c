//! A copy of one launch's arguments, on which configurations are checked and timed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use cudarc::driver::sys::CUevent_flags;
use cudarc::driver::{CudaEvent, CudaFunction, CudaStream};
use tunefleet_measure::device::{DeviceBuffers, Loaded, Restore};
use tunefleet_measure::{Abort, Bench, Entrant, Experience, Fault, Rounds, Verifier};
use tunefleet_shared::problem::{Buffer, Build, Contents, Element, Fill, Geometry, ProblemSize, Tolerance};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{Failure, FailureKind, Millis};

use super::session::Runner;
use crate::args::Passing;
use crate::blueprint::{Blueprint, Recording};
use crate::device::{self, Device, Memory, Program};
use crate::signature::Signature;
use crate::{Arg, Error, Result};

/// Keeps the device busy for about 0.1 ms while the timed launch is queued, so that the host's time is left out.
const SPIN: &str =
    "__global__ void spin() { for (long long start = clock64(); clock64() - start < 200000;) {} }";

/// An array that the kernel may write.
struct Output {
    memory: Memory,
    initial: Memory,
}

pub(super) struct LaunchCopy {
    pub size: ProblemSize,
    signature: Signature,
    /// The launch's arguments, with their arrays moved to the copies.
    args: Vec<Arg>,
    _inputs: Vec<Memory>,
    outputs: Vec<Output>,
    /// Expects of each output what the application's own launch left in it.
    verifier: Verifier,
    spin: CudaFunction,
    start: CudaEvent,
    end: CudaEvent,
}

impl LaunchCopy {
    pub(super) fn new(
        stream: &CudaStream,
        device: &Device,
        signature: &Signature,
        recording: &Recording,
    ) -> Result<Self> {
        let mut args = recording.args.clone();
        let mut inputs = Vec::new();
        let mut outputs = Vec::new();
        let mut verifier = Verifier::default();
        for (position, (arg, recorded)) in args.iter_mut().zip(&recording.contents).enumerate() {
            if !recorded.is_array {
                continue;
            }
            let memory = Memory::holding(stream, &recorded.bytes)?;
            *arg = arg.moved_to(memory.address);
            if arg.kind.passing != Passing::Pointer {
                inputs.push(memory);
                continue;
            }
            let element = Element::of_type(&recorded.type_name);
            let initial =
                Contents::Made { bytes: recorded.bytes.len() as u64, element, fill: Fill::Reference };
            let buffer =
                Buffer { name: format!("argument {position}"), element, initial, ..Buffer::default() };
            let changed = recorded.changed.as_ref();
            let tolerance =
                changed.map(|after| Tolerance::resolve(element, None, None, &recorded.bytes, after));
            if let Some((after, tolerance)) = changed.zip(tolerance) {
                verifier.assess_reference(&buffer, &recorded.bytes, after, tolerance);
            }
            verifier.expect(outputs.len(), buffer, changed.unwrap_or(&recorded.bytes).clone(), tolerance);
            outputs.push(Output { memory, initial: Memory::holding(stream, &recorded.bytes)? });
        }
        let build = Build { source: "spin.cu".into(), name_expression: "spin".into(), ..Build::default() };
        let event = || device.context.new_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
        Ok(Self {
            size: recording.size,
            signature: signature.clone(),
            args,
            _inputs: inputs,
            outputs,
            verifier,
            spin: device
                .function(&BTreeMap::from([(build.source.clone(), SPIN.into())]), &build, None)?
                .handle,
            start: event()?,
            end: event()?,
        })
    }

    /// Lends it to the measuring loop, on the stream of the application's present launch.
    ///
    /// # Safety
    /// Every configuration must be safe to launch.
    pub(super) unsafe fn on<'a>(
        &'a self,
        stream: &'a CudaStream,
        device: &'a Device,
        blueprint: &'a Blueprint,
    ) -> OnStream<'a> {
        OnStream { copy: self, stream, device, blueprint }
    }
}

pub(super) struct OnStream<'a> {
    copy: &'a LaunchCopy,
    stream: &'a CudaStream,
    device: &'a Device,
    blueprint: &'a Blueprint,
}

impl OnStream<'_> {
    fn load(&self, config: &Config) -> Result<Entrant<'_>> {
        let LaunchCopy { size, signature, args, .. } = self.copy;
        let program = self.device.program(self.blueprint, config, *size, signature, args)?;
        let kernel = Kernel { on: self, program };
        Ok(Entrant { kernels: Box::new(kernel), checker: None, bench: None })
    }
}

impl Runner for OnStream<'_> {
    fn step(&self, rounds: &mut Rounds, configs: &[Config]) -> std::result::Result<(), Abort> {
        let failure = |error| match error {
            Error::Compile(log) => Failure::new(FailureKind::CompileError, log),
            other => Failure::new(FailureKind::LaunchError, other),
        };
        let entrants: Vec<_> = configs.iter().map(|config| self.load(config).map_err(failure)).collect();
        let bench = Bench {
            buffers: self,
            verifier: &self.copy.verifier,
            experience: &Experience::default(),
            witness: None,
        };
        rounds.step(bench, &entrants)
    }
}

impl DeviceBuffers for OnStream<'_> {
    fn restore(&self, _: Restore) -> std::result::Result<(), Fault> {
        self.device.context.bind_to_thread().map_err(Fault::machine)?;
        let restore = |output: &Output| output.memory.copy_from(&output.initial, self.stream);
        self.copy.outputs.iter().try_for_each(restore).map_err(Fault::machine)
    }

    /// The copies have no guards, and all are compared on the host.
    fn check(&self) -> std::result::Result<Option<String>, Fault> {
        Ok(None)
    }

    fn read(&self, buffer: usize) -> std::result::Result<Cow<'_, [u8]>, Fault> {
        self.copy.outputs[buffer].memory.read(self.stream).map(Cow::from).map_err(Fault::machine)
    }
}

struct Kernel<'a> {
    on: &'a OnStream<'a>,
    program: Program,
}

impl Kernel<'_> {
    fn queue_between_events(&self) -> Result<()> {
        let OnStream { copy, stream, .. } = self.on;
        // SAFETY: the spin touches no memory, and the rest is the promise made to `LaunchCopy::on`.
        unsafe {
            device::launch(stream, &copy.spin, Geometry::plain([1; 3], [1; 3]), &[], &[])?;
            copy.start.record(stream)?;
            self.program.launch(stream, &copy.args)?;
        }
        Ok(copy.end.record(stream)?)
    }
}

impl Loaded for Kernel<'_> {
    /// It cannot enforce the limit: only the end of the application's process would stop a kernel.
    fn time(&self, _: Duration) -> std::result::Result<Millis, Fault> {
        self.queue_between_events().map_err(|error| Fault::config(FailureKind::LaunchError, error))?;
        let elapsed = self.on.copy.start.elapsed_ms(&self.on.copy.end).map_err(Fault::crashed)?;
        Ok(Millis(elapsed.into()))
    }
}
