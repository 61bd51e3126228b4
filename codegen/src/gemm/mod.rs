//! Block-scaled GEMM: checks its operands, chooses its kernels and writes them.
//!
//! `D = A Bᵀ`, where A is `[M, K]`, B is `[N, K]`, and either may have a batch in front.

mod activation;
mod convert;
mod epilogue;
mod format;
mod hopper;
mod inputs;
mod instance;
mod kernel;
mod matrix;
mod members;
mod operands;
mod portable;
mod product;
mod rescale;
mod routing;
mod sink;
mod sizes;
mod user_op;

pub use activation::Activation;
pub use convert::Conversion;
pub use format::{Code, Format, Scaling};
pub use inputs::output_shape;
pub use kernel::Kernel;
pub use matrix::{Field, Matrix};
pub use operands::{Gating, Operands, Part, Side};
pub use product::{Choice, Product, ROW_UNIT};
pub use sink::QuantizingSink;
pub use sizes::Constants;
