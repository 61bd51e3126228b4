//! Sparse least squares.

use anyhow::Result;
use kernsmith::linalg::Solution;
use kernsmith::sparse::{Analysis, Options, Pattern};
use kernsmith::{DType, Tensor};

use super::Fitting;
use super::matrix_file::DenseArray;
use crate::mtx::Matrix;

/// `b` is `[batch, m, nrhs]`, in `dtype`.
pub fn solve(a: &Matrix, b: &Tensor, dtype: DType, fitting: Fitting, is_shortest: bool) -> Result<Solution> {
    let device = b.device();
    let count = a.values.len();
    let values = DenseArray::holding(a.dtype, &[count], &a.values).upload(device, dtype, [1, 1, count])?;
    let values = values.reshape([count])?;
    let analysis = Analysis::new(device, &Pattern::triplets(a.shape, &a.rows, &a.columns)?, &Options::new())?;

    let mut factor = analysis.factor(&values);
    if let Some(tolerance) = fitting.tolerance {
        factor = factor.tolerance(tolerance);
    }
    if let Some(damping) = fitting.damping {
        factor = factor.damping(damping);
    }
    if let Some(weights) = &fitting.weights {
        factor = factor.weights(weights);
    }
    let qr = factor.run()?;
    Ok(if is_shortest { qr.solve_shortest(b)? } else { qr.solve(b)? })
}
