//! Ops on whole rows: softmax, norms, losses and scans, each as one kernel.
//!
//! ```
//! use kernsmith::{Device, Float, Row, op};
//!
//! /// Scales each row to length 1, and gives the length that it had.
//! #[op]
//! fn normalize<T: Float>(x: Row<T>) -> (Row<T>, T) {
//!     let length = (x * x).sum().sqrt();
//!     (x / length, length)
//! }
//!
//! let x = Device::best()?.upload(&[3.0f32, 4.0, 4.0, 3.0], [2, 2])?;
//! let (unit, lengths) = normalize(&x)?; // along the last axis
//! assert_eq!((unit.to_vec()?, lengths.to_vec()?), (vec![0.6, 0.8, 0.8, 0.6], vec![5.0, 5.0]));
//!
//! let (_, of_columns) = normalize::lazy(&x).over([0]).run()?;
//! assert_eq!(of_columns.to_vec()?, [5.0, 5.0]);
//! assert_eq!(normalize::scalar(&[0.0f32, 2.0])?, (vec![0.0, 1.0], 2.0));
//! # Ok::<(), kernsmith::Error>(())
//! ```
//!
//! Operators, casts, methods of numbers and calls of elementwise ops apply to each element of a [`Row`](crate::Row).
//! These work along it:
//!
//! | method | gives |
//! |---|---|
//! | `sum`, `prod`, `mean`, `var`, `max`, `min`, `logsumexp`, `any`, `all` | one number |
//! | `argmax`, `argmin` | a position, as an `i64` |
//! | `cumsum`, `cumprod` | a row |
//! | `len`, `positions` | a `u64`, and a row of them from 0 |
//! | `x[i]` | one element |
//! | `fold(identity, op)` | one state, which may be a tuple |
//! | `scan`, `scan_exclusive`, `rscan`, `rscan_exclusive`, each with `(identity, op)` | a row of states |
//!
//! `docs/rows.md` in the repository is the reference.

mod call;
mod functions;
pub(crate) mod lazy;
#[doc(hidden)]
pub mod methods;
mod options;

#[cfg(feature = "gemm")]
pub(crate) use call::Checked;
pub(crate) use call::{check_lengths, launch};
pub(crate) use functions::text_functions;
pub use lazy::Lazy;
pub(crate) use options::{LENGTHS, Options};

use crate::family::Recorder;
use crate::ops::Results;
use crate::{Arg, Op, Precision, Result, schedule};

/// What a row op or a derivative gives for these arguments.
pub(crate) fn results(op: &Op, args: &[Arg]) -> Result<Results> {
    op.1.check(op)?;
    op.check_arity(args, false)?;
    if op.is_scheduled() {
        schedule::results(op, args)
    } else {
        Ok(call::Checked::new(op, args, &[])?.results())
    }
}

pub(crate) fn record(op: &Op, args: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
    op.1.check(op)?;
    let (inputs, outputs) = args.split_at(op.check_arity(args, true)?);
    if op.is_scheduled() {
        return schedule::record(op, inputs, outputs, recorder);
    }
    call::Checked::new(op, inputs, outputs)?.record(None, recorder)
}
