//! Shapes, and row-major elements in memory.

use std::fmt;

use anyhow::{Result, ensure};
use kernsmith::{DType, Device, Tensor};

/// NumPy's own limit.
const MAX_AXES: usize = 64;

/// An array's true shape. Its last axis is a row, and the axes before its last two are one batch.
#[derive(Clone)]
pub struct Shape(Vec<usize>);

impl Shape {
    pub fn new(sizes: Vec<usize>) -> Result<Shape> {
        ensure!(sizes.len() <= MAX_AXES, "the shape has {} axes; the limit is {MAX_AXES}", sizes.len());
        // Also for an empty array, so that no product of its sizes overflows.
        let bytes = sizes.iter().try_fold(size_of::<f64>(), |bytes, &size| bytes.checked_mul(size.max(1)));
        ensure!(bytes.is_some(), "the shape {sizes:?} has more elements than can be addressed");
        Ok(Shape(sizes))
    }

    pub fn sizes(&self) -> &[usize] {
        &self.0
    }

    pub fn batch(&self) -> &[usize] {
        &self.0[..self.0.len().saturating_sub(2)]
    }

    /// None for a vector, which is one row.
    pub fn rows(&self) -> Option<usize> {
        self.0.iter().rev().nth(1).copied()
    }

    pub fn columns(&self) -> usize {
        self.0.last().copied().unwrap_or(1)
    }

    pub fn items(&self) -> usize {
        self.batch().iter().product()
    }

    pub fn with_columns(&self, columns: usize) -> Shape {
        Shape([&self.0[..self.0.len().saturating_sub(1)], &[columns]].concat())
    }

    /// As the library takes it: a matrix, with one axis in front if there is a batch.
    fn folded(&self) -> Vec<usize> {
        let items = (!self.batch().is_empty()).then(|| self.items());
        items.into_iter().chain([self.rows().unwrap_or(1), self.columns()]).collect()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

/// Row-major elements.
pub struct Rows {
    pub dtype: DType,
    pub shape: Shape,
    pub data: Vec<u8>,
}

impl Rows {
    /// Copies it to a device, with zeros after each row up to `columns`.
    pub fn upload(&self, device: &Device, columns: usize) -> Result<Tensor> {
        let shape = self.shape.with_columns(columns).folded();
        if columns == self.shape.columns() || self.data.is_empty() {
            return Ok(device.upload_bytes(&self.data, self.dtype, shape)?);
        }
        let mut padded = vec![];
        for row in self.data.chunks_exact(self.shape.columns() * self.dtype.size()) {
            padded.extend_from_slice(row);
            padded.resize(padded.len() + columns * self.dtype.size() - row.len(), 0);
        }
        Ok(device.upload_bytes(&padded, self.dtype, shape)?)
    }

    /// Copies a tensor from its device, without the columns that `shape` lacks.
    pub fn download(tensor: &Tensor, shape: Shape) -> Result<Rows> {
        let dtype = tensor.dtype();
        let mut data = tensor.to_bytes()?;
        let [kept, held] = [shape.columns(), *tensor.shape().last().unwrap_or(&1)].map(|n| n * dtype.size());
        if kept < held {
            data = data.chunks_exact(held).map(|row| &row[..kept]).collect::<Vec<_>>().concat();
        }
        Ok(Rows { dtype, shape, data })
    }
}
