//! The worker's own buffers.

use kernsmith_runtime::memory::uninitialized;

use super::library::RawMatrix;
use crate::{DType, Device, Result, Tensor, View, ViewMut};

/// Column-major matrices, one after another, on the worker's stream. A vector is one column.
pub(super) struct Matrices(Tensor);

impl Matrices {
    pub fn zeros(device: &Device, dtype: DType, [items, rows, columns]: [usize; 3]) -> Result<Matrices> {
        device.zeros_of(dtype, [items, columns, rows]).map(Matrices)
    }

    /// # Safety
    /// Every element must be written before any is read.
    pub unsafe fn uninitialized(
        device: &Device,
        dtype: DType,
        [items, rows, columns]: [usize; 3],
    ) -> Result<Matrices> {
        // SAFETY: the caller vouches for that.
        unsafe { uninitialized(device, dtype, &[items, columns, rows]) }.map(Matrices)
    }

    /// Takes over a tensor that has these elements, perhaps from another stream.
    pub fn adopt(device: &Device, tensor: Tensor, [items, rows, columns]: [usize; 3]) -> Result<Matrices> {
        tensor.moved_to(device)?.reshape([items, columns, rows]).map(Matrices)
    }

    pub fn shape(&self) -> [usize; 3] {
        [0, 2, 1].map(|axis| self.0.shape()[axis])
    }

    pub fn view(&self) -> Result<View<'_>> {
        self.0.view().permute([0, 2, 1])
    }

    pub fn view_mut(&mut self) -> Result<ViewMut<'_>> {
        self.0.view_mut().permute([0, 2, 1])
    }

    /// As `[batch, rows]`.
    pub fn vectors_mut(&mut self) -> Result<ViewMut<'_>> {
        let [items, rows, _] = self.shape();
        self.0.view_mut().reshape([items, rows])
    }

    /// One matrix, for a library to read. The only batch entry stands for all.
    pub fn item(&self, item: usize) -> RawMatrix<'_> {
        let [items, rows, columns] = self.shape();
        let skipped = item % items * rows * columns * self.0.dtype().size();
        // SAFETY: that is within the tensor, which is borrowed and on the worker's stream.
        unsafe {
            RawMatrix::new(self.0.dtype(), self.0.view().buffer_address() + skipped as u64, [rows, columns])
        }
    }

    /// One matrix, for a library to write.
    pub fn item_mut(&mut self, item: usize) -> RawMatrix<'_> {
        self.item(item)
    }

    /// All batch entries as the columns of one matrix, for a library to write.
    pub fn side_by_side(&mut self) -> RawMatrix<'_> {
        let [items, rows, columns] = self.shape();
        // SAFETY: that is the whole tensor, which is borrowed exclusively.
        unsafe { RawMatrix::new(self.0.dtype(), self.0.view().buffer_address(), [rows, items * columns]) }
    }

    pub fn into_tensor(self) -> Tensor {
        self.0
    }
}
