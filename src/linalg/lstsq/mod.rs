//! Least squares as a routine: its operands, and its launches.

mod launches;
mod routine;

pub(super) use routine::Lstsq;
#[cfg(feature = "solver")]
pub(super) use routine::Portion;
#[cfg(any(feature = "solver", feature = "sparse"))]
pub(crate) use routine::form_of_b;
