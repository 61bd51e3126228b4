//! Tensor maps, which only the driver can encode.

use cudarc::driver::sys::{
    self, CUtensorMap, CUtensorMapDataType, CUtensorMapFloatOOBfill, CUtensorMapInterleave,
    CUtensorMapL2promotion, CUtensorMapSwizzle,
};
use kernsmith_codegen::kernel::{Parameters, TensorMap};

use super::{Gpu, failed_to};
use crate::Result;

impl Gpu {
    pub fn put_tensor_map(&self, map: &TensorMap, parameters: &mut Parameters) -> Result<()> {
        self.bind()?;
        let [bytes, rows] = map.box_sizes;
        let swizzle = match bytes {
            32 => CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_32B,
            64 => CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_64B,
            _ => CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
        };
        let mut encoded = CUtensorMap { opaque: [0; _] };
        // SAFETY: each array is as long as rank 3 needs, and the driver only records the address.
        let status = unsafe {
            sys::cuTensorMapEncodeTiled(
                &mut encoded,
                CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT8,
                3,
                std::ptr::without_provenance_mut(map.address as usize),
                map.sizes.as_ptr(),
                map.strides.as_ptr(),
                [bytes, rows, 1].as_ptr(),
                [1; 3].as_ptr(),
                CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                swizzle,
                CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            )
        };
        status.result().map_err(failed_to("describe a tensor to the TMA"))?;
        encoded.opaque.iter().for_each(|word| parameters.put(word.to_ne_bytes()));
        Ok(())
    }
}
