use std::fmt;

use crate::{OpError, Result, Tensor};

/// How one entry of a batch fared. On a device it is an `i32`, which is zero for success and otherwise for
/// [`Status::from_code`] to read. Positions count from 1, as LAPACK's do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// Its answer stands.
    Ok,
    /// It holds NaN or infinity, or its answer or a step toward that overflows.
    NotFinite,
    /// An iteration did not settle, or a least-squares solution cannot be vouched for.
    NotConverged,
    /// An LU factorisation is complete and right, but nothing can be solved with it.
    Singular {
        /// The first element of U's diagonal that is exactly zero.
        at: usize,
    },
    /// A Cholesky factorisation broke down.
    NotPositiveDefinite {
        /// The order of the first leading block that is not positive definite.
        at: usize,
    },
}

// A code is a kind in its low bits, and a position above them. templates/linalg/status.cuh writes them.
const KIND_BITS: u32 = 8;
const OK: i32 = 0;
const NOT_FINITE: i32 = 1;
const NOT_CONVERGED: i32 = 2;
const SINGULAR: i32 = 3;
const NOT_POSITIVE_DEFINITE: i32 = 4;

impl Status {
    /// The status that a routine wrote as `code`, if any does.
    pub fn from_code(code: i32) -> Option<Status> {
        let kind = code & ((1 << KIND_BITS) - 1);
        let position = usize::try_from(code >> KIND_BITS).ok()?;
        match (kind, position) {
            (OK, 0) => Some(Status::Ok),
            (NOT_FINITE, 0) => Some(Status::NotFinite),
            (NOT_CONVERGED, 0) => Some(Status::NotConverged),
            (SINGULAR, at @ 1..) => Some(Status::Singular { at }),
            (NOT_POSITIVE_DEFINITE, at @ 1..) => Some(Status::NotPositiveDefinite { at }),
            _ => None,
        }
    }

    /// The inverse of [`Status::from_code`].
    #[cfg(feature = "sparse")]
    pub(crate) fn code(self) -> i32 {
        match self {
            Status::Ok => OK,
            Status::NotFinite => NOT_FINITE,
            Status::NotConverged => NOT_CONVERGED,
            Status::Singular { at } => (at as i32) << KIND_BITS | SINGULAR,
            Status::NotPositiveDefinite { at } => (at as i32) << KIND_BITS | NOT_POSITIVE_DEFINITE,
        }
    }

    pub(crate) fn download(codes: &Tensor<i32>) -> Result<Vec<Status>> {
        Status::decode(codes.to_vec()?)
    }

    pub(crate) fn decode(codes: Vec<i32>) -> Result<Vec<Status>> {
        let decode = |code| {
            let unknown = || OpError::misuse("status", format!("no routine writes the code {code}")).into();
            Status::from_code(code).ok_or_else(unknown)
        };
        codes.into_iter().map(decode).collect()
    }
}

/// Such as `ok` or `singular at 3`.
impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Status::Ok => f.write_str("ok"),
            Status::NotFinite => f.write_str("not finite"),
            Status::NotConverged => f.write_str("not converged"),
            Status::Singular { at } => write!(f, "singular at {at}"),
            Status::NotPositiveDefinite { at } => write!(f, "not positive definite at {at}"),
        }
    }
}
