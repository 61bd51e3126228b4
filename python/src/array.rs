//! What DLPack says of an array, in kernsmith's terms.

use dlpark::TensorRef;
use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLDeviceType};
use kernsmith::{DType, Layout};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use smallvec::SmallVec;

use crate::Raise;
use crate::devices::Location;

/// Where an array's elements lie.
#[derive(Clone, Copy)]
pub struct Elements {
    pub location: Location,
    /// That of the lowest.
    pub address: u64,
    pub dtype: DType,
    pub layout: Layout,
}

impl Elements {
    pub fn of(tensor: &TensorRef) -> PyResult<Elements> {
        let dtype = dtype_of(tensor.dtype())?;
        let shape: SmallVec<[usize; 8]> = tensor.shape().iter().map(|&size| size as usize).collect();
        let mut first = tensor.data_ptr() as u64 + tensor.byte_offset();
        let layout = match tensor.strides().filter(|_| tensor.num_elements() > 0) {
            None => Layout::contiguous(&shape),
            Some(strides) => {
                let strides: SmallVec<[isize; 8]> = strides.iter().map(|&stride| stride as isize).collect();
                // With a negative stride, the first element is not the lowest.
                let before = shape
                    .iter()
                    .zip(&strides)
                    .map(|(size, &stride)| (size - 1) * stride.min(0).unsigned_abs());
                let before: usize = before.sum();
                first = first.wrapping_sub((before * dtype.size()) as u64);
                Layout::new(&shape, &strides, before)
            }
        };
        Ok(Elements {
            location: location_of(tensor.device())?,
            address: first,
            dtype,
            layout: layout.raise()?,
        })
    }
}

pub fn location_of(device: DLDevice) -> PyResult<Location> {
    match device.device_type {
        DLDeviceType::CPU | DLDeviceType::CUDAHOST => Ok(Location::Host),
        DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED => Ok(Location::Cuda(device.device_id as usize)),
        DLDeviceType(other) => Err(PyValueError::new_err(format!(
            "an array must be on the CPU or CUDA, and not on DLPack's device {other}"
        ))),
    }
}

fn dtype_of(DLDataType { code, bits, lanes }: DLDataType) -> PyResult<DType> {
    use DType::*;
    let kin: &[DType] = match code {
        DLDataTypeCode::FLOAT => &[F32, F16, F64],
        DLDataTypeCode::BFLOAT => &[BF16],
        DLDataTypeCode::INT => &[I64, I32, I16, I8],
        DLDataTypeCode::UINT => &[U8, U16, U32, U64],
        DLDataTypeCode::BOOL => &[Bool],
        DLDataTypeCode::COMPLEX => &[C32, C64],
        DLDataTypeCode::FLOAT8_E4M3FN => &[E4M3],
        DLDataTypeCode::FLOAT8_E5M2 => &[E5M2],
        _ => &[],
    };
    let found = kin.iter().find(|dtype| 8 * dtype.size() == usize::from(bits) && lanes == 1);
    let refusal = || {
        PyTypeError::new_err(format!("kernsmith has no dtype for DLPack's code {} with {bits} bits", code.0))
    };
    found.copied().ok_or_else(refusal)
}
