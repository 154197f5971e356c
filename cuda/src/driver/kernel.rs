//! Loaded code, and launching it.

use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUjit_option};
use tunefleet_shared::problem::Geometry;
use tunefleet_shared::trial::Resources;

use super::{Address, Context, DriverError, Memory, check, launch, output};

pub struct Module {
    handle: sys::CUmodule,
    /// Set if the code was loaded as a library, which then owns the module.
    library: Option<sys::CUlibrary>,
}

// SAFETY: the driver lets any thread use a module.
unsafe impl Send for Module {}
// SAFETY: as above.
unsafe impl Sync for Module {}

impl Module {
    /// Loads what NVRTC produced. For PTX this runs the driver's compiler, whose log is the error.
    pub fn load(context: Context, image: &[u8]) -> Result<Arc<Self>, String> {
        context.enter().map_err(|error| error.to_string())?;
        let image = [image, &[0]].concat();
        if !image.starts_with(b"\x7fELF")
            && let Some(module) = Self::load_as_library(&image)
        {
            return Ok(Arc::new(module));
        }
        let mut log = vec![0u8; 8192];
        let mut options =
            [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len())];
        // SAFETY: the image ends in a NUL, the log has the stated size, and the call writes its output.
        let loaded = unsafe {
            output(|module| {
                sys::cuModuleLoadDataEx(
                    module,
                    image.as_ptr().cast(),
                    2,
                    options.as_mut_ptr(),
                    values.as_mut_ptr(),
                )
            })
        };
        let log = String::from_utf8_lossy(&log);
        loaded
            .map(|handle| Arc::new(Self { handle, library: None }))
            .map_err(|error| format!("{error}\n{}", log.trim_end_matches('\0')))
    }

    /// The driver compiles libraries side by side, but modules one at a time. It has them from CUDA 12.
    fn load_as_library(ptx: &[u8]) -> Option<Self> {
        use ptr::null_mut as none;
        // SAFETY: the symbols came together and one is probed first, the text ends in a NUL, and
        // the calls write their outputs.
        unsafe {
            sys::culib().get::<unsafe extern "C" fn()>("cuLibraryLoadData").ok()?;
            let load = |library| {
                sys::cuLibraryLoadData(library, ptx.as_ptr().cast(), none(), none(), 0, none(), none(), 0)
            };
            let library = output(load).ok()?;
            let mut module = Self { handle: none(), library: Some(library) };
            module.handle = output(|handle| sys::cuLibraryGetModule(handle, library)).ok()?;
            Some(module)
        }
    }

    /// A `__constant__` or `__device__` variable, by its name in the image.
    pub fn variable(self: &Arc<Self>, symbol: &str) -> Result<DeviceVariable, DriverError> {
        let symbol = CString::new(symbol).unwrap_or_default();
        let mut bytes = 0;
        // SAFETY: the module is alive, and the call writes both outputs.
        let address = unsafe {
            output(|address| sys::cuModuleGetGlobal_v2(address, &mut bytes, self.handle, symbol.as_ptr()))
        }?;
        Ok(DeviceVariable { address, bytes, _module: self.clone() })
    }

    pub fn kernel(self: &Arc<Self>, symbol: &str) -> Result<Kernel, DriverError> {
        let symbol = CString::new(symbol).unwrap_or_default();
        // SAFETY: the module is alive, and the call writes its output.
        let function =
            unsafe { output(|function| sys::cuModuleGetFunction(function, self.handle, symbol.as_ptr())) }?;
        Ok(Kernel { function, _module: self.clone() })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: every kernel of the module is gone.
        unsafe {
            match self.library {
                Some(library) => sys::cuLibraryUnload(library),
                None => sys::cuModuleUnload(self.handle),
            }
        };
    }
}

#[derive(Clone)]
pub struct DeviceVariable {
    address: Address,
    bytes: usize,
    _module: Arc<Module>,
}

impl DeviceVariable {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Queues a copy to its start, of as much of `contents` as fits.
    pub fn set(&self, contents: &Memory) -> Result<(), DriverError> {
        self.copy(contents.address(), contents.bytes())
    }

    /// Like [`DeviceVariable::set`], from a variable of another module.
    pub fn set_from(&self, other: &Self) -> Result<(), DriverError> {
        self.copy(other.address, other.bytes)
    }

    fn copy(&self, from: Address, bytes: usize) -> Result<(), DriverError> {
        // SAFETY: both sides have that many bytes, and freeing either waits for the device.
        check(unsafe { sys::cuMemcpyAsync(self.address, from, bytes.min(self.bytes), ptr::null_mut()) })
    }
}

pub struct Kernel {
    function: sys::CUfunction,
    _module: Arc<Module>,
}

impl Kernel {
    /// The size of one parameter, if the driver is new enough to tell (CUDA 12.4).
    pub fn parameter_bytes(&self, position: usize) -> Option<usize> {
        let mut offset = 0;
        // SAFETY: the symbol is probed first, and the call writes both outputs.
        unsafe {
            sys::culib().get::<unsafe extern "C" fn()>("cuFuncGetParamInfo").ok()?;
            output(|size| sys::cuFuncGetParamInfo(self.function, position, &mut offset, size)).ok()
        }
    }

    /// The static and the dynamic shared memory of a block.
    pub fn shared_bytes(&self, geometry: Geometry) -> Result<u32, DriverError> {
        let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES;
        // SAFETY: the function is alive, and the call writes its output.
        let fixed = unsafe { output(|value| sys::cuFuncGetAttribute(value, attribute, self.function)) }?;
        Ok(geometry.shared_memory.saturating_add(fixed as u32))
    }

    /// What it takes of a multiprocessor that holds `threads`. The driver does not know of spills.
    pub fn resources(&self, geometry: Geometry, threads: u32) -> Result<Resources, DriverError> {
        use sys::CUfunction_attribute::*;
        let block = geometry.block.iter().fold(1, |all: u32, &side| all.saturating_mul(side)).min(1 << 20);
        // SAFETY: the function is alive, and the calls write their outputs.
        unsafe {
            let get = |attribute| {
                output(|value| sys::cuFuncGetAttribute(value, attribute, self.function))
                    .map(|value| value as u32)
            };
            let blocks = output(|blocks| {
                sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    blocks,
                    self.function,
                    block as i32,
                    geometry.shared_memory as usize,
                )
            })?;
            Ok(Resources {
                registers: get(CU_FUNC_ATTRIBUTE_NUM_REGS)?,
                spill_bytes: None,
                shared_bytes: self.shared_bytes(geometry)?,
                occupancy: f64::from(blocks) * f64::from(block.next_multiple_of(32)) / f64::from(threads),
            })
        }
    }

    /// Lets it have all the shared memory and the largest clusters that the device offers.
    pub fn configure(&self, geometry: Geometry) -> Result<(), DriverError> {
        // SAFETY: the function is alive.
        unsafe { launch::configure(self.function, geometry) }
    }

    /// Queues a launch.
    ///
    /// # Safety
    /// There must be one argument for each of the kernel's parameters, of its size.
    pub unsafe fn launch(
        &self,
        geometry: Geometry,
        arguments: &[impl AsRef<[u8]>],
    ) -> Result<(), DriverError> {
        let mut pointers: Vec<*mut c_void> =
            arguments.iter().map(|a| a.as_ref().as_ptr().cast_mut().cast()).collect();
        // SAFETY: the caller's promise.
        unsafe { launch::launch(self.function, geometry, ptr::null_mut(), &mut pointers) }
    }
}
