//! Sparse least squares.

use anyhow::Result;
use kernsmith::linalg::Solution;
use kernsmith::sparse::{Analysis, Factor, Options, Pattern};
use kernsmith::{DType, Tensor};

use super::Fitting;
use super::contents::Dense;
use crate::mtx::Matrix;

/// `b` is `[items, m, sides]`, in `dtype`.
pub fn solve(a: &Matrix, b: &Tensor, dtype: DType, fitting: Fitting, is_shortest: bool) -> Result<Solution> {
    let device = b.device();
    let count = a.values.len();
    let values = Dense::holding(a.dtype, &[count], &a.values).upload(device, dtype, [1, 1, count])?;
    let values = values.reshape([count])?;
    let analysis = Analysis::new(device, &Pattern::triplets(a.shape, &a.rows, &a.columns)?, &Options::new())?;

    let mut factor = analysis.factor(&values);
    factor = fitting.tolerance.into_iter().fold(factor, Factor::tolerance);
    factor = fitting.damping.into_iter().fold(factor, Factor::damping);
    factor = fitting.weights.iter().fold(factor, Factor::weights);
    let qr = factor.run()?;
    Ok(if is_shortest { qr.solve_shortest(b)? } else { qr.solve(b)? })
}
