//! What `factor` and `lstsq` share: arrays as batches of matrices, and an account of each item.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kernsmith::linalg::Status;
use kernsmith::{Arg, DType, Device, Tensor, catalog};
use serde_json::{Value, json};

use crate::npy;

const MAX_EMPTY_EXTENT: usize = 1 << 16;

/// A file's array, in row-major order.
pub struct Dense {
    pub dtype: DType,
    pub shape: Vec<usize>,
    data: Vec<u8>,
}

impl Dense {
    pub fn read(path: &Path) -> Result<Dense> {
        let read = || npy::parse_row_major(fs::read(path)?);
        let (dtype, shape, data) = read().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Dense { dtype, shape, data })
    }

    /// The batch axes, and the rows and columns.
    pub fn as_matrices(&self, path: &Path) -> Result<(&[usize], [usize; 2])> {
        let split = self.shape.split_last_chunk().map(|(batch, &sizes)| (batch, sizes));
        split.with_context(|| {
            format!(
                "{} must hold a matrix or a batch of them, and its shape is {:?}",
                path.display(),
                self.shape
            )
        })
    }

    pub fn upload(&self, device: &Device, dtype: DType, shape: [usize; 3]) -> Result<Tensor> {
        // Nothing else bounds the work that a file of no elements can ask for.
        let claimed = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)));
        ensure!(
            !self.data.is_empty() || claimed.is_some_and(|count| count <= MAX_EMPTY_EXTENT),
            "the array {:?} is empty, and its other axes multiply to more than the limit of {MAX_EMPTY_EXTENT}",
            self.shape
        );
        let stored = device.upload_bytes(&self.data, self.dtype, shape)?;
        if self.dtype == dtype {
            return Ok(stored);
        }
        let mut cast = device.zeros_of(dtype, shape)?;
        catalog::cast::op().run(&mut [Arg::from(&stored), Arg::from(&mut cast)])?;
        Ok(cast)
    }
}

/// The dtype that arrays are solved in. As in NumPy, integers and bools count as f64.
pub fn common_dtype(arrays: &[&Dense]) -> DType {
    let is_complex = arrays.iter().any(|array| matches!(array.dtype, DType::C32 | DType::C64));
    let is_single = arrays.iter().all(|array| matches!(array.dtype, DType::F16 | DType::F32 | DType::C32));
    [[DType::F64, DType::F32], [DType::C64, DType::C32]][usize::from(is_complex)][usize::from(is_single)]
}

/// The real numbers in the bytes of a float or complex array.
pub fn parts(dtype: DType, data: &[u8]) -> Vec<f64> {
    match dtype {
        DType::F32 | DType::C32 => {
            data.as_chunks().0.iter().map(|&part| f32::from_ne_bytes(part).into()).collect()
        }
        _ => data.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect(),
    }
}

/// Row-major values as lists of lists. With no axes it is the one value, and with no values an empty list.
pub fn nested<T: Clone + Into<Value>>(shape: &[usize], values: &[T]) -> Value {
    match (shape, values) {
        (_, []) => json!([]),
        ([], [value, ..]) => value.clone().into(),
        ([size, rest @ ..], _) => values.chunks(values.len() / size).map(|part| nested(rest, part)).collect(),
    }
}

/// Each item's status for the JSON. Bad items draw a warning, or an error if there is no other kind.
pub fn account(batch: &[usize], statuses: &[Status]) -> Result<Value> {
    let mut bad = statuses.iter().enumerate().filter(|(_, status)| **status != Status::Ok);
    if let Some((first, _)) = bad.next() {
        let (count, cause) =
            (1 + bad.count(), "not finite: the input holds NaN or infinity, or the work on it overflows");
        ensure!(
            count < statuses.len(),
            "{} is {cause}",
            if count == 1 { "the result" } else { "every result" }
        );
        tracing::warn!("{count} of {} items, from item {first} on, are {cause}", statuses.len());
    }
    let name = |status: &Status| if *status == Status::Ok { "ok" } else { "not finite" };
    Ok(nested(batch, &statuses.iter().map(name).collect::<Vec<_>>()))
}
