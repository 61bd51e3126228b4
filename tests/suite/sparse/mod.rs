//! Sparse QR, held to LAPACK's ratios and to dense QR.

mod collection;
mod dense_rows;
mod factors;
#[cfg(feature = "solver")]
pub mod fitting;
mod jobs;
mod matrix;
mod orderings;
#[cfg(feature = "solver")]
mod rank;
mod ratios;
mod refusals;
