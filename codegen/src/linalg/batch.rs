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

    /// Each matrix from this row and column on.
    pub fn from(self, row: usize, column: usize) -> Batch {
        let moved =
            (row as i64 * self.strides[1] + column as i64 * self.strides[2]) * self.dtype.size() as i64;
        let rows = self.rows - row;
        let columns = self.columns - column;
        Batch { address: self.address.wrapping_add_signed(moved), rows, columns, ..self }
    }

    /// Each matrix's first rows and columns.
    pub fn until(self, rows: usize, columns: usize) -> Batch {
        Batch { rows: rows.min(self.rows), columns: columns.min(self.columns), ..self }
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
