//! Images. Each mirrors an array, which is what gets restored and checked.

use std::ptr;

use anyhow::Context as _;
use opencl3::command_queue::{CommandQueue, enqueue_copy_buffer_to_image, enqueue_copy_image_to_buffer};
use opencl3::context::Context;
use opencl3::error_codes::ClError;
use opencl3::event::Event;
use opencl3::memory::{self, ClMem};
use opencl3::types::{cl_channel_type, cl_image_desc, cl_image_format, cl_mem};
use tunefleet_measure::guards::GUARD_BYTES;
use tunefleet_shared::problem::{Buffer, Element, Texture};

const ORIGIN: [usize; 3] = [0; 3];

pub(super) struct Image {
    image: memory::Image,
    /// The array with its guards. It belongs to the problem's arrays, which outlive every loaded kernel.
    array: cl_mem,
    region: [usize; 3],
    is_written: bool,
}

impl Image {
    pub(super) fn new(
        context: &Context,
        texture: &Texture,
        buffer: &Buffer,
        array: cl_mem,
    ) -> anyhow::Result<Self> {
        let order = match texture.channels {
            1 => memory::CL_R,
            2 => memory::CL_RG,
            _ => memory::CL_RGBA,
        };
        let channel =
            channel_type(buffer.element).with_context(|| format!("no image holds {}", buffer.element))?;
        let format = cl_image_format { image_channel_order: order, image_channel_data_type: channel };
        let [width, height, depth] = texture.sides();
        let description = cl_image_desc {
            image_type: match texture.extents.len() {
                1 => memory::CL_MEM_OBJECT_IMAGE1D,
                2 => memory::CL_MEM_OBJECT_IMAGE2D,
                _ => memory::CL_MEM_OBJECT_IMAGE3D,
            },
            image_width: width,
            image_height: height,
            image_depth: depth,
            image_array_size: 0,
            image_row_pitch: 0,
            image_slice_pitch: 0,
            num_mip_levels: 0,
            num_samples: 0,
            buffer: ptr::null_mut(),
        };
        // SAFETY: no host pointer is given.
        let image = unsafe {
            memory::Image::create(context, memory::CL_MEM_READ_WRITE, &format, &description, ptr::null_mut())
        };
        let image = image.map_err(|error| anyhow::anyhow!("the device has no such image: {error}"))?;
        Ok(Self {
            image,
            array,
            region: [width, height.max(1), depth.max(1)],
            is_written: buffer.is_written(),
        })
    }

    pub(super) fn memory(&self) -> cl_mem {
        self.image.get()
    }

    /// Queues a copy from the array.
    pub(super) fn load(&self, queue: &CommandQueue) -> Result<(), ClError> {
        // SAFETY: both are alive, and both lists have three entries.
        let copy = unsafe {
            enqueue_copy_buffer_to_image(
                queue.get(),
                self.array,
                self.memory(),
                GUARD_BYTES,
                ORIGIN.as_ptr(),
                self.region.as_ptr(),
                0,
                ptr::null(),
            )
        };
        copy.map(|event| drop(Event::new(event))).map_err(ClError)
    }

    /// Queues a copy to the array, if a kernel may have written the image.
    pub(super) fn store(&self, queue: &CommandQueue) -> Result<(), ClError> {
        if !self.is_written {
            return Ok(());
        }
        // SAFETY: both are alive, and both lists have three entries.
        let copy = unsafe {
            enqueue_copy_image_to_buffer(
                queue.get(),
                self.memory(),
                self.array,
                ORIGIN.as_ptr(),
                self.region.as_ptr(),
                GUARD_BYTES,
                0,
                ptr::null(),
            )
        };
        copy.map(|event| drop(Event::new(event))).map_err(ClError)
    }
}

fn channel_type(element: Element) -> Option<cl_channel_type> {
    Some(match element {
        Element::Byte | Element::U8 => memory::CL_UNSIGNED_INT8,
        Element::U16 => memory::CL_UNSIGNED_INT16,
        Element::U32 => memory::CL_UNSIGNED_INT32,
        Element::I8 => memory::CL_SIGNED_INT8,
        Element::I16 => memory::CL_SIGNED_INT16,
        Element::I32 => memory::CL_SIGNED_INT32,
        Element::F16 => memory::CL_HALF_FLOAT,
        Element::F32 => memory::CL_FLOAT,
        _ => return None,
    })
}
