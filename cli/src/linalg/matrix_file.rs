//! Files as batches of matrices.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use kernsmith::{Complex64, DType, Device, Tensor};

use crate::cast::cast;
use crate::{mtx, npy};

const MAX_EMPTY_EXTENT: usize = 1 << 16;
/// The most elements that a list of coordinates may leave out, where an array is needed.
const MAX_ZEROS: usize = 1 << 24;

/// What an `.npy` or `.mtx` file holds.
pub enum MatrixFile {
    Npy(DenseArray),
    Mtx(mtx::Matrix),
}

/// An array, in row-major order.
pub struct DenseArray {
    dtype: DType,
    shape: Vec<usize>,
    data: Vec<u8>,
}

impl MatrixFile {
    pub fn read(path: &Path) -> Result<MatrixFile> {
        let read = || {
            let file = fs::read(path)?;
            let name = path.to_string_lossy().to_lowercase();
            let is_named = name.ends_with(".mtx") || name.ends_with(".mtx.gz");
            if file.starts_with(npy::MAGIC) || !(is_named || mtx::is_meant(&file)) {
                let (dtype, shape, data) = npy::parse_row_major(file)?;
                return Ok(MatrixFile::Npy(DenseArray { dtype, shape, data }));
            }
            mtx::parse(&file).map(MatrixFile::Mtx)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn shape(&self) -> &[usize] {
        match self {
            MatrixFile::Npy(dense) => &dense.shape,
            MatrixFile::Mtx(matrix) => &matrix.shape,
        }
    }

    pub fn dtype(&self) -> DType {
        match self {
            MatrixFile::Npy(dense) => dense.dtype,
            MatrixFile::Mtx(matrix) => matrix.dtype,
        }
    }

    pub fn is_complex(&self) -> bool {
        matches!(self.dtype(), DType::C32 | DType::C64)
    }

    /// Its shape where it may be a vector, which an `.mtx` file can hold only as one column.
    pub fn shape_of_vectors(&self) -> &[usize] {
        match self {
            MatrixFile::Mtx(matrix) if matrix.shape[1] == 1 => &matrix.shape[..1],
            _ => self.shape(),
        }
    }

    /// The batch axes, and the rows and columns.
    pub fn as_matrices(&self, path: &Path) -> Result<(&[usize], [usize; 2])> {
        let split = self.shape().split_last_chunk().map(|(batch, &sizes)| (batch, sizes));
        split.with_context(|| {
            format!(
                "{} must hold a matrix or a batch of them, and its shape is {:?}",
                path.display(),
                self.shape()
            )
        })
    }

    pub fn into_dense(self, path: &Path) -> Result<DenseArray> {
        let matrix = match self {
            MatrixFile::Npy(dense) => return Ok(dense),
            MatrixFile::Mtx(matrix) => matrix,
        };
        let [rows, columns] = matrix.shape;
        ensure!(
            rows.saturating_mul(columns) <= matrix.values.len() + MAX_ZEROS,
            "{} must be dense here, and {rows} x {columns} would add more than the limit of {MAX_ZEROS} zeros",
            path.display()
        );
        let mut values = vec![Complex64::default(); rows * columns];
        for ((row, column), value) in matrix.rows.iter().zip(&matrix.columns).zip(&matrix.values) {
            values[row * columns + column] += value;
        }
        Ok(DenseArray::holding(matrix.dtype, &matrix.shape, &values))
    }
}

impl DenseArray {
    /// Complex values as an array of `dtype`, which is f64 or c64.
    pub fn holding(dtype: DType, shape: &[usize], values: &[Complex64]) -> DenseArray {
        let parts = values.iter().flat_map(|value| [value.re, value.im].into_iter().take(dtype.size() / 8));
        DenseArray { dtype, shape: shape.to_vec(), data: parts.flat_map(f64::to_ne_bytes).collect() }
    }

    pub fn upload(&self, device: &Device, dtype: DType, shape: [usize; 3]) -> Result<Tensor> {
        // Nothing else bounds the work that a file of no elements can ask for.
        let claimed = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)));
        ensure!(
            !self.data.is_empty() || claimed.is_some_and(|count| count <= MAX_EMPTY_EXTENT),
            "the array {:?} is empty, and its other axes multiply to more than the limit of {MAX_EMPTY_EXTENT}",
            self.shape
        );
        cast(device.upload_bytes(&self.data, self.dtype, shape)?, dtype)
    }
}

#[derive(Args)]
pub struct PrecisionOption {
    /// Solve in this precision, with complex numbers if an input has them [default: that of the inputs]
    #[arg(long)]
    dtype: Option<Precision>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Precision {
    F32,
    F64,
}

impl PrecisionOption {
    /// The dtype that arrays are solved in. As in NumPy, integers and bools count as f64.
    pub fn common_dtype(&self, arrays: &[&MatrixFile]) -> DType {
        let is_complex = arrays.iter().any(|array| array.is_complex());
        let is_narrow = |array: &&MatrixFile| matches!(array.dtype(), DType::F16 | DType::F32 | DType::C32);
        let usual = if arrays.iter().all(is_narrow) { Precision::F32 } else { Precision::F64 };
        match (self.dtype.unwrap_or(usual), is_complex) {
            (Precision::F32, false) => DType::F32,
            (Precision::F64, false) => DType::F64,
            (Precision::F32, true) => DType::C32,
            (Precision::F64, true) => DType::C64,
        }
    }
}

/// The numbers in the bytes of a real array that is computed in `dtype`.
pub fn parts(dtype: DType, data: &[u8]) -> Vec<f64> {
    match dtype {
        DType::F32 | DType::C32 => {
            data.as_chunks().0.iter().map(|&part| f32::from_ne_bytes(part).into()).collect()
        }
        _ => data.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect(),
    }
}
