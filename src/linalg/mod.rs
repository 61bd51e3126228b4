//! QR and least squares for batches of matrices; and for small ones LU, Cholesky, singular values and eigenvalues.
//!
//! The routines have LAPACK's names and packed form, for `f32`, `f64`, `Complex32` and `Complex64`. A matrix is
//! `[rows, columns]` and a batch `[batch, rows, columns]`, with any strides. An input with one batch entry serves the
//! whole batch.
//!
//! ```
//! use kernsmith::Device;
//! use kernsmith::linalg::{Side, Transpose, geqrf, ormqr};
//!
//! let device = Device::best()?;
//! let mut a = device.upload(&[3.0f64, 1.0, 4.0, 2.0], [1, 2, 2])?;
//! let mut tau = device.zeros::<f64>([1, 2])?;
//! geqrf(&mut a, &mut tau).run()?; // R is now in the upper triangle, and Q's reflectors below it
//!
//! let mut b = device.upload(&[3.0f64, 4.0], [1, 2, 1])?;
//! ormqr(Side::Left, Transpose::Conjugate, &a, &tau, &mut b).run()?;
//! assert_eq!((a.to_vec()?[0], b.to_vec()?[0]), (-5.0, -5.0));
//! # Ok::<(), kernsmith::Error>(())
//! ```
//!
//! Each routine gives a [`Job`], which can be run, planned, or lent a workspace.

mod factor;
mod job;
mod launches;
mod least_squares;
mod lstsq;
mod options;
mod qr;
mod routine;
mod signature;
mod small;
mod status;
mod steps;

pub use crate::family::reachable;
pub use factor::{eigh, eigvalsh, getrf, getrs, potrf, potrs, svd, svdvals};
pub use job::{Call, Job, Plan};
pub use kernsmith_codegen::linalg::Triangle;
pub use least_squares::{LeastSquares, Solution, lstsq};
#[cfg(any(feature = "solver", feature = "sparse"))]
pub(crate) use lstsq::form_of_b;
pub use options::{Side, Transpose};
pub use qr::{extract_r, geqrf, orgqr, orgqr as ungqr, ormqr, ormqr as unmqr};
pub use status::Status;
#[cfg(feature = "solver")]
pub(crate) use steps::intake;
pub use steps::{extract_v, larf, larfb, larfg, larft};
