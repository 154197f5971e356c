//! Memory that kernels can reach, on the device or pinned on the host.

use std::ffi::c_void;
use std::ops::Range;

use cudarc::driver::sys;

use super::{Context, DriverError, check, output};

/// A pointer as kernels see it.
pub type Address = u64;

pub struct Memory {
    address: Address,
    bytes: usize,
    /// Set for pinned host memory.
    host: Option<*mut c_void>,
}

impl Memory {
    pub fn on_device(_current: Context, bytes: usize) -> Result<Self, DriverError> {
        // SAFETY: the call writes its output.
        let address = unsafe { output(|address| sys::cuMemAlloc_v2(address, bytes.max(1))) }?;
        Ok(Self { address, bytes, host: None })
    }

    /// Allocates pinned host memory, which kernels read over the bus.
    pub fn on_host(_current: Context, bytes: usize) -> Result<Self, DriverError> {
        // SAFETY: the calls write their outputs.
        unsafe {
            let host =
                output(|host| sys::cuMemHostAlloc(host, bytes.max(1), sys::CU_MEMHOSTALLOC_DEVICEMAP))?;
            let mut memory = Self { address: 0, bytes, host: Some(host) };
            memory.address = output(|address| sys::cuMemHostGetDevicePointer_v2(address, host, 0))?;
            Ok(memory)
        }
    }

    pub fn address(&self) -> Address {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn write(&self, contents: &[u8]) -> Result<(), DriverError> {
        let address = self.span(0..contents.len());
        // SAFETY: both sides have `contents.len()` bytes, and the copy has read them on return.
        check(unsafe { sys::cuMemcpy(address, contents.as_ptr() as Address, contents.len()) })
    }

    /// Waits for the device.
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), DriverError> {
        let address = self.span(offset..offset + into.len());
        // SAFETY: both sides have `into.len()` bytes, and the copy is done on return.
        check(unsafe { sys::cuMemcpy(into.as_mut_ptr() as Address, address, into.len()) })
    }

    pub fn fill(&self, range: Range<usize>, byte: u8) -> Result<(), DriverError> {
        let (bytes, address) = (range.len(), self.span(range));
        // SAFETY: the range is inside the allocation.
        check(unsafe { sys::cuMemsetD8Async(address, byte, bytes, std::ptr::null_mut()) })
    }

    /// Sets the first word of host memory at once, even while a kernel is reading it.
    pub fn signal(&self, value: u32) {
        let host = self.host.filter(|_| self.bytes >= 4).expect("only pinned host memory is signalled");
        // SAFETY: the allocation is page-aligned and has at least four bytes.
        unsafe { host.cast::<u32>().write_volatile(value) };
    }

    fn span(&self, range: Range<usize>) -> Address {
        assert!(range.end <= self.bytes, "{range:?} is outside {} bytes", self.bytes);
        self.address + range.start as u64
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: this is the last use, and the driver waits for running kernels first.
        unsafe {
            match self.host {
                Some(host) => sys::cuMemFreeHost(host),
                None => sys::cuMemFree_v2(self.address),
            }
        };
    }
}
