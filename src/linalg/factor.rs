//! The factorisations of small matrices.

use super::routine::Routine;
use super::small::Small;
use super::{Job, Transpose, Triangle};
use crate::Arg;

fn job<'a>(small: Small, args: impl Into<Vec<Arg<'a>>>) -> Job<'a> {
    Job::of(Routine::Small(small), args)
}

/// Factors each matrix of up to 64 x 64 as P L U in place, with partial pivoting.
///
/// L's unit diagonal is not stored. `pivots` is `min(m, n)` of `i32`: row `j` was swapped with row `pivots[j] - 1`, in
/// that order. `status` gets each matrix's [code](super::Status).
pub fn getrf<'a>(a: impl Into<Arg<'a>>, pivots: impl Into<Arg<'a>>, status: impl Into<Arg<'a>>) -> Job<'a> {
    job(Small::Getrf, [a.into(), pivots.into(), status.into()])
}

/// Overwrites each column of the matrices `b` by its solution, under a form of what [`getrf`] factored.
pub fn getrs<'a>(
    transpose: Transpose,
    factors: impl Into<Arg<'a>>,
    pivots: impl Into<Arg<'a>>,
    b: impl Into<Arg<'a>>,
) -> Job<'a> {
    job(Small::Getrs(transpose), [factors.into(), pivots.into(), b.into()])
}

/// Overwrites one triangle of each Hermitian matrix of up to 64 x 64 by its Cholesky factor. The other is not touched.
///
/// `status` gets each matrix's [code](super::Status).
pub fn potrf<'a>(triangle: Triangle, a: impl Into<Arg<'a>>, status: impl Into<Arg<'a>>) -> Job<'a> {
    job(Small::Potrf(triangle), [a.into(), status.into()])
}

/// Overwrites each column of the matrices `b` by its solution, under what [`potrf`] factored.
pub fn potrs<'a>(triangle: Triangle, factor: impl Into<Arg<'a>>, b: impl Into<Arg<'a>>) -> Job<'a> {
    job(Small::Potrs(triangle), [factor.into(), b.into()])
}

/// Finds the real eigenvalues, ascending, and the eigenvectors, as columns, of Hermitian matrices of up to 64 x 64.
///
/// It reads one triangle of `a`. `status` gets each matrix's [code](super::Status).
pub fn eigh<'a>(
    triangle: Triangle,
    a: impl Into<Arg<'a>>,
    values: impl Into<Arg<'a>>,
    vectors: impl Into<Arg<'a>>,
    status: impl Into<Arg<'a>>,
) -> Job<'a> {
    job(Small::Eigh(triangle), [a.into(), values.into(), status.into(), vectors.into()])
}

/// [`eigh`] without the vectors.
pub fn eigvalsh<'a>(
    triangle: Triangle,
    a: impl Into<Arg<'a>>,
    values: impl Into<Arg<'a>>,
    status: impl Into<Arg<'a>>,
) -> Job<'a> {
    job(Small::Eigvalsh(triangle), [a.into(), values.into(), status.into()])
}

/// Factors each `[m, n]` matrix as `u diag(s) vh`, where `k = min(m, n)` is at most 64. The real `s` descends.
///
/// `u` is `[m, k]` or `[m, m]`, and `vh` is `[k, n]` or `[n, n]`. `status` gets each matrix's [code](super::Status).
pub fn svd<'a>(
    a: impl Into<Arg<'a>>,
    u: impl Into<Arg<'a>>,
    s: impl Into<Arg<'a>>,
    vh: impl Into<Arg<'a>>,
    status: impl Into<Arg<'a>>,
) -> Job<'a> {
    job(Small::Svd, [a.into(), s.into(), status.into(), u.into(), vh.into()])
}

/// [`svd`] without the vectors.
pub fn svdvals<'a>(a: impl Into<Arg<'a>>, s: impl Into<Arg<'a>>, status: impl Into<Arg<'a>>) -> Job<'a> {
    job(Small::Svdvals, [a.into(), s.into(), status.into()])
}
