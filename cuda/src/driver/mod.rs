//! Owned handles over the CUDA driver. Every launch and copy uses the default stream.

mod context;
mod kernel;
pub mod launch;
mod link;
mod memory;
mod tensor_map;
mod texture;

use std::ffi::CStr;
use std::fmt;
use std::mem::MaybeUninit;

use cudarc::driver::sys::{self, CUresult};

pub use self::context::{ComputeMode, Context, Event, Gpu, gpus, uuid_text, version};
pub use self::kernel::{DeviceVariable, Kernel, Module};
pub use self::link::link_device_runtime;
pub use self::memory::{Address, Memory};
pub use self::tensor_map::encode_tensor_map;
pub use self::texture::TextureObject;

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub struct DriverError(CUresult);

impl DriverError {
    pub fn is_out_of_memory(self) -> bool {
        self.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY
    }

    /// Whether the device has stopped a kernel for something that its code did.
    pub fn is_kernel_exception(self) -> bool {
        use CUresult::*;
        matches!(
            self.0,
            CUDA_ERROR_ILLEGAL_ADDRESS
                | CUDA_ERROR_MISALIGNED_ADDRESS
                | CUDA_ERROR_INVALID_ADDRESS_SPACE
                | CUDA_ERROR_ILLEGAL_INSTRUCTION
                | CUDA_ERROR_INVALID_PC
                | CUDA_ERROR_HARDWARE_STACK_ERROR
                | CUDA_ERROR_ASSERT
        )
    }
}

impl From<DriverError> for cudarc::driver::DriverError {
    fn from(error: DriverError) -> Self {
        Self(error.0)
    }
}

impl fmt::Display for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: on success the driver has stored a pointer to a static string.
        let text =
            unsafe { output(|text| sys::cuGetErrorString(self.0, text)).map(|text| CStr::from_ptr(text)) };
        write!(f, "{} ({:?})", text.unwrap_or(c"unknown error").to_string_lossy(), self.0)
    }
}

/// Fails unless the driver has this function. Calling one that it lacks would panic.
fn require(function: &str) -> Result<(), DriverError> {
    // SAFETY: the symbol is only looked up.
    let found = unsafe { sys::culib().get::<unsafe extern "C" fn()>(function) };
    found.map(drop).map_err(|_| DriverError(CUresult::CUDA_ERROR_NOT_SUPPORTED))
}

fn check(result: CUresult) -> Result<(), DriverError> {
    if result == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(DriverError(result)) }
}

/// # Safety
/// The call must write its output when it succeeds.
unsafe fn output<T>(call: impl FnOnce(*mut T) -> CUresult) -> Result<T, DriverError> {
    let mut value = MaybeUninit::uninit();
    check(call(value.as_mut_ptr()))?;
    // SAFETY: the caller's promise.
    Ok(unsafe { value.assume_init() })
}
