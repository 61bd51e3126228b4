//! What `factor` and `lstsq` share.

mod matrix_file;
pub mod sparse;
mod statuses;

use anyhow::{Context, Result};
use kernsmith::solver::{Array, Solver};
use kernsmith::{Device, Element, Tensor, catalog};
pub use matrix_file::{MatrixFile, PrecisionOption, parts};
pub use statuses::{nested, report_statuses};

/// The options of a least-squares problem.
pub struct Fitting {
    pub tolerance: Option<f64>,
    /// Real, and `[batch, rows]`.
    pub weights: Option<Tensor>,
    pub damping: Option<f64>,
}

/// Lends a solver, and sees its worker end, however long any request that `work` leaves behind takes.
pub fn with_solver<R>(device: &Device, work: impl FnOnce(&Solver) -> Result<R>) -> Result<R> {
    let solver = Solver::new(device)?;
    let outcome = work(&solver);
    solver.shutdown().wait();
    outcome
}

/// Calls a generic function with the type of a dtype from [`PrecisionOption::common_dtype`].
macro_rules! with_field {
    ($dtype:expr, $function:ident $arguments:tt) => {
        match $dtype {
            kernsmith::DType::F32 => $function::<f32> $arguments,
            kernsmith::DType::C32 => $function::<kernsmith::Complex32> $arguments,
            kernsmith::DType::C64 => $function::<kernsmith::Complex64> $arguments,
            _ => $function::<f64> $arguments,
        }
    };
}
pub(crate) use with_field;

/// An answer on the device, as a row-major tensor.
pub fn row_major<T: Element>(array: &Array<T>) -> Result<Tensor> {
    Ok(catalog::copy(array.view().context("the answer has left the device")?)?.into_dyn())
}
