//! The calls to the driver.

use std::collections::{BTreeMap, HashMap};
use std::ffi::c_void;
use std::sync::{Arc, LazyLock, Mutex};

use cudarc::driver::{CudaContext, CudaFunction, CudaStream, DriverError, result, sys};
use cudarc::nvrtc::Ptx;
use tunefleet_cuda::Toolkit;
use tunefleet_cuda::driver::{Gpu, encode_tensor_map, gpus, launch, link_device_runtime};
use tunefleet_shared::Digest;
use tunefleet_shared::capture::Recorded;
use tunefleet_shared::device::{BackendKind, DeviceClass};
use tunefleet_shared::problem::{Build, Geometry, PLAIN_SHARED_BYTES, ProblemSize, TensorMap, Tiling};
use tunefleet_shared::space::Config;

use crate::args::Passing;
use crate::blueprint::{Blueprint, Recording};
use crate::formula::Shape;
use crate::signature::{self, Signature};
use crate::{Arg, Error, Result, unpoisoned};

static GPUS: LazyLock<Result<Vec<Gpu>>> =
    LazyLock::new(|| gpus().map_err(|error| Error::Unavailable(error.to_string())));

/// One context, and a kernel's code in it.
pub(crate) struct Device {
    pub context: Arc<CudaContext>,
    pub class: DeviceClass,
    /// The loaded kernels, by the digest of their build. None is unloaded, since a stream or a graph may still use
    /// it.
    functions: Mutex<HashMap<Digest, Function>>,
}

#[derive(Clone)]
pub(crate) struct Function {
    pub handle: CudaFunction,
    synchronizes_grid: bool,
}

/// A configuration that is ready to launch at one size.
pub(crate) struct Program {
    function: CudaFunction,
    pub shape: Shape,
    /// Whether Kernel Launcher's limits hold for it.
    has_limits: bool,
}

impl Device {
    pub(crate) fn new(context: &Arc<CudaContext>) -> Result<Self> {
        let gpu = GPUS.as_ref().map_err(Clone::clone)?.get(context.ordinal());
        let Gpu { name, attributes, .. } =
            gpu.ok_or_else(|| Error::Unavailable("the context's GPU is not listed".into()))?;
        let class = DeviceClass::new(name.clone(), BackendKind::Cuda, attributes.clone());
        Ok(Self { context: context.clone(), class, functions: Mutex::default() })
    }

    /// The lock is held meanwhile, so that two threads never compile the same. A carve-out belongs to the loaded code,
    /// so each has its own.
    pub(crate) fn function(
        &self,
        sources: &BTreeMap<String, String>,
        build: &Build,
        carveout: Option<u32>,
    ) -> Result<Function> {
        let mut functions = unpoisoned(self.functions.lock());
        let digest = Digest::of(&(build, carveout));
        if let Some(function) = functions.get(&digest) {
            return Ok(function.clone());
        }
        let binary = signature::compile(
            sources,
            build,
            self.class.attributes.architecture().map_err(Error::invalid)?,
        )?;
        let mut image = binary.image;
        if binary.is_relocatable {
            let runtime = Toolkit::find().and_then(|toolkit| toolkit.device_runtime());
            self.context.bind_to_thread()?;
            image =
                link_device_runtime(&image, &runtime.map_err(|error| Error::Unavailable(error.to_string()))?)
                    .map_err(Error::Compile)?;
        }
        image.push(0);
        let module = self.context.load_module(Ptx::from_binary(image));
        let module =
            module.map_err(|error| Error::Compile(format!("the driver cannot load the kernel: {error}")))?;
        let function = Function {
            handle: module.load_function(&binary.symbol)?,
            synchronizes_grid: binary.synchronizes_grid,
        };
        Ok(functions.entry(digest).or_insert(function).clone())
    }

    /// Fails now for what the driver would refuse at the launch.
    pub(crate) fn program(
        &self,
        blueprint: &Blueprint,
        config: &Config,
        size: ProblemSize,
        signature: &Signature,
        args: &[Arg],
    ) -> Result<Program> {
        let (build, mut shape) = blueprint.plan(config, &self.class, size)?;
        let loaded =
            self.function(&blueprint.problem.sources, &signature.cast(&build), shape.extended.carveout)?;
        if loaded.synchronizes_grid && shape.extended.cooperative.is_none() {
            shape.make_cooperative();
        }
        let function = loaded.handle;
        let geometry = shape.geometry(args)?;
        let threads = geometry.block.iter().fold(1, |all: u32, &side| all.saturating_mul(side));
        let has_limits = blueprint.problem.launches[0].is_plain_capture();
        let has_room = if has_limits {
            geometry.shared_memory.saturating_add(function.shared_size_bytes()? as u32) <= PLAIN_SHARED_BYTES
        } else {
            self.context.bind_to_thread()?;
            // SAFETY: the function is alive.
            unsafe { launch::configure(function.cu_function(), geometry) }.is_ok()
        };
        if threads > function.max_threads_per_block()? as u32 || !has_room {
            return Err(Error::Invalid(format!(
                "{} is too much for the {}: {geometry}",
                blueprint.describe(config),
                self.class
            )));
        }
        Ok(Program { function, shape, has_limits })
    }
}

impl Program {
    /// # Safety
    /// As for [`launch`].
    pub(crate) unsafe fn launch(&self, stream: &CudaStream, args: &[Arg]) -> Result<()> {
        let geometry = self.shape.geometry(args)?;
        if self.shape.shared_memory_varies() && geometry.shared_memory > 0 && !self.has_limits {
            stream.context().bind_to_thread()?;
            // SAFETY: the function is alive.
            unsafe { launch::configure(self.function.cu_function(), geometry) }.map_err(DriverError::from)?;
        }
        // SAFETY: the caller's promise.
        unsafe { launch(stream, &self.function, geometry, args, &self.shape.tensor_maps) }
    }
}

/// An empty grid is no launch. Each tensor map takes the place of the array at its position.
///
/// # Safety
/// The arguments must fit the function, and it must do nothing with them that is undefined.
pub(crate) unsafe fn launch(
    stream: &CudaStream,
    function: &CudaFunction,
    geometry: Geometry,
    args: &[Arg],
    tensor_maps: &[(usize, Tiling)],
) -> Result<()> {
    if geometry.grid.contains(&0) {
        return Ok(());
    }
    stream.context().bind_to_thread()?;
    let mut pointers: Vec<*mut c_void> =
        args.iter().map(|arg| arg.bytes().as_ptr().cast_mut().cast()).collect();
    let mut encoded = tensor_maps
        .iter()
        .map(|(position, tiling)| encode(tiling, args.get(*position)))
        .collect::<Result<Vec<_>>>()?;
    for ((position, _), map) in tensor_maps.iter().zip(&mut encoded) {
        pointers[*position] = map.as_mut_ptr().cast();
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { launch::launch(function.cu_function(), geometry, stream.cu_stream(), &mut pointers) }
        .map_err(DriverError::from)?)
}

fn encode(tiling: &Tiling, array: Option<&Arg>) -> Result<[u8; TensorMap::BYTES]> {
    let fitting = array.filter(|array| array.kind.bytes.is_multiple_of(tiling.element.bytes()));
    let Some((address, bytes)) = fitting.and_then(Arg::memory) else {
        return Err(Error::Arguments(format!("a tensor map needs an array of {}", tiling.element)));
    };
    tiling.check_within(bytes as u64).map_err(|error| Error::Arguments(format!("a tensor map: {error}")))?;
    Ok(encode_tensor_map(tiling, address).map_err(DriverError::from)?)
}

/// Whether the stream is recording a CUDA graph. It then runs nothing, and must not be waited for.
pub(crate) fn is_building_graph(stream: &CudaStream) -> bool {
    stream.capture_status() != Ok(sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
}

/// Waits for the stream, and copies from the device. The driver checks the address.
pub(crate) fn read(stream: &CudaStream, (address, bytes): (u64, usize)) -> Result<Vec<u8>> {
    let mut contents = Vec::new();
    contents.try_reserve_exact(bytes).map_err(Error::invalid)?;
    contents.resize(bytes, 0);
    stream.synchronize()?;
    if bytes > 0 {
        // SAFETY: the copy fills `contents` and no more, and has ended on return.
        unsafe { result::memcpy_dtoh_sync(&mut contents, address) }?;
    }
    Ok(contents)
}

impl Recording {
    pub(crate) fn before(
        stream: &CudaStream,
        size: ProblemSize,
        signature: &Signature,
        args: &[Arg],
    ) -> Result<Self> {
        let record = |(own, type_name): (&Arg, &String)| {
            let bytes = own.memory().map_or_else(|| Ok(own.bytes().into()), |memory| read(stream, memory))?;
            Ok(Recorded {
                type_name: type_name.clone(),
                is_array: own.memory().is_some(),
                bytes,
                changed: None,
            })
        };
        Ok(Self {
            size,
            args: args.into(),
            contents: args.iter().zip(&signature.types).map(record).collect::<Result<_>>()?,
        })
    }

    pub(crate) fn after(mut self, stream: &CudaStream) -> Result<Self> {
        for (own, recorded) in
            self.args.iter().zip(&mut self.contents).filter(|(own, _)| own.kind.passing == Passing::Pointer)
        {
            recorded.changed = own
                .memory()
                .map(|memory| read(stream, memory))
                .transpose()?
                .filter(|after| *after != recorded.bytes);
        }
        Ok(self)
    }
}

/// Device memory that belongs to no stream.
pub(crate) struct Memory {
    context: Arc<CudaContext>,
    pub address: u64,
    bytes: usize,
}

impl Memory {
    pub(crate) fn holding(stream: &CudaStream, contents: &[u8]) -> Result<Self> {
        stream.context().bind_to_thread()?;
        // SAFETY: the memory is as large as the contents, which outlive the copy.
        unsafe {
            let address = result::malloc_sync(contents.len().max(1))?;
            let memory = Self { context: stream.context().clone(), address, bytes: contents.len() };
            result::memcpy_htod_async(address, contents, stream.cu_stream())?;
            Ok(stream.synchronize().map(|()| memory)?)
        }
    }

    pub(crate) fn copy_from(&self, other: &Self, stream: &CudaStream) -> Result<()> {
        // SAFETY: both have this many bytes, and freeing either waits for the device.
        Ok(unsafe {
            result::memcpy_dtod_async(
                self.address,
                other.address,
                self.bytes.min(other.bytes),
                stream.cu_stream(),
            )
        }?)
    }

    pub(crate) fn read(&self, stream: &CudaStream) -> Result<Vec<u8>> {
        read(stream, (self.address, self.bytes))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it was allocated in this context, and nothing else frees it.
        let _ = self.context.bind_to_thread().and_then(|()| unsafe { result::free_sync(self.address) });
    }
}
