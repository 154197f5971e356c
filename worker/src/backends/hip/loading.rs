//! Loads a candidate's kernels with their arguments and variables, and launches them.

use std::ffi::CString;
use std::ptr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tunefleet_measure::device::Loaded;
use tunefleet_measure::guards::GUARD_BYTES;
use tunefleet_measure::{Candidate, Fault, Step};
use tunefleet_shared::invalid;
use tunefleet_shared::problem::{Geometry, Passed, Variable};
use tunefleet_shared::trial::{FailureKind, Millis};

use super::api::{Handle, HipError, OUT_OF_MEMORY};
use super::gpu::{DEFAULT_STREAM, Gpu, Memory};
use crate::backends::OrCrashed;
use crate::backends::guarded::{CopyingDevice, GuardedArrays};

/// The most that a kernel's parameters can take together. The runtime reads as many bytes of an argument as the kernel
/// takes, so each is padded to this.
const MAX_PARAMETER_BYTES: usize = 4 << 10;

/// A variable in one step's code.
struct LoadedVariable {
    symbol: String,
    address: Handle,
    bytes: usize,
    is_constant: bool,
    /// What it holds before each launch.
    initial: Memory,
}

struct Kernel {
    gpu: Gpu,
    module: Handle,
    function: Handle,
    geometry: Geometry,
    arguments: Vec<Vec<u8>>,
    variables: Vec<LoadedVariable>,
}

pub(super) struct Kernels {
    gpu: Gpu,
    kernels: Vec<Kernel>,
}

impl Kernels {
    pub(super) fn load(arrays: &GuardedArrays<Gpu>, candidate: &Candidate) -> Result<Self, Fault> {
        let blame = |error: anyhow::Error| match error.downcast_ref() {
            Some(HipError { status: OUT_OF_MEMORY, .. }) => Fault::from(error),
            _ => Fault::config(FailureKind::LaunchError, format!("{error:#}")),
        };
        let kernels = candidate.steps.iter().map(|step| Kernel::load(arrays, step).map_err(blame));
        Ok(Self { gpu: arrays.device, kernels: kernels.collect::<Result<_, _>>()? })
    }

    fn changing_variables(&self) -> impl Iterator<Item = &LoadedVariable> {
        self.kernels.iter().flat_map(|kernel| &kernel.variables).filter(|variable| !variable.is_constant)
    }

    /// Each step has its own copy of the code, so it takes over the variables from the last step that had them.
    fn queue_steps(&self) -> Result<(), Fault> {
        for (position, kernel) in self.kernels.iter().enumerate() {
            for variable in kernel.variables.iter().filter(|variable| !variable.is_constant) {
                let mut earlier = self.kernels[..position].iter().flat_map(|kernel| &kernel.variables);
                if let Some(last) = earlier.rfind(|other| other.symbol == variable.symbol) {
                    // SAFETY: both have at least this size, and live as long as these kernels.
                    unsafe {
                        self.gpu.queue_copy(variable.address, last.address, variable.bytes.min(last.bytes))
                    }
                    .or_crashed()?;
                }
            }
            kernel.launch()?;
        }
        Ok(())
    }
}

impl Loaded for Kernels {
    fn time(&self, limit: Duration) -> Result<Millis, Fault> {
        self.time_train(1, limit)
    }

    /// Resetting variables is not the kernel's work and must not be timed, so such a kernel gets no train.
    fn time_train(&self, length: u32, limit: Duration) -> Result<Millis, Fault> {
        let length = if self.changing_variables().next().is_some() { 1 } else { length };
        self.changing_variables().try_for_each(|variable| variable.reset(&self.gpu)).or_crashed()?;
        let total = self.gpu.time(limit, || (0..length).try_for_each(|_| self.queue_steps()))?;
        Ok(Millis(total.0 / f64::from(length)))
    }
}

impl Kernel {
    fn load(arrays: &GuardedArrays<Gpu>, step: &Step) -> anyhow::Result<Self> {
        let gpu = arrays.device;
        let runtime = gpu.runtime;
        let symbol = CString::new(step.binary.symbol.as_str())?;
        // SAFETY: the image is a whole code object, and the call writes its one result.
        let module = runtime.output(|module| unsafe {
            (runtime.hipModuleLoadData)(module, step.binary.image.as_ptr().cast())
        })?;
        let mut kernel = Self {
            gpu,
            module,
            function: ptr::null_mut(),
            geometry: step.geometry,
            arguments: Vec::new(),
            variables: Vec::new(),
        };
        // SAFETY: the module is loaded, and the call writes its one result.
        kernel.function = runtime.output(|function| unsafe {
            (runtime.hipModuleGetFunction)(function, module, symbol.as_ptr())
        })?;
        for (position, argument) in step.arguments.iter().enumerate() {
            let mut bytes = bytes_of(arrays, argument).with_context(|| format!("argument {position}"))?;
            bytes.resize(bytes.len().max(MAX_PARAMETER_BYTES), 0);
            kernel.arguments.push(bytes);
        }
        for variable in &step.binary.variables {
            let is_meant = |name: &str| step.binary.variables_called(name).contains(&variable);
            let given = step.symbols.iter().find(|(name, _)| is_meant(name)).map(|(_, value)| value);
            let loaded = kernel
                .load_variable(arrays, variable, given)
                .with_context(|| format!("the variable `{}`", variable.name))?;
            kernel.variables.push(loaded);
        }
        Ok(kernel)
    }

    /// Its initial contents are those of the source, with what the problem gives it over their start.
    fn load_variable(
        &self,
        arrays: &GuardedArrays<Gpu>,
        variable: &Variable,
        given: Option<&Passed>,
    ) -> anyhow::Result<LoadedVariable> {
        let gpu = &self.gpu;
        let symbol = CString::new(variable.symbol.as_str())?;
        let mut bytes = 0;
        // SAFETY: the module is loaded, and the call writes its two results.
        let address = gpu.runtime.output(|address| unsafe {
            (gpu.runtime.hipModuleGetGlobal)(address, &mut bytes, self.module, symbol.as_ptr())
        })?;
        let initial = gpu.allocate_memory(bytes, false)?;
        // SAFETY: both have this size, and live as long as this kernel.
        unsafe { gpu.queue_copy(initial.at(0), address, bytes) }?;
        let contents = match given {
            Some(Passed::Buffer(position)) => {
                let array = &arrays.arrays[*position];
                if array.buffer.is_written() {
                    bail!("HIP's variables are only inputs; pass an output as an argument");
                }
                let mut contents = vec![0; array.bytes];
                gpu.read(&array.initial, GUARD_BYTES, &mut contents)?;
                contents
            }
            Some(value) => bytes_of(arrays, value)?,
            None => Vec::new(),
        };
        ensure!(contents.len() <= bytes, "it has {bytes} bytes, and gets {}", contents.len());
        gpu.write(&initial, 0, &contents)?;
        let loaded = LoadedVariable {
            symbol: variable.symbol.clone(),
            address,
            bytes,
            is_constant: variable.is_constant,
            initial,
        };
        loaded.reset(gpu)?;
        Ok(loaded)
    }

    fn launch(&self) -> Result<(), Fault> {
        let Geometry {
            grid: [grid_x, grid_y, grid_z],
            block: [block_x, block_y, block_z],
            shared_memory,
            ..
        } = self.geometry;
        let mut arguments: Vec<Handle> =
            self.arguments.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).collect();
        let runtime = self.gpu.runtime;
        // SAFETY: the number of arguments has been compared with the compiled signature, and each is padded. The
        // runtime only reads them.
        let status = unsafe {
            (runtime.hipModuleLaunchKernel)(
                self.function,
                grid_x,
                grid_y,
                grid_z,
                block_x,
                block_y,
                block_z,
                shared_memory,
                DEFAULT_STREAM,
                arguments.as_mut_ptr(),
                ptr::null_mut(),
            )
        };
        runtime.check(status).map_err(|error| {
            Fault::config(FailureKind::LaunchError, format!("{error} for {}", self.geometry))
        })
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        if self.gpu.is_idle() {
            // SAFETY: none of the module's code is running.
            unsafe { (self.gpu.runtime.hipModuleUnload)(self.module) };
        }
    }
}

impl LoadedVariable {
    fn reset(&self, gpu: &Gpu) -> Result<(), HipError> {
        // SAFETY: both have this size, and live as long as their kernel.
        unsafe { gpu.queue_copy(self.address, self.initial.at(0), self.bytes) }
    }
}

fn bytes_of(arrays: &GuardedArrays<Gpu>, argument: &Passed) -> anyhow::Result<Vec<u8>> {
    Ok(argument.to_bytes(&mut |part| match part {
        Passed::Buffer(position) => {
            Ok(arrays.arrays[*position].live.at(GUARD_BYTES).addr().to_le_bytes().into())
        }
        _ => invalid!("it cannot be passed in HIP"),
    })?)
}
