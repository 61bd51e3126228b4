//! What requests give back. Each has a status for each batch entry, also if there is only one. What an entry with a bad
//! status holds means nothing, unless it is only singular.

use super::{Array, Field};
use crate::linalg::{Status, Triangle};

/// How much of an orthogonal factor is wanted. For an `[m, n]` matrix, `k` is `min(m, n)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Vectors {
    /// None of it.
    None,
    /// Its first `k` vectors.
    Thin,
    /// All of it, which is square.
    Full,
}

/// `a = q r`
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Qr<T> {
    /// `[m, k]` or `[m, m]`, with orthonormal columns, if it was wanted.
    pub q: Option<Array<T>>,
    /// Upper triangular with a real diagonal: `[m, n]` beside a full `q`, and otherwise `[k, n]`.
    pub r: Array<T>,
    /// Of each batch entry.
    pub statuses: Vec<Status>,
}

/// The answer to least-squares problems.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit<T: Field> {
    /// The shortest solutions that fit best.
    pub x: Array<T>,
    /// The 2-norm of `b - a x` for each right-hand side. It has the weights, and not the damping.
    pub residual: Array<T::Real>,
    /// Of each batch entry.
    pub rank: Vec<usize>,
    /// An estimate of each batch entry's [condition number](crate::linalg::Solution::condition).
    pub condition: Vec<T::Real>,
    /// Of each batch entry.
    pub statuses: Vec<Status>,
}

/// `a = P L U`, in LAPACK's packed form.
#[derive(Clone, Debug)]
pub struct Lu<T> {
    pub(super) factors: Array<T>,
    pub(super) pivots: Array<i32>,
    pub(super) statuses: Vec<Status>,
}

impl<T> Lu<T> {
    /// U on and above the diagonal, and L below it without its ones.
    pub fn factors(&self) -> &Array<T> {
        &self.factors
    }

    /// Row `j` was swapped with row `pivots[j] - 1`, in that order.
    pub fn pivots(&self) -> &Array<i32> {
        &self.pivots
    }

    /// Of each batch entry.
    pub fn statuses(&self) -> &[Status] {
        &self.statuses
    }
}

/// `a = L L^H` or `a = U^H U`
#[derive(Clone, Debug)]
pub struct Cholesky<T> {
    pub(super) factor: Array<T>,
    pub(super) triangle: Triangle,
    pub(super) statuses: Vec<Status>,
}

impl<T> Cholesky<T> {
    /// L or U, with zeros in the other triangle.
    pub fn factor(&self) -> &Array<T> {
        &self.factor
    }

    /// Which of the two it is.
    pub fn triangle(&self) -> Triangle {
        self.triangle
    }

    /// Of each batch entry.
    pub fn statuses(&self) -> &[Status] {
        &self.statuses
    }
}

/// The answer to linear systems.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solved<T> {
    /// In the shape of `b`, after the factors' batch axis if only they have one.
    pub x: Array<T>,
    /// Of each batch entry: its factors', if that is bad.
    pub statuses: Vec<Status>,
}

/// `a = u diag(s) vh`
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Svd<T: Field> {
    /// `[m, k]` or `[m, m]`, if vectors were wanted.
    pub u: Option<Array<T>>,
    /// The `k` singular values, descending.
    pub s: Array<T::Real>,
    /// `[k, n]` or `[n, n]`, likewise.
    pub vh: Option<Array<T>>,
    /// Of each batch entry.
    pub statuses: Vec<Status>,
}

/// `a = vectors diag(values) vectors^H`
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Eigh<T: Field> {
    /// Ascending.
    pub values: Array<T::Real>,
    /// A column for each value, if they were wanted.
    pub vectors: Option<Array<T>>,
    /// Of each batch entry.
    pub statuses: Vec<Status>,
}
