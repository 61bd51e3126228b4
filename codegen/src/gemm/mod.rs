//! Block-scaled GEMM: checks its operands, chooses its kernels and writes them.
//!
//! `D = A Bᵀ`, where A is `[M, K]`, B is `[N, K]`, and either may have a batch in front.

mod activation;
mod block_format;
mod code;
mod convert;
mod epilogue;
mod expand;
mod format;
mod hopper;
mod inputs;
mod instance;
mod kernel;
mod matrix;
mod members;
mod mixed;
mod operands;
mod portable;
mod product;
mod rescale;
mod routing;
mod scaling;
mod sink;
mod sizes;
mod user_op;
mod weights;

pub use activation::Activation;
pub use block_format::BlockFormat;
pub use code::Code;
pub use convert::Conversion;
pub use format::Format;
pub use inputs::output_shape;
pub use kernel::Kernel;
pub use matrix::{Field, Matrix};
pub use operands::{Gating, Operands, Part, Side};
pub use product::{Choice, Product, ROW_UNIT};
pub use scaling::{Grouping, Offset, Scaling};
pub use sink::QuantizingSink;
pub use sizes::Constants;
