//! An open OpenCL device, with a problem's arrays and its loaded kernels.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::ptr;
use std::rc::Rc;
use std::time::Duration;

use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::Device as Handle;
use opencl3::error_codes::ClError;
use opencl3::event::{CL_COMPLETE, Event, create_user_event, set_user_event_status};
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::{Buffer as Memory, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, cl_mem_flags};
use tunefleet_measure::device::{
    Comparison, Device, DeviceBuffers, DeviceProblem, Expected, Loaded, Restore, wait_until,
};
use tunefleet_measure::guards::{GUARD_BYTES, describe_overrun, first_change, pattern};
use tunefleet_measure::{Candidate, Fault, Step};
use tunefleet_shared::Invalid;
use tunefleet_shared::problem::{Buffer, Geometry, Passed};
use tunefleet_shared::trial::{FailureKind, Millis};

use super::image::Image;
use crate::backends::OrCrashed;

/// Some drivers finish compiling a kernel at its first launch.
const FIRST_LAUNCH_GRACE: Duration = Duration::from_secs(5);

/// Other problems stay loaded only beside one that takes less than this part of the device's memory.
/// OpenCL does not tell how much of it is free.
const SMALL_PROBLEM_SHARE: u64 = 8;

#[derive(Clone)]
pub(super) struct Queue {
    commands: Rc<CommandQueue>,
    context: Rc<Context>,
}

impl Queue {
    pub(super) fn new(context: Context) -> anyhow::Result<Self> {
        #[allow(deprecated, reason = "its successor needs OpenCL 2.0")]
        let commands = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE)?;
        Ok(Self { commands: commands.into(), context: context.into() })
    }

    fn memory(&self, flags: cl_mem_flags, bytes: usize) -> Result<Memory<u8>, ClError> {
        // SAFETY: no host pointer is given.
        unsafe { Memory::create(&self.context, CL_MEM_READ_WRITE | flags, bytes, ptr::null_mut()) }
    }
}

impl Device for Queue {
    fn has_room_to_spare(&self, bytes: u64) -> bool {
        Handle::new(self.context.default_device())
            .global_mem_size()
            .is_ok_and(|total| bytes < total / SMALL_PROBLEM_SHARE)
    }

    fn allocate(&self, _: &[Buffer]) -> anyhow::Result<Box<dyn DeviceProblem>> {
        Ok(Box::new(Arrays { queue: self.clone(), arrays: Vec::new() }))
    }
}

struct Arrays {
    queue: Queue,
    arrays: Vec<Array>,
}

struct Array {
    buffer: Buffer,
    bytes: usize,
    /// What kernels get: a part of `live`.
    inner: Memory<u8>,
    /// Both with their guards.
    live: RefCell<Memory<u8>>,
    initial: Memory<u8>,
}

impl Arrays {
    fn fetch(&self, array: &Array, offset: usize, bytes: usize) -> Result<Vec<u8>, ClError> {
        let mut contents = vec![0; bytes];
        if bytes > 0 {
            // SAFETY: the read is done on return.
            unsafe {
                self.queue.commands.enqueue_read_buffer(
                    &array.live.borrow(),
                    CL_BLOCKING,
                    offset,
                    &mut contents,
                    &[],
                )
            }?;
        }
        Ok(contents)
    }

    fn set_argument(&self, bound: &mut Bound, position: u32, argument: &Passed) -> anyhow::Result<()> {
        let memory = match argument {
            Passed::Buffer(at) | Passed::Expected(at) => self.arrays[*at].inner.get(),
            Passed::View { buffer, offset } => {
                let array = &self.arrays[*buffer];
                // SAFETY: the part lies inside its buffer, since a guard follows the array.
                let part = unsafe {
                    array.live.borrow().create_sub_buffer(
                        CL_MEM_READ_WRITE,
                        GUARD_BYTES + offset,
                        (array.bytes - offset).max(1),
                    )
                };
                let part = part.map_err(|error| {
                    anyhow::anyhow!("no view can start at byte {offset} on this device: {error}")
                })?;
                let memory = part.get();
                bound.views.push(part);
                memory
            }
            Passed::Texture(texture) => {
                let array = &self.arrays[texture.buffer];
                let image =
                    Image::new(&self.queue.context, texture, &array.buffer, array.live.borrow().get())?;
                let memory = image.memory();
                bound.images.push(image);
                memory
            }
            Passed::Local(bytes) => {
                // SAFETY: the driver checks the size against the device's.
                return Ok(unsafe { bound.kernel.set_arg_local_buffer(position, *bytes) }?);
            }
            value => {
                let bytes = value.to_bytes(&mut |_| Err(Invalid("it cannot be passed in OpenCL".into())))?;
                // SAFETY: the value has the stated size, and the driver checks it against the kernel's.
                return Ok(unsafe {
                    set_kernel_arg(bound.kernel.get(), position, bytes.len(), bytes.as_ptr().cast())
                }
                .map_err(ClError)?);
            }
        };
        // SAFETY: the memory lives as long as the bound kernel.
        Ok(unsafe { bound.kernel.set_arg(position, &memory) }?)
    }

    fn bind(&self, step: &Step) -> Result<Bound, String> {
        let context = &self.queue.context;
        // SAFETY: this device's compiler made the binary.
        let mut program =
            unsafe { Program::create_from_binary(context, context.devices(), &[&step.binary.image]) }?;
        // With other options than the binary's own, what a driver does is left to the driver.
        program.build(context.devices(), &step.binary.options.join(" "))?;
        let kernel = Kernel::create(&program, &step.binary.symbol)?;
        if kernel.num_args()? as usize != step.arguments.len() {
            return Err(format!(
                "the kernel takes {} arguments, and gets {}",
                kernel.num_args()?,
                step.arguments.len()
            ));
        }
        let mut bound = Bound { kernel, geometry: step.geometry, views: Vec::new(), images: Vec::new() };
        for (position, argument) in (0..).zip(&step.arguments) {
            self.set_argument(&mut bound, position, argument)
                .map_err(|error| format!("argument {position}: {error}"))?;
        }
        // Not every driver refuses this in time.
        let available = Handle::new(context.default_device()).local_mem_size()?;
        match bound.kernel.get_local_mem_size(context.default_device())? {
            needed if needed > available => {
                Err(format!("it needs {needed} bytes of local memory, of {available}"))
            }
            _ => Ok(bound),
        }
    }
}

impl DeviceProblem for Arrays {
    fn fill(&mut self, buffer: &Buffer, contents: &[u8], _: Option<&Expected>) -> anyhow::Result<Comparison> {
        let guard = vec![pattern(self.arrays.len()); GUARD_BYTES];
        let (whole, flags) =
            ([&guard, contents, &guard].concat(), if buffer.on_host { CL_MEM_ALLOC_HOST_PTR } else { 0 });
        let (live, mut initial) =
            (self.queue.memory(flags, whole.len())?, self.queue.memory(0, whole.len())?);
        // SAFETY: the write is done on return, and the part lies inside its buffer.
        let inner = unsafe {
            self.queue.commands.enqueue_write_buffer(&mut initial, CL_BLOCKING, 0, &whole, &[])?;
            live.create_sub_buffer(CL_MEM_READ_WRITE, GUARD_BYTES, contents.len().max(1))?
        };
        self.arrays.push(Array {
            buffer: buffer.clone(),
            bytes: contents.len(),
            inner,
            live: live.into(),
            initial,
        });
        Ok(Comparison::OnHost)
    }

    fn load(&self, candidates: &[Candidate]) -> Vec<Result<Box<dyn Loaded + '_>, Fault>> {
        let load = |candidate: &Candidate| {
            let kernels = candidate.steps.iter().map(|step| self.bind(step)).collect::<Result<_, _>>();
            let kernels = kernels.map_err(|reason| Fault::config(FailureKind::LaunchError, reason))?;
            Ok(Box::new(Kernels { queue: &self.queue, kernels, grace: FIRST_LAUNCH_GRACE.into() }) as _)
        };
        candidates.iter().map(load).collect()
    }
}

impl DeviceBuffers for Arrays {
    fn restore(&self, how: Restore) -> Result<(), Fault> {
        for array in self.arrays.iter().filter(|array| how == Restore::All || array.buffer.is_written()) {
            let (live, bytes) = (&mut array.live.borrow_mut(), array.bytes + 2 * GUARD_BYTES);
            // SAFETY: both buffers have that size.
            unsafe { self.queue.commands.enqueue_copy_buffer(&array.initial, live, 0, 0, bytes, &[]) }
                .or_crashed()?;
        }
        self.queue.commands.finish().or_crashed()
    }

    fn check(&self) -> Result<Option<String>, Fault> {
        for (position, array) in self.arrays.iter().enumerate() {
            let changed = |offset| {
                self.fetch(array, offset, GUARD_BYTES)
                    .map(|guard| first_change(position, &guard))
                    .or_crashed()
            };
            if let Some(reason) =
                describe_overrun(&array.buffer.name, changed(0)?, changed(GUARD_BYTES + array.bytes)?)
            {
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    fn read(&self, buffer: usize) -> Result<Cow<'_, [u8]>, Fault> {
        Ok(self.fetch(&self.arrays[buffer], GUARD_BYTES, self.arrays[buffer].bytes).or_crashed()?.into())
    }
}

/// A kernel whose arguments are set, with the memory objects that were made for them.
struct Bound {
    kernel: Kernel,
    geometry: Geometry,
    views: Vec<Memory<u8>>,
    images: Vec<Image>,
}

struct Kernels<'a> {
    queue: &'a Queue,
    kernels: Vec<Bound>,
    grace: Cell<Duration>,
}

impl Loaded for Kernels<'_> {
    fn time(&self, limit: Duration) -> Result<Millis, Fault> {
        let Queue { commands: queue, context } = self.queue;
        // A pipeline is held until all of it is queued, so that the host's pace is not in its time.
        let gate = (self.kernels.len() > 1).then(|| create_user_event(context.get()).map(Event::new));
        let gate = gate.transpose().map_err(ClError).or_crashed()?;
        let after = Vec::from_iter(gate.iter().map(Event::get));
        let launch = |Bound { kernel, geometry, images, .. }: &Bound| {
            images.iter().try_for_each(|image| image.load(queue)).or_crashed()?;
            let local = geometry.block.map(|size| size as usize);
            let global = [0, 1, 2].map(|axis| local[axis] * geometry.grid[axis] as usize);
            let axes = global.iter().rposition(|&size| size != 1).map_or(1, |last| last as u32 + 1);
            // SAFETY: every argument is set, and both lists have three entries.
            let queued = unsafe {
                queue.enqueue_nd_range_kernel(
                    kernel.get(),
                    axes,
                    ptr::null(),
                    global.as_ptr(),
                    local.as_ptr(),
                    &after,
                )
            };
            let event = queued.map_err(|error| {
                Fault::config(FailureKind::LaunchError, format!("{error} for {geometry}"))
            })?;
            images.iter().try_for_each(|image| image.store(queue)).or_crashed()?;
            Ok(event)
        };
        let events: Result<Vec<Event>, Fault> = self.kernels.iter().map(launch).collect();
        gate.iter()
            .try_for_each(|gate| set_user_event_status(gate.get(), CL_COMPLETE))
            .map_err(ClError)
            .or_crashed()?;
        queue.flush().or_crashed()?;
        let events = events?;
        let Some((first, last)) = events.first().zip(events.last()) else { return Ok(Millis(0.0)) };
        // Spinning would take a core from a kernel that runs on the processor.
        wait_until(limit + self.grace.take(), Duration::ZERO, || {
            match last.command_execution_status().or_crashed()?.0 {
                failed @ ..0 => Err(Fault::crashed(ClError(failed))),
                status => Ok(status == CL_COMPLETE),
            }
        })?;
        Ok(Duration::from_nanos(
            last.profiling_command_end()
                .or_crashed()?
                .saturating_sub(first.profiling_command_start().or_crashed()?),
        )
        .into())
    }
}
