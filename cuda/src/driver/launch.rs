//! Launches a function that anyone has loaded, on any stream.

use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;

use cudarc::driver::sys::CUfunction_attribute::*;
use cudarc::driver::sys::{self, CUlaunchAttributeID};
use tunefleet_shared::problem::{Geometry, PLAIN_SHARED_BYTES};

use super::{DriverError, check, output, require};

/// Opts in to the shared memory and the clusters that this launch needs, and sets its carve-out.
///
/// # Safety
/// The function must be alive.
pub unsafe fn configure(function: sys::CUfunction, geometry: Geometry) -> Result<(), DriverError> {
    let get = |attribute| {
        // SAFETY: the caller's promise, and the call writes its output.
        unsafe { output(|value| sys::cuFuncGetAttribute(value, attribute, function)) }
            .map(|value| value as u32)
    };
    // SAFETY: the caller's promise.
    let set =
        |attribute, value: u32| check(unsafe { sys::cuFuncSetAttribute(function, attribute, value as i32) });

    // Otherwise one thread could lower the limit that another has just raised.
    static CONFIGURING: Mutex<()> = Mutex::new(());
    let _alone = CONFIGURING.lock();
    let dynamic = geometry.shared_memory;
    let needs_more = dynamic.saturating_add(get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?) > PLAIN_SHARED_BYTES;
    // The limit is only ever raised, since launches with other amounts may share the function.
    if needs_more && dynamic > get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)? {
        set(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, dynamic)?;
    }
    if let Some(percent) = geometry.carveout {
        set(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, percent)?;
    }
    // The source may state the cluster instead. A device without clusters does not know the attribute.
    if geometry.cluster.is_some()
        || get(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH).is_ok_and(|width| width > 0)
    {
        set(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)?;
    }
    Ok(())
}

/// Queues a launch. The driver copies the arguments before it returns.
///
/// # Safety
/// The function and the stream must be alive, and each argument must point to a value of its parameter's size.
pub unsafe fn launch(
    function: sys::CUfunction,
    geometry: Geometry,
    stream: sys::CUstream,
    arguments: &mut [*mut c_void],
) -> Result<(), DriverError> {
    let Geometry { grid: [gx, gy, gz], block: [bx, by, bz], shared_memory, cluster, cooperative, .. } =
        geometry;
    let is_cooperative = cooperative == Some(true);
    let arguments = arguments.as_mut_ptr();
    // SAFETY: the caller's promise. Zeros are a valid attribute, which the driver ignores.
    unsafe {
        let Some([x, y, z]) = cluster else {
            return check(match is_cooperative {
                true => sys::cuLaunchCooperativeKernel(
                    function,
                    gx,
                    gy,
                    gz,
                    bx,
                    by,
                    bz,
                    shared_memory,
                    stream,
                    arguments,
                ),
                false => sys::cuLaunchKernel(
                    function,
                    gx,
                    gy,
                    gz,
                    bx,
                    by,
                    bz,
                    shared_memory,
                    stream,
                    arguments,
                    ptr::null_mut(),
                ),
            });
        };
        require("cuLaunchKernelEx")?;
        let mut attributes: [sys::CUlaunchAttribute; 2] = std::mem::zeroed();
        attributes[0].id = CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        let sides = &mut attributes[0].value.clusterDim;
        (sides.x, sides.y, sides.z) = (x, y, z);
        attributes[1].id = CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
        attributes[1].value.cooperative = 1;
        let config = sys::CUlaunchConfig {
            gridDimX: gx,
            gridDimY: gy,
            gridDimZ: gz,
            blockDimX: bx,
            blockDimY: by,
            blockDimZ: bz,
            sharedMemBytes: shared_memory,
            hStream: stream,
            attrs: attributes.as_mut_ptr(),
            numAttrs: 1 + u32::from(is_cooperative),
        };
        check(sys::cuLaunchKernelEx(&config, function, arguments, ptr::null_mut()))
    }
}
