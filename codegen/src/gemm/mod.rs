//! Block-scaled GEMM: checks its operands, chooses its kernels and writes them.
//!
//! `D = A Bᵀ`, where A is `[M, K]`, B is `[N, K]`, and either may have batch axes in front.

mod activation;
mod arithmetic;
mod batch;
mod block_format;
mod choice;
mod code;
mod convert;
mod direct;
mod doubles;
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
mod relocation;
mod rescale;
mod routing;
mod scaling;
mod sink;
mod sizes;
mod split;
mod user_op;
mod weights;

pub use activation::Activation;
pub use arithmetic::{Arithmetic, MAX_I8_TERMS};
pub use batch::{Transfer, has_scattered_batch};
pub use block_format::BlockFormat;
pub use choice::Choice;
pub use code::Code;
pub use convert::Conversion;
pub use format::Format;
pub use inputs::output_shape;
pub use kernel::Kernel;
pub use matrix::{Field, Matrix};
pub use operands::{Gating, Operands, Part, Side};
pub use product::{Product, ROW_UNIT};
pub use scaling::{Grouping, Offset, Scaling};
pub use sink::QuantizingSink;
pub use sizes::Constants;
