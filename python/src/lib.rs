//! kernsmith's ops on Python's arrays.
//!
//! An extension of your own hands an op to Python as an [`Op`]:
//!
//! ```ignore
//! module.add("swiglu", kernsmith_python::Op::from(swiglu::op()))?;
//! ```
//!
//! A [`Call`] gives views of arrays, for anything else that kernsmith does. `docs/python.md` in the repository is the reference.

mod array;
mod call;
mod devices;
mod error;
mod framework;
#[cfg(feature = "gemm")]
mod matrix;
mod op;
#[cfg(feature = "package")]
mod package;
mod torch;

pub use call::Call;
pub use devices::configure;
pub use error::Raise;
pub use op::Op;
