//! Links relocatable code, as kernels that launch kernels need it.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use cudarc::driver::sys::{self, CUjit_option, CUjitInputType};

use super::{check, output};

const LOG_BYTES: usize = 8192;

/// Gives machine code for the calling thread's context, or the linker's log. `runtime` is `libcudadevrt.a`.
pub fn link_device_runtime(image: &[u8], runtime: &Path) -> Result<Vec<u8>, String> {
    let kind = if image.starts_with(b"\x7fELF") {
        CUjitInputType::CU_JIT_INPUT_CUBIN
    } else {
        CUjitInputType::CU_JIT_INPUT_PTX
    };
    let mut image = [image, &[0]].concat();
    let runtime = CString::new(runtime.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
    let mut log = vec![0u8; LOG_BYTES];
    let mut options =
        [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(LOG_BYTES)];
    // SAFETY: the options and the log outlive the linker, which owns its result until it is destroyed.
    let linked = unsafe {
        output(|state| sys::cuLinkCreate_v2(2, options.as_mut_ptr(), values.as_mut_ptr(), state)).and_then(
            |state| {
                let mut link = || {
                    let (bytes, length) = (image.as_mut_ptr().cast(), image.len());
                    check(sys::cuLinkAddData_v2(
                        state,
                        kind,
                        bytes,
                        length,
                        c"kernel".as_ptr(),
                        0,
                        ptr::null_mut(),
                        ptr::null_mut(),
                    ))?;
                    let library = CUjitInputType::CU_JIT_INPUT_LIBRARY;
                    check(sys::cuLinkAddFile_v2(
                        state,
                        library,
                        runtime.as_ptr(),
                        0,
                        ptr::null_mut(),
                        ptr::null_mut(),
                    ))?;
                    let mut length = 0;
                    let start = output(|start| sys::cuLinkComplete(state, start, &mut length))?;
                    Ok(std::slice::from_raw_parts(start.cast::<u8>(), length).to_vec())
                };
                let linked = link();
                sys::cuLinkDestroy(state);
                linked
            },
        )
    };
    linked.map_err(|error| {
        format!("cannot link: {error}\n{}", String::from_utf8_lossy(&log).trim_end_matches('\0'))
    })
}
