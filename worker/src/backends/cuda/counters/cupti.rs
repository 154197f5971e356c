//! The CUPTI library.
//!
//! It is opened by path, as NVRTC is. Each of its functions takes one block of parameters, whose types are cudarc's.

use std::ffi::{CStr, c_char, c_uint};
use std::path::Path;
use std::ptr;

use anyhow::{Context, bail};
use libloading::Library;

/// CUPTI opens these by name, and would not find them outside the loader's path.
const COMPANIONS: [&str; 2] = ["libnvperf_host.so", "libnvperf_target.so"];

const INSUFFICIENT_PRIVILEGES: c_uint = 35;
const VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES: c_uint = 40;
const HARDWARE_BUSY: c_uint = 26;

/// Calls a function with a block of parameters that has these fields and zeros otherwise, and gives the block back.
/// The block's size, up to the end of its `last` field, tells CUPTI which version of it this is.
macro_rules! call {
    ($cupti:expr, $function:ident, $block:ident { $($field:ident: $value:expr),* $(,)? }, last: $last:ident) => {{
        use cudarc::cupti::sys::$block;
        let mut block: $block = std::mem::zeroed();
        block.structSize = std::mem::offset_of!($block, $last) + size_of_val(&block.$last);
        $(block.$field = $value;)*
        $cupti.invoke(stringify!($function), &mut block).map(|()| block)
    }};
}
pub(super) use call;

/// It is never unloaded, since it hooks into the driver.
#[derive(Clone, Copy)]
pub(super) struct Cupti(&'static Library);

impl Cupti {
    pub(super) fn load(path: &Path) -> anyhow::Result<Self> {
        // SAFETY: these are NVIDIA's libraries.
        unsafe {
            for companion in COMPANIONS {
                std::mem::forget(Library::new(path.with_file_name(companion)));
            }
            let library = Library::new(path).with_context(|| format!("cannot load {}", path.display()))?;
            if library.get::<unsafe extern "C" fn()>("cuptiRangeProfilerEnable").is_err() {
                bail!("{} is too old; counters need the CUPTI of CUDA 12.6 or later", path.display());
            }
            Ok(Self(Box::leak(Box::new(library))))
        }
    }

    /// # Safety
    /// The function must take this block, and the block's pointers must be valid for it.
    pub(super) unsafe fn invoke<Block>(self, function: &str, block: &mut Block) -> anyhow::Result<()> {
        // SAFETY: the caller's promise.
        let status = unsafe { self.0.get::<unsafe extern "C" fn(*mut Block) -> c_uint>(function)?(block) };
        match status {
            0 => Ok(()),
            INSUFFICIENT_PRIVILEGES => bail!(
                "this user may not read the GPU's counters. An administrator allows it by loading the nvidia module \
                 with NVreg_RestrictProfilingToAdminUsers=0. Otherwise run as root, and give a container CAP_SYS_ADMIN"
            ),
            VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES => {
                bail!("the host of this virtual GPU must enable profiling for it")
            }
            HARDWARE_BUSY => {
                bail!("another program holds the GPU's counters; if it is DCGM, run `dcgmi profile --pause`")
            }
            _ => bail!("{function} has failed with {}", self.describe(status)),
        }
    }

    fn describe(self, status: c_uint) -> String {
        type Describe = unsafe extern "C" fn(c_uint, *mut *const c_char) -> c_uint;
        let mut text = ptr::null();
        // SAFETY: the function has this type, and on success it has stored a pointer to a static string.
        unsafe {
            match self.0.get::<Describe>("cuptiGetResultString") {
                Ok(describe) if describe(status, &mut text) == 0 => {
                    CStr::from_ptr(text).to_string_lossy().into()
                }
                _ => format!("the status {status}"),
            }
        }
    }
}
