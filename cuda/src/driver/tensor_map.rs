//! Encodes tensor maps.

use cudarc::driver::sys::CUtensorMapDataType::*;
use cudarc::driver::sys::CUtensorMapL2promotion::*;
use cudarc::driver::sys::CUtensorMapSwizzle::*;
use cudarc::driver::sys::{self, CUtensorMapFloatOOBfill, CUtensorMapInterleave};
use tunefleet_shared::problem::{Element, TensorMap, Tiling};

use super::{Address, DriverError, check, require};

#[repr(C, align(128))]
struct Encoded([u8; TensorMap::BYTES]);

/// The bytes of the `CUtensorMap` for the array at this address. What lies outside its shape reads as zeros.
pub fn encode_tensor_map(tiling: &Tiling, array: Address) -> Result<[u8; TensorMap::BYTES], DriverError> {
    require("cuTensorMapEncodeTiled")?;
    let innermost_first = |list: &[u64]| Vec::from_iter(list.iter().rev().copied());
    let shape = innermost_first(&tiling.shape);
    // The driver wants a list of strides even where there are none.
    let strides = [innermost_first(&tiling.strides), vec![0]].concat();
    let box_shape: Vec<u32> = tiling.box_shape.iter().rev().map(|&side| side as u32).collect();
    let element_steps = vec![1; shape.len()];
    assert!(box_shape.len() == shape.len() && strides.len() == shape.len(), "a tiling has lists of one rank");
    let swizzle = match tiling.swizzle {
        32 => CU_TENSOR_MAP_SWIZZLE_32B,
        64 => CU_TENSOR_MAP_SWIZZLE_64B,
        128 => CU_TENSOR_MAP_SWIZZLE_128B,
        _ => CU_TENSOR_MAP_SWIZZLE_NONE,
    };
    let promotion = match tiling.l2_promotion {
        64 => CU_TENSOR_MAP_L2_PROMOTION_L2_64B,
        128 => CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        256 => CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
        _ => CU_TENSOR_MAP_L2_PROMOTION_NONE,
    };
    let mut encoded = Encoded([0; TensorMap::BYTES]);
    // SAFETY: the output has the size and the alignment of a map, and each list has an entry for each axis.
    check(unsafe {
        sys::cuTensorMapEncodeTiled(
            (&raw mut encoded).cast(),
            data_type(tiling.element),
            shape.len() as u32,
            (array + tiling.offset) as _,
            shape.as_ptr(),
            strides.as_ptr(),
            box_shape.as_ptr(),
            element_steps.as_ptr(),
            CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            swizzle,
            promotion,
            CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
    })?;
    Ok(encoded.0)
}

/// A type that the hardware does not know is copied as unsigned integers of its width.
fn data_type(element: Element) -> sys::CUtensorMapDataType {
    match element {
        Element::Byte | Element::I8 | Element::U8 | Element::E4m3 | Element::E5m2 => {
            CU_TENSOR_MAP_DATA_TYPE_UINT8
        }
        Element::I16 | Element::U16 => CU_TENSOR_MAP_DATA_TYPE_UINT16,
        Element::I32 => CU_TENSOR_MAP_DATA_TYPE_INT32,
        Element::U32 => CU_TENSOR_MAP_DATA_TYPE_UINT32,
        Element::I64 => CU_TENSOR_MAP_DATA_TYPE_INT64,
        Element::U64 => CU_TENSOR_MAP_DATA_TYPE_UINT64,
        Element::F16 => CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
        Element::Bf16 => CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
        Element::F32 => CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
        Element::F64 => CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
    }
}
