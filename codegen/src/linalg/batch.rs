use std::ops::{Bound, Range, RangeBounds};

use crate::dtype::DType;
use crate::kernel::{Address, passed_as};
use crate::layout::{Layout, LayoutError};
use crate::parameters;

/// Matrices of one shape in memory. A vector is one column.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Batch {
    pub dtype: DType,
    /// Of the first element.
    pub address: u64,
    pub items: usize,
    pub rows: usize,
    pub columns: usize,
    /// Of an item, a row and a column, in elements.
    pub strides: [i64; 3],
}

parameters! {
    /// `Matrix` of matrix.cuh.
    struct MatrixMembers { data: Address, row_stride: i64, column_stride: i64, rows: i32, columns: i32 }

    /// `Batch` of matrix.cuh.
    struct BatchMembers { first: MatrixMembers, stride: i64, items: i64 }
}

passed_as!(Batch => BatchMembers, |batch| {
    let [stride, row_stride, column_stride] = batch.strides;
    let first = MatrixMembers {
        data: Address(batch.address),
        row_stride,
        column_stride,
        rows: batch.rows as i32,
        columns: batch.columns as i32,
    };
    BatchMembers { first, stride, items: batch.items as i64 }
});

impl Batch {
    /// Column-major matrices, one after another, in as many bytes as `allocate` is asked for.
    pub fn packed(
        dtype: DType,
        [items, rows, columns]: [usize; 3],
        allocate: impl FnOnce(usize) -> u64,
    ) -> Result<Batch, LayoutError> {
        let count = Layout::contiguous([items, rows, columns])?.len();
        let strides = [(rows * columns) as i64, 1, rows as i64];
        Ok(Batch { dtype, address: allocate(count * dtype.size()), items, rows, columns, strides })
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        [self.items, self.rows, self.columns].contains(&0)
    }

    /// These rows and columns of each matrix, as far as it has them.
    pub fn submatrix(self, rows: impl RangeBounds<usize>, columns: impl RangeBounds<usize>) -> Batch {
        let rows = within(rows, self.rows);
        let columns = within(columns, self.columns);
        let [_, row_stride, column_stride] = self.strides;
        let skipped = rows.start as i64 * row_stride + columns.start as i64 * column_stride;
        let address = self.address.wrapping_add_signed(skipped * self.dtype.size() as i64);
        Batch { address, rows: rows.len(), columns: columns.len(), ..self }
    }

    /// Each matrix transposed.
    pub fn transposed(self) -> Batch {
        let [item, row, column] = self.strides;
        Batch { rows: self.columns, columns: self.rows, strides: [item, column, row], ..self }
    }

    /// The first item, this many times.
    pub fn repeated(self, items: usize) -> Batch {
        Batch { items, strides: [0, self.strides[1], self.strides[2]], ..self }
    }

    /// The address of its lowest element, and its layout from there.
    pub fn layout(&self) -> Result<(u64, Layout), LayoutError> {
        let shape = [self.items, self.rows, self.columns];
        let behind = |axis: usize| shape[axis].saturating_sub(1) * -self.strides[axis].min(0) as usize;
        let offset = (0..3).map(behind).sum();
        let layout = Layout::new(shape, self.strides.map(|stride| stride as isize), offset)?;
        Ok((self.address - (offset * self.dtype.size()) as u64, layout))
    }
}

/// The part of `range` that is in `0..size`.
fn within(range: impl RangeBounds<usize>, size: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => size,
    };
    start.min(size)..end.min(size)
}
