//! QR, least squares, LU, Cholesky, singular values and eigenvalues of any size, from any thread or task.
//!
//! A [`Solver`] is a handle on a worker thread. Each method takes over its matrices, and gives a [`Request`] to
//! await on any executor, or to [wait](Request::wait) for.
//!
//! ```
//! use kernsmith::Device;
//! use kernsmith::linalg::{Status, Transpose};
//! use kernsmith::solver::{Array, Solver};
//!
//! let solver = Solver::new(&Device::best()?)?;
//! let lu = solver.lu(Array::new(vec![0.0, 2.0, 4.0, 1.0], [2, 2])?).wait()?;
//! let solved = solver.lu_solve(&lu, Transpose::No, vec![6.0, 7.0]).wait()?;
//! assert_eq!((solved.x.to_vec()?, solved.statuses), (vec![1.0, 3.0], vec![Status::Ok]));
//! # Ok::<(), kernsmith::Error>(())
//! ```

mod answers;
mod array;
mod handle;
#[cfg(any(feature = "faer-0_24", feature = "ndarray-0_17"))]
mod interop;
mod library;
mod lifting;
mod lstsq;
mod matrices;
mod request;
mod route;
mod tasks;
mod unpack;
mod workbench;
mod worker;

pub use answers::{Cholesky, Eigh, Fit, Lu, Qr, Solved, Svd, Vectors};
pub use array::{Array, Field};
pub use handle::Solver;
pub use request::Request;
pub use route::{Plan, Route};
pub use unpack::Unpacked;
pub use worker::Shutdown;
