//! Matrix products of floats of every width and of integers, with block scales and fused epilogues, and quantising.
//!
//! [`matmul`] makes `a` times `b` transposed, where `a` is `[M, K]` and `b` is `[N, K]`, as a linear layer has
//! its input and its weights. Scales lie as cuBLASLt has them.
//!
//! ```
//! use kernsmith::gemm::{Format, matmul, quantize};
//! use kernsmith::{DType, Device};
//!
//! let device = Device::best()?;
//! let x = device.upload(&[1.0f32; 2 * 256], [2, 256])?;
//! let w = device.upload(&[0.5f32; 3 * 256], [3, 256])?;
//! let bias = device.upload(&[1.0f32, 2.0, -200.0], [3])?;
//!
//! let (x, w) = (quantize(&x).run(Format::MXFP8)?, quantize(&w).run(Format::MXFP4)?);
//! let y = matmul(&x, &w).bias(&bias).relu().run(DType::F32)?;
//! assert_eq!(y.typed::<f32>()?.to_vec()?, [129.0, 130.0, 0.0, 129.0, 130.0, 0.0]);
//! # Ok::<(), kernsmith::Error>(())
//! ```
//!
//! Each `run` allocates its result. To write to memory of your own, to plan, or to be captured in a graph,
//! name the output with `to`, which gives a [`Job`].

mod call;
#[cfg(feature = "checkpoint")]
pub(crate) mod checkpoint;
mod convert;
#[cfg(feature = "nccl")]
pub mod distributed;
mod family;
mod fused;
mod job;
mod matmul;
mod matrix;
mod multiply;
mod row_sums;
mod shards;
mod task;

pub use call::Call;
#[cfg(feature = "checkpoint")]
pub use checkpoint::{Checkpoint, Linear};
pub use convert::{Dequantize, Quantize, dequantize, pack_scales, quantize, unpack_scales};
pub use fused::Quantizable;
pub use job::{Job, Plan};
pub use kernsmith_codegen::gemm::{BlockFormat, Code, Format, Gating, Grouping, Offset, Scaling};
pub use matmul::{Matmul, matmul};
pub use matrix::{Matrix, Quantized, block_format};
pub use shards::{Axis, join, split};

/// It tries the first 2^16 sizes of a range and the last few. That covers any range of M, unless there are groups or a
/// bias gradient. Cut other ranges to that length.
///
/// ```
/// use kernsmith::Target;
/// use kernsmith::gemm::{Format, Matrix, matmul, reachable};
///
/// let skus = reachable(Target::sm(90), [1..=4096], |sizes| {
///     let x = Matrix::described(Format::FP8_VEC128, [sizes[0], 7168])?;
///     let w = Matrix::described(Format::FP8_BLOCK128, [2048, 7168])?;
///     Ok(matmul(x, w).to(Matrix::described("bf16".parse()?, [sizes[0], 2048])?))
/// })?;
/// assert!(skus.len() <= 9); // at most one for each power of two from 16 on
/// # Ok::<(), kernsmith::Error>(())
/// ```
///
#[doc(inline)]
pub use crate::family::reachable;
