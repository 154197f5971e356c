//! An OpenCL device.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::ptr;
use std::rc::Rc;
use std::time::Duration;

use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::error_codes::ClError;
use opencl3::event::{CL_COMPLETE, Event, create_user_event, set_user_event_status};
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::{Buffer as Memory, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, cl_mem_flags};
use tunefleet_cuda::Binary;
use tunefleet_shared::problem::{Buffer, Geometry, Passed, Problem};
use tunefleet_shared::trial::{Failure, FailureKind, Millis};

use super::rig::{Driver, Expected, GUARD, Loaded, Restore, Rig, Stop, overrun, pattern, wait_until};
use super::{Candidate, Step};
use crate::opencl::Address;

/// Some drivers finish compiling a kernel at its first launch.
const FIRST_LAUNCH_GRACE: Duration = Duration::from_secs(5);

impl From<ClError> for Stop {
    fn from(error: ClError) -> Self {
        Self::crashed(error)
    }
}

#[derive(Clone)]
pub(super) struct Queue(Rc<(CommandQueue, Context)>);

impl Queue {
    pub(super) fn open(address: Address) -> anyhow::Result<Self> {
        let context = address.open()?;
        #[allow(deprecated, reason = "its successor needs OpenCL 2.0")]
        Ok(Self(Rc::new((CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE)?, context))))
    }

    fn memory(&self, flags: cl_mem_flags, bytes: usize) -> Result<Memory<u8>, ClError> {
        // SAFETY: no host pointer is given.
        unsafe { Memory::create(&self.0.1, CL_MEM_READ_WRITE | flags, bytes, ptr::null_mut()) }
    }
}

impl Driver for Queue {
    fn has_room_to_spare(&self, bytes: u64) -> bool {
        Device::new(self.0.1.default_device()).global_mem_size().is_ok_and(|total| bytes < total / 8)
    }

    fn allocate(&self, _: &Problem, _: Option<&Binary>) -> anyhow::Result<Box<dyn Rig>> {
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
                self.queue.0.0.enqueue_read_buffer(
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

    fn bind(&self, step: &Step) -> Result<(Kernel, Geometry), String> {
        let context = &self.queue.0.1;
        // SAFETY: this device's compiler made the binary.
        let mut program =
            unsafe { Program::create_from_binary(context, context.devices(), &[&step.binary.image]) }?;
        program.build(context.devices(), "")?;
        let kernel = Kernel::create(&program, &step.binary.symbol)?;
        if kernel.num_args()? as usize != step.arguments.len() {
            return Err(format!(
                "the kernel takes {} arguments, and gets {}",
                kernel.num_args()?,
                step.arguments.len()
            ));
        }
        for (position, argument) in (0..).zip(&step.arguments) {
            // SAFETY: each value has the stated size, and the driver checks it against the kernel's.
            let set = unsafe {
                match argument {
                    Passed::Bytes(bytes) => {
                        set_kernel_arg(kernel.get(), position, bytes.len(), bytes.as_ptr().cast())
                            .map_err(ClError)
                    }
                    Passed::Local(bytes) => kernel.set_arg_local_buffer(position, *bytes),
                    Passed::Buffer(at) | Passed::Expected(at) => {
                        kernel.set_arg(position, &self.arrays[*at].inner.get())
                    }
                }
            };
            set.map_err(|error| format!("argument {position}: {error}"))?;
        }
        // Not every driver refuses this in time.
        let available = Device::new(context.default_device()).local_mem_size()?;
        match kernel.get_local_mem_size(context.default_device())? {
            needed if needed > available => {
                Err(format!("it needs {needed} bytes of local memory, of {available}"))
            }
            _ => Ok((kernel, step.geometry)),
        }
    }
}

impl Rig for Arrays {
    fn fill(&mut self, buffer: &Buffer, contents: &[u8], _: &Expected) -> anyhow::Result<bool> {
        let guard = vec![pattern(self.arrays.len()); GUARD];
        let (whole, flags) =
            ([&guard, contents, &guard].concat(), if buffer.on_host { CL_MEM_ALLOC_HOST_PTR } else { 0 });
        let (live, mut initial) =
            (self.queue.memory(flags, whole.len())?, self.queue.memory(0, whole.len())?);
        // SAFETY: the write is done on return, and the part lies inside its buffer.
        let inner = unsafe {
            self.queue.0.0.enqueue_write_buffer(&mut initial, CL_BLOCKING, 0, &whole, &[])?;
            live.create_sub_buffer(CL_MEM_READ_WRITE, GUARD, contents.len().max(1))?
        };
        self.arrays.push(Array {
            buffer: buffer.clone(),
            bytes: contents.len(),
            inner,
            live: live.into(),
            initial,
        });
        Ok(false)
    }

    fn load(&self, candidates: &[Candidate]) -> Vec<Result<Box<dyn Loaded + '_>, Failure>> {
        let load = |candidate: &Candidate| {
            let kernels = candidate.steps.iter().map(|step| self.bind(step)).collect::<Result<_, _>>();
            let kernels = kernels.map_err(|reason| Failure::new(FailureKind::LaunchError, reason))?;
            Ok(Box::new(Kernels { queue: &self.queue, kernels, grace: FIRST_LAUNCH_GRACE.into() }) as _)
        };
        candidates.iter().map(load).collect()
    }

    fn restore(&self, how: Restore) -> Result<(), Stop> {
        for array in self.arrays.iter().filter(|array| how == Restore::All || array.buffer.is_written()) {
            let (live, bytes) = (&mut array.live.borrow_mut(), array.bytes + 2 * GUARD);
            // SAFETY: both buffers have that size.
            unsafe { self.queue.0.0.enqueue_copy_buffer(&array.initial, live, 0, 0, bytes, &[]) }?;
        }
        Ok(self.queue.0.0.finish()?)
    }

    fn check(&self) -> Result<Option<String>, Stop> {
        for (position, array) in self.arrays.iter().enumerate() {
            let changed = |offset| {
                Ok::<_, ClError>(
                    self.fetch(array, offset, GUARD)?.iter().position(|&byte| byte != pattern(position)),
                )
            };
            if let Some(reason) = overrun(&array.buffer.name, changed(0)?, changed(GUARD + array.bytes)?) {
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    fn read(&self, buffer: usize) -> Result<Cow<'_, [u8]>, Stop> {
        Ok(self.fetch(&self.arrays[buffer], GUARD, self.arrays[buffer].bytes)?.into())
    }
}

struct Kernels<'a> {
    queue: &'a Queue,
    kernels: Vec<(Kernel, Geometry)>,
    grace: Cell<Duration>,
}

impl Loaded for Kernels<'_> {
    fn time(&self, limit: Duration) -> Result<Millis, Stop> {
        let (queue, context) = &*self.queue.0;
        // A pipeline is held until all of it is queued, so that the host's pace is not in its time.
        let gate = (self.kernels.len() > 1).then(|| create_user_event(context.get()).map(Event::new));
        let gate = gate.transpose().map_err(ClError)?;
        let after = Vec::from_iter(gate.iter().map(Event::get));
        let launch = |(kernel, geometry): &(Kernel, Geometry)| {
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
            queued.map_err(|error| {
                Stop::Out(Failure::new(FailureKind::LaunchError, format!("{error} for {geometry}")))
            })
        };
        let events: Result<Vec<Event>, Stop> = self.kernels.iter().map(launch).collect();
        gate.iter().try_for_each(|gate| set_user_event_status(gate.get(), CL_COMPLETE)).map_err(ClError)?;
        queue.flush()?;
        let events = events?;
        let Some((first, last)) = events.first().zip(events.last()) else { return Ok(Millis(0.0)) };
        // Spinning would take a core from a kernel that runs on the processor.
        wait_until(limit + self.grace.take(), Duration::ZERO, || match last.command_execution_status()?.0 {
            failed @ ..0 => Err(Stop::crashed(ClError(failed))),
            status => Ok(status == CL_COMPLETE),
        })?;
        Ok(Duration::from_nanos(
            last.profiling_command_end()?.saturating_sub(first.profiling_command_start()?),
        )
        .into())
    }
}
