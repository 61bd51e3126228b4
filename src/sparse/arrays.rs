//! The arrays of a call, each described once so that it can be counted, allocated or only planned with.

use kernsmith_codegen::linalg::Batch;
use kernsmith_runtime::memory::uninitialized;

use crate::{DType, Device, Result, Tensor};

/// A column-major matrix for each item of a batch.
#[derive(Clone, Copy)]
pub(super) struct Need {
    dtype: DType,
    rows: usize,
    columns: usize,
    is_zeroed: bool,
}

impl Need {
    pub fn matrix(dtype: DType, rows: usize, columns: usize) -> Need {
        Need { dtype, rows, columns, is_zeroed: false }
    }

    pub fn vector(dtype: DType, length: usize) -> Need {
        Need::matrix(dtype, length, 1)
    }

    pub fn zeroed(self) -> Need {
        Need { is_zeroed: true, ..self }
    }

    fn at(self, address: u64, items: usize) -> Batch {
        let Need { dtype, rows, columns, .. } = self;
        Batch { dtype, address, items, rows, columns, strides: [(rows * columns) as i64, 1, rows as i64] }
    }
}

pub(super) fn bytes(needs: &[Need], items: usize) -> usize {
    let each = |need: &Need| need.rows.saturating_mul(need.columns).saturating_mul(need.dtype.size());
    needs.iter().map(each).fold(0, usize::saturating_add).saturating_mul(items)
}

/// Arrays that do not exist, to list kernels with.
pub(super) fn described<const N: usize>(needs: [Need; N], items: usize) -> [Batch; N] {
    needs.map(|need| need.at(0, items))
}

/// Arrays on a device.
#[derive(Debug)]
pub(super) struct Arrays<const N: usize> {
    /// Each is `[items, elements]`.
    pub tensors: Vec<Tensor>,
    pub batches: [Batch; N],
}

impl<const N: usize> Arrays<N> {
    /// # Safety
    /// An element that is not zeroed must be written before it is read.
    pub unsafe fn new(device: &Device, needs: [Need; N], items: usize) -> Result<Arrays<N>> {
        let allocate = |need: &Need| match (need.is_zeroed, [items, need.rows * need.columns]) {
            (true, shape) => device.zeros_of(need.dtype, shape),
            // SAFETY: the caller vouches for it.
            (false, shape) => unsafe { uninitialized(device, need.dtype, &shape) },
        };
        let tensors: Vec<Tensor> = needs.iter().map(allocate).collect::<Result<_>>()?;
        let batches = std::array::from_fn(|i| needs[i].at(tensors[i].view().buffer_address(), items));
        Ok(Arrays { tensors, batches })
    }

    pub fn each(&self) -> [&Tensor; N] {
        std::array::from_fn(|i| &self.tensors[i])
    }
}
