//! Block-scaled GEMM: checks its operands, chooses its kernels and writes them.
//!
//! `D = A Bᵀ`, where A is `[M, K]`, B is `[N, K]`, and either may have a batch in front.

mod convert;
mod epilogue;
mod format;
mod hopper;
mod instance;
mod matrix;
mod operands;
mod portable;
mod product;

pub use convert::Conversion;
pub use epilogue::Activation;
pub use format::{Code, Format, Scaling};
pub use matrix::{Field, Matrix};
pub use operands::{Operands, Part, Side};
pub use product::{Choice, Kernel, Product, ROW_UNIT};
