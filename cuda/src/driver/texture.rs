//! Texture objects.

use std::mem::MaybeUninit;
use std::ptr;

use cudarc::driver::sys::CUaddress_mode::*;
use cudarc::driver::sys::CUarray_format::*;
use cudarc::driver::sys::{self, CUfilter_mode, CUmemorytype, CUresourcetype, CUresult};
use tunefleet_shared::problem::{AddressMode, Element, Sampler, Texture};

use super::{Address, DriverError, check, output};

pub struct TextureObject {
    handle: Option<sys::CUtexObject>,
    /// The copy that a sampled texture lies in.
    copy: Option<sys::CUarray>,
}

impl TextureObject {
    /// A texture without a sampler reads the memory at `address` for as long as it lives. One with a sampler copies it now.
    pub fn new(texture: &Texture, element: Element, address: Address) -> Result<Self, DriverError> {
        let format = format(element).ok_or(DriverError(CUresult::CUDA_ERROR_INVALID_VALUE))?;
        let [width, height, depth] = texture.sides();
        let row_bytes = width * texture.channels as usize * element.bytes();
        let mut object = Self { handle: None, copy: None };
        // SAFETY: zeros are valid in both descriptions, the driver checks the address, and the calls write their outputs.
        unsafe {
            let mut resource: sys::CUDA_RESOURCE_DESC = std::mem::zeroed();
            if texture.sampler.is_some() {
                let layout = sys::CUDA_ARRAY3D_DESCRIPTOR {
                    Width: width,
                    Height: height,
                    Depth: depth,
                    Format: format,
                    NumChannels: texture.channels,
                    Flags: 0,
                };
                let array = *object.copy.insert(output(|array| sys::cuArray3DCreate_v2(array, &layout))?);
                copy_to_array(address, array, [row_bytes, height.max(1), depth.max(1)])?;
                resource.resType = CUresourcetype::CU_RESOURCE_TYPE_ARRAY;
                resource.res.array.hArray = array;
            } else {
                resource.resType = CUresourcetype::CU_RESOURCE_TYPE_LINEAR;
                let linear = &mut resource.res.linear;
                linear.devPtr = address;
                linear.format = format;
                linear.numChannels = texture.channels;
                linear.sizeInBytes = row_bytes;
            }
            let description = describe(std::mem::zeroed(), texture.sampler.unwrap_or_default(), element);
            object.handle =
                Some(output(|handle| sys::cuTexObjectCreate(handle, &resource, &description, ptr::null()))?);
        }
        Ok(object)
    }

    /// What a kernel gets as its `cudaTextureObject_t`.
    pub fn handle(&self) -> u64 {
        self.handle.unwrap_or_default()
    }
}

impl Drop for TextureObject {
    fn drop(&mut self) {
        // SAFETY: this is the last use of both.
        unsafe {
            self.handle.inspect(|&handle| _ = sys::cuTexObjectDestroy(handle));
            self.copy.inspect(|&array| _ = sys::cuArrayDestroy(array));
        }
    }
}

/// # Safety
/// The array must be alive.
unsafe fn copy_to_array(
    from: Address,
    to: sys::CUarray,
    [row_bytes, height, depth]: [usize; 3],
) -> Result<(), DriverError> {
    let mut copy = MaybeUninit::<sys::CUDA_MEMCPY3D>::zeroed();
    // SAFETY: the caller's promise. Zeros are valid in all fields but the two kinds of memory, which are set first.
    unsafe {
        (&raw mut (*copy.as_mut_ptr()).srcMemoryType).write(CUmemorytype::CU_MEMORYTYPE_UNIFIED);
        (&raw mut (*copy.as_mut_ptr()).dstMemoryType).write(CUmemorytype::CU_MEMORYTYPE_ARRAY);
        let copy = sys::CUDA_MEMCPY3D {
            srcDevice: from,
            srcPitch: row_bytes,
            srcHeight: height,
            dstArray: to,
            WidthInBytes: row_bytes,
            Height: height,
            Depth: depth,
            ..copy.assume_init()
        };
        check(sys::cuMemcpy3D_v2(&copy))
    }
}

fn describe(blank: sys::CUDA_TEXTURE_DESC, sampler: Sampler, element: Element) -> sys::CUDA_TEXTURE_DESC {
    let address_mode = match sampler.address_mode {
        AddressMode::Clamp => CU_TR_ADDRESS_MODE_CLAMP,
        AddressMode::Border => CU_TR_ADDRESS_MODE_BORDER,
        AddressMode::Wrap => CU_TR_ADDRESS_MODE_WRAP,
        AddressMode::Mirror => CU_TR_ADDRESS_MODE_MIRROR,
    };
    let as_integer = if element.is_float() { 0 } else { sys::CU_TRSF_READ_AS_INTEGER };
    let normalized = if sampler.is_normalized { sys::CU_TRSF_NORMALIZED_COORDINATES } else { 0 };
    sys::CUDA_TEXTURE_DESC {
        addressMode: [address_mode; 3],
        filterMode: if sampler.interpolates {
            CUfilter_mode::CU_TR_FILTER_MODE_LINEAR
        } else {
            CUfilter_mode::CU_TR_FILTER_MODE_POINT
        },
        flags: as_integer | normalized,
        ..blank
    }
}

fn format(element: Element) -> Option<sys::CUarray_format> {
    Some(match element {
        Element::Byte | Element::U8 => CU_AD_FORMAT_UNSIGNED_INT8,
        Element::U16 => CU_AD_FORMAT_UNSIGNED_INT16,
        Element::U32 => CU_AD_FORMAT_UNSIGNED_INT32,
        Element::I8 => CU_AD_FORMAT_SIGNED_INT8,
        Element::I16 => CU_AD_FORMAT_SIGNED_INT16,
        Element::I32 => CU_AD_FORMAT_SIGNED_INT32,
        Element::F16 => CU_AD_FORMAT_HALF,
        Element::F32 => CU_AD_FORMAT_FLOAT,
        _ => return None,
    })
}
