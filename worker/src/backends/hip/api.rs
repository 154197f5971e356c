//! The part of HIP's C interface that tunefleet calls. A test compares it with ROCm's own headers.

use std::ffi::{CStr, c_char, c_float, c_int, c_uint, c_void};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, anyhow};
use libloading::Library;

use super::installation::Installation;

/// A module, a function, an event, a stream, a program or an address on the device.
pub(super) type Handle = *mut c_void;

pub(super) const OUT_OF_MEMORY: c_int = 2;
pub(super) const NOT_READY: c_int = 600;
/// The kind of a copy whose direction follows from its addresses.
pub(super) const COPY_BY_ADDRESS: c_int = 4;

/// Declares a struct that holds a library's functions under their C names.
macro_rules! functions {
    ($(#[$doc:meta])* $library:ident { $($name:ident($($parameter:ty),*) -> $result:ty;)* }) => {
        $(#[$doc])*
        #[allow(non_snake_case)]
        pub(super) struct $library {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> $result,)*
            _library: Library,
        }

        impl $library {
            pub(super) fn load(path: &Path) -> anyhow::Result<Self> {
                // SAFETY: the library is ROCm's, and its functions have these types.
                unsafe {
                    let library = Library::new(path).with_context(|| format!("cannot load {}", path.display()))?;
                    let too_old = |name| format!("{} lacks {name}; ROCm 6 or later is needed", path.display());
                    Ok(Self {
                        $($name: *library.get(stringify!($name)).with_context(|| too_old(stringify!($name)))?,)*
                        _library: library,
                    })
                }
            }

            /// Each function's name, and the types of its result and its parameters.
            #[cfg(test)]
            pub(super) fn prototypes() -> Vec<(&'static str, Vec<&'static str>)> {
                vec![$((stringify!($name), vec![stringify!($result), $(stringify!($parameter)),*])),*]
            }
        }
    };
}

functions! {
    /// libamdhip64.
    Runtime {
        hipGetErrorString(c_int) -> *const c_char;
        hipRuntimeGetVersion(*mut c_int) -> c_int;
        hipGetDeviceCount(*mut c_int) -> c_int;
        hipGetDevicePropertiesR0600(*mut Properties, c_int) -> c_int;
        hipSetDevice(c_int) -> c_int;
        hipDeviceSynchronize() -> c_int;
        hipMemGetInfo(*mut usize, *mut usize) -> c_int;
        hipMalloc(*mut Handle, usize) -> c_int;
        hipHostMalloc(*mut Handle, usize, c_uint) -> c_int;
        hipFree(Handle) -> c_int;
        hipHostFree(Handle) -> c_int;
        hipMemcpyAsync(Handle, *const c_void, usize, c_int, Handle) -> c_int;
        hipModuleLoadData(*mut Handle, *const c_void) -> c_int;
        hipModuleUnload(Handle) -> c_int;
        hipModuleGetFunction(*mut Handle, Handle, *const c_char) -> c_int;
        hipModuleGetGlobal(*mut Handle, *mut usize, Handle, *const c_char) -> c_int;
        hipModuleLaunchKernel(Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut Handle, *mut Handle) -> c_int;
        hipEventCreate(*mut Handle) -> c_int;
        hipEventRecord(Handle, Handle) -> c_int;
        hipEventQuery(Handle) -> c_int;
        hipEventElapsedTime(*mut c_float, Handle, Handle) -> c_int;
    }
}

functions! {
    /// libhiprtc.
    Hiprtc {
        hiprtcCreateProgram(*mut Handle, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char) -> c_int;
        hiprtcDestroyProgram(*mut Handle) -> c_int;
        hiprtcAddNameExpression(Handle, *const c_char) -> c_int;
        hiprtcCompileProgram(Handle, c_int, *const *const c_char) -> c_int;
        hiprtcGetLoweredName(Handle, *const c_char, *mut *const c_char) -> c_int;
        hiprtcGetProgramLogSize(Handle, *mut usize) -> c_int;
        hiprtcGetProgramLog(Handle, *mut c_char) -> c_int;
        hiprtcGetCodeSize(Handle, *mut usize) -> c_int;
        hiprtcGetCode(Handle, *mut c_char) -> c_int;
    }
}

functions! {
    /// libamd_comgr, which knows the architectures that hiprtc can compile for.
    CodeObjectManager {
        amd_comgr_get_isa_count(*mut usize) -> c_int;
        amd_comgr_get_isa_name(usize, *mut *const c_char) -> c_int;
    }
}

/// `hipDeviceProp_t` as it is since ROCm 6. The fields that start with `_` stand for those that are not read.
#[repr(C)]
#[allow(non_snake_case)]
pub(super) struct Properties {
    pub name: [u8; 256],
    pub uuid: [u8; 16],
    _identity: [u8; 16],
    pub totalGlobalMem: usize,
    pub sharedMemPerBlock: usize,
    pub regsPerBlock: c_int,
    pub warpSize: c_int,
    _pitch: usize,
    pub maxThreadsPerBlock: c_int,
    pub maxThreadsDim: [c_int; 3],
    pub maxGridSize: [c_int; 3],
    _clock_and_alignments: [u8; 40],
    pub multiProcessorCount: c_int,
    _modes_and_textures: [u8; 192],
    pub pciBusID: c_int,
    pub pciDeviceID: c_int,
    pub pciDomainID: c_int,
    _memory_system: [u8; 28],
    pub maxThreadsPerMultiProcessor: c_int,
    _features_and_reserved: [u8; 532],
    pub gcnArchName: [u8; 256],
    pub maxSharedMemoryPerMultiProcessor: usize,
    _of_amd: [u8; 48],
}

/// A call of the runtime has failed.
#[derive(Debug, thiserror::Error)]
#[error("{text} (HIP error {status})")]
pub(super) struct HipError {
    pub status: c_int,
    text: String,
}

impl Runtime {
    /// It stays loaded as long as the process lives.
    pub(super) fn get() -> anyhow::Result<&'static Self> {
        static LOADED: LazyLock<anyhow::Result<Runtime>> =
            LazyLock::new(|| Runtime::load(&Installation::find()?.runtime));
        LOADED.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    pub(super) fn check(&self, status: c_int) -> Result<(), HipError> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the runtime has a constant text for every number.
        let text = unsafe { CStr::from_ptr((self.hipGetErrorString)(status)) };
        Err(HipError { status, text: text.to_string_lossy().into_owned() })
    }

    /// Makes a call that writes one result, and returns that.
    pub(super) fn output<T: Default>(&self, call: impl FnOnce(*mut T) -> c_int) -> Result<T, HipError> {
        let mut result = T::default();
        self.check(call(&mut result)).map(|()| result)
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;
    use std::process::Command;

    use super::*;

    /// What C++ needs to compare a declaration with ours: for each type, whether it is a pointer and its size, or the
    /// size of the number or pointer that it points to.
    const CHECKS: &str = "
        #include <type_traits>
        template <class T> constexpr int size_of_plain() {
            if constexpr (std::is_scalar_v<T>) return sizeof(T); else return 0;
        }
        template <class T> constexpr int shape = std::is_pointer_v<T> ? 100 + size_of_plain<std::remove_pointer_t<T>>() : sizeof(T);
        template <int... ours, class Result, class... Parameters> constexpr bool fits(Result (*)(Parameters...)) {
            return std::is_same_v<std::integer_sequence<int, ours...>, std::integer_sequence<int, shape<Result>, shape<Parameters>...>>;
        }
    ";

    fn shape(rust_type: &str) -> u32 {
        match rust_type.replace(' ', "").as_str() {
            "c_int" | "c_uint" => 4,
            "usize" => 8,
            "Handle" | "*constc_void" | "*mutProperties" => 100,
            "*constc_char" | "*mutc_char" => 101,
            "*mutc_int" | "*mutc_float" => 104,
            "*mutusize" | "*mutHandle" | "*const*constc_char" | "*mut*constc_char" => 108,
            other => panic!("the test does not know {other}"),
        }
    }

    #[test]
    #[ignore = "needs ROCm's headers, in the folders that TUNEFLEET_TEST_ROCM_HEADERS lists"]
    fn the_calls_and_the_layout_are_those_of_rocms_headers() {
        let mut source =
            String::from("#include <utility>\n#include <hip/hip_runtime_api.h>\n#include <hip/hiprtc.h>\n");
        source += &format!("#include <amd_comgr/amd_comgr.h>\n{CHECKS}");
        for (name, types) in
            [Runtime::prototypes(), Hiprtc::prototypes(), CodeObjectManager::prototypes()].concat()
        {
            let shapes: Vec<_> = types.iter().map(|rust_type| shape(rust_type).to_string()).collect();
            source += &format!("static_assert(fits<{}>(&{name}), \"{name}\");\n", shapes.join(", "));
        }
        macro_rules! offsets {
            ($($field:ident),*) => { [$((stringify!($field), offset_of!(Properties, $field))),*] };
        }
        let offsets = offsets!(
            name,
            uuid,
            totalGlobalMem,
            sharedMemPerBlock,
            regsPerBlock,
            warpSize,
            maxThreadsPerBlock,
            maxThreadsDim,
            maxGridSize,
            multiProcessorCount,
            pciBusID,
            pciDeviceID,
            pciDomainID,
            maxThreadsPerMultiProcessor,
            gcnArchName,
            maxSharedMemoryPerMultiProcessor
        );
        for (field, offset) in offsets {
            source += &format!("static_assert(offsetof(hipDeviceProp_t, {field}) == {offset});\n");
        }
        source += &format!("static_assert(sizeof(hipDeviceProp_t) == {});\n", size_of::<Properties>());
        source += &format!(
            "static_assert(hipErrorOutOfMemory == {OUT_OF_MEMORY} && hipErrorNotReady == {NOT_READY});\n"
        );
        source += &format!("static_assert(hipMemcpyDefault == {COPY_BY_ADDRESS});\n");

        let file = tempfile::NamedTempFile::with_suffix(".cpp").unwrap();
        std::fs::write(&file, source).unwrap();
        let mut compiler = Command::new("c++");
        compiler.args([
            "-std=c++17",
            "-fsyntax-only",
            "-D__HIP_PLATFORM_AMD__",
            "-D__HIP_DISABLE_CPP_FUNCTIONS__",
        ]);
        compiler.env("CPATH", std::env::var_os("TUNEFLEET_TEST_ROCM_HEADERS").unwrap());
        let compiled = compiler.arg(file.path()).output().unwrap();
        assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
    }
}
