//! Tensor maps, which only the driver can encode.

use std::ffi::c_int;

use kernsmith_codegen::kernel::TensorMap;

use super::calls::EncodedTensorMap;
use super::{Gpu, failed_to};
use crate::Result;

// The values of cuda.h's `CU_TENSOR_MAP_` enums.
const DATA_TYPE_UINT8: c_int = 0;
const DATA_TYPE_TFLOAT32: c_int = 11;
const INTERLEAVE_NONE: c_int = 0;
const SWIZZLE_32B: c_int = 1;
const SWIZZLE_64B: c_int = 2;
const SWIZZLE_128B: c_int = 3;
const L2_PROMOTION_256B: c_int = 3;
const OOB_FILL_NONE: c_int = 0;

impl Gpu {
    pub(super) fn encode_tensor_map(&self, map: &TensorMap) -> Result<EncodedTensorMap> {
        self.bind()?;
        let [bytes, rows] = map.box_sizes;
        let swizzle = match bytes {
            32 => SWIZZLE_32B,
            64 => SWIZZLE_64B,
            _ => SWIZZLE_128B,
        };
        let (data_type, size) =
            if map.rounds_to_tf32 { (DATA_TYPE_TFLOAT32, 4) } else { (DATA_TYPE_UINT8, 1) };
        let [row_bytes, all_rows, items] = map.sizes;
        let mut encoded = EncodedTensorMap([0; _]);
        // SAFETY: each array is as long as rank 3 needs, and the driver only records the address.
        let status = unsafe {
            (self.hardware.calls.encode_tensor_map)(
                &mut encoded,
                data_type,
                3,
                map.address,
                [row_bytes / u64::from(size), all_rows, items].as_ptr(),
                map.strides.as_ptr(),
                [bytes / size, rows, 1].as_ptr(),
                [1; 3].as_ptr(),
                INTERLEAVE_NONE,
                swizzle,
                L2_PROMOTION_256B,
                OOB_FILL_NONE,
            )
        };
        status.result().map_err(failed_to("describe a tensor to the TMA"))?;
        Ok(encoded)
    }
}
