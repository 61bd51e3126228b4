//! Sparse QR, held to LAPACK's ratios and to dense QR.

mod collection;
mod factors;
mod matrix;
mod orderings;
mod ratios;
mod refusals;
