//! Sparse least squares, with a check that the answer is one.

use anyhow::{Result, ensure};
use kernsmith::linalg::Solution;
use kernsmith::sparse::{Analysis, Factor, Options, Pattern};
use kernsmith::{Complex64, DType, Tensor};

use super::Fitting;
use super::contents::{Dense, parts};
use crate::mtx::Matrix;

/// `b` is `[items, m, sides]`, in `dtype`.
///
/// A rank-deficient system keeps its first solution if that will do, as the shortest may need far more memory.
pub fn solve(a: &Matrix, b: &Tensor, dtype: DType, fitting: Fitting) -> Result<Solution> {
    let Fitting { tolerance, weights, damping } = fitting;
    ensure!(weights.is_none() && damping.is_none(), "a sparse A takes neither --weights nor --damping");
    let (device, count) = (b.device(), a.values.len());
    let values = Dense::holding(a.dtype, &[count], &a.values).upload(device, dtype, [1, 1, count])?;
    let analysis = Analysis::new(device, &Pattern::triplets(a.shape, &a.rows, &a.columns)?, &Options::new())?;
    let values = values.reshape([count])?;
    let qr = tolerance.into_iter().fold(analysis.factor(&values), Factor::tolerance).run()?;

    let epsilon = if dtype.real_part() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    let (given, limit) = (numbers(b)?, epsilon.sqrt().max(tolerance.unwrap_or(0.0)));
    let fits = |solution: &Solution| {
        Ok::<_, anyhow::Error>(slope(a, &given, &numbers(&solution.x)?, b.shape()[2]) <= limit)
    };
    let first = qr.solve(b)?;
    if fits(&first)? {
        return Ok(first);
    }
    let shortest = qr.solve_shortest(b)?;
    if !fits(&shortest)? {
        tracing::warn!("x fits badly, as A is nearer to a lower rank than was found; raise --tolerance");
    }
    Ok(shortest)
}

fn numbers(tensor: &Tensor) -> Result<Vec<Complex64>> {
    let parts = parts(tensor.dtype(), &tensor.to_bytes()?);
    Ok(parts
        .chunks(tensor.dtype().size() / tensor.dtype().real_part().size())
        .map(|x| Complex64::new(x[0], x.get(1).copied().unwrap_or(0.0)))
        .collect())
}

/// The most that `A^H (b - A x)` is of A's size times b's, which is rounding for a least-squares solution.
///
/// What is not finite has a status to say so, and counts for nothing here.
fn slope(a: &Matrix, b: &[Complex64], x: &[Complex64], sides: usize) -> f64 {
    let largest = |values: &[Complex64]| values.iter().map(Complex64::l1_norm).fold(0.0, f64::max);
    let length = |values: &[Complex64]| values.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt();
    let ([m, n], size) = (a.shape, largest(&a.values));
    let entries = || a.rows.iter().zip(&a.columns).zip(&a.values);
    let of_column = |number: usize| {
        let (item, side) = (number / sides, number % sides);
        let mut residual: Vec<Complex64> = (0..m).map(|i| b[(item * m + i) * sides + side]).collect();
        let scale = largest(&residual);
        entries().for_each(|((&i, &j), value)| residual[i] -= value * x[(item * n + j) * sides + side]);
        let mut gradient = vec![Complex64::default(); n];
        entries().for_each(|((&i, &j), value)| gradient[j] += (value / size).conj() * (residual[i] / scale));
        length(&gradient) / (m as f64).sqrt()
    };
    (0..b.len().checked_div(m).unwrap_or(0)).map(of_column).fold(0.0, f64::max)
}
