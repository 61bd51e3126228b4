//! Declare an op in a few lines of Rust, and run it as a CUDA kernel that is compiled when first needed.
//!
//! ```
//! use kernsmith::{Device, Float, op};
//!
//! /// The gate of a SwiGLU layer.
//! #[op]
//! fn swiglu<T: Float>(gate: T, up: T) -> T {
//!     gate / (1.0 + (-gate).exp()) * up
//! }
//!
//! let device = Device::best()?; // a GPU if there is one, else the host
//! let gate = device.upload(&[0.0f32, 1.0, 2.0, 3.0], [2, 2])?;
//! let up = device.upload(&[1.0f32, 10.0], [2])?;
//! let y = swiglu(&gate, &up)?; // broadcasts; i32 tensors would not compile
//! assert!((y.to_vec()?[3] - swiglu::scalar(3.0f32, 10.0)).abs() < 1e-4);
//! # Ok::<(), kernsmith::Error>(())
//! ```
//!
//! | to | start at |
//! |---|---|
//! | write an elementwise op | [`macro@op`], and the [`catalog`] of ready ones |
//! | write a softmax, a norm, a loss or a scan | [`rows`] |
//! | get an op's gradients | [`Op::backward`], [`check_gradient`] |
//! | take an op or its dtypes from run time | [`Op`] |
//! | reduce, with an op fused in front | [`reduce`] |
//! | look up, scatter or join by index | [`index`] |
//! | sort, or find the top k | [`sort`] |
//! | run one op over many tensors | [`many`] |
//! | multiply matrices, from f64 to FP4 and integer weights | the `gemm` module, under the feature of that name |
//! | attend to a cache of keys, with an op on the scores | the `attention` module, likewise |
//! | factor batches of matrices, or solve least squares | the `linalg` module, likewise |
//! | hand a matrix of any size over, and await its factors | the `solver` module, likewise |
//! | factor a sparse matrix, or solve sparse least squares | the `sparse` module, likewise |
//! | load a model's quantised weights | `gemm::Checkpoint`, under the `checkpoint` feature |
//! | write a kernel in C++ | [`kernel!`] |
//! | add a family of kernels, with plans and tuning | [`family`] |
//! | use your own buffers and streams | [`Device::view`], [`Device::on_stream`] |
//! | replay many calls as a CUDA graph | [`Device::capture`] |
//! | run on any maker's GPU | [`Config::device`] and [`Adapter`], under the `webgpu` feature |
//! | read the PTX, or compile ahead of time | [`Plan`], [`Compiler`], [`Bundle`] |

// The macros name this crate by its path, also when the catalog uses them.
extern crate self as kernsmith;

#[cfg(feature = "attention")]
pub mod attention;
mod bounds;
pub mod catalog;
mod custom;
mod elementwise;
pub mod family;
#[cfg(feature = "gemm")]
pub mod gemm;
mod gradient;
pub mod index;
#[cfg(feature = "linalg")]
pub mod linalg;
pub mod many;
mod ops;
pub mod reduce;
pub mod rows;
mod schedule;
#[cfg(feature = "solver")]
pub mod solver;
pub mod sort;
#[cfg(feature = "sparse")]
pub mod sparse;
#[cfg(any(feature = "gemm", feature = "linalg"))]
mod steps;
mod value;

pub use bounds::{Bitwise, Float, Inexact, Integer, Number, Ordered, Real};
pub use cudarc;
pub use custom::{Extent, Launch};
pub use family::Precision;
pub use float8::{F8E4M3 as e4m3, F8E5M2 as e5m2};
pub use gradient::check_gradient;
pub use half::{bf16, f16};
pub use kernsmith_codegen::dtype::DType;
pub use kernsmith_codegen::kernel::{Limits, Sku, Target};
pub use kernsmith_codegen::layout::{Axes, Axis, Layout, LayoutError};
pub use kernsmith_codegen::op::OpError;
#[doc = include_str!("kernel.md")]
pub use kernsmith_macros::kernel;
#[doc = include_str!("op.md")]
pub use kernsmith_macros::op;
pub use kernsmith_runtime::element::{Dyn, Element, Scalar};
pub use kernsmith_runtime::memory::{Arg, Input, InputOr, Output, Tensor, View, ViewMut};
#[cfg(feature = "webgpu")]
pub use kernsmith_runtime::wgpu;
pub use kernsmith_runtime::{
    Adapter, Bundle, Cache, CacheStats, Compiler, Config, Counters, Device, Driver, Error, Fault, FaultKind,
    Graph, Inspection, Record, Result, Stats, Warming,
};
pub use num_complex::{Complex32, Complex64};
pub use ops::{Op, Plan};
pub use value::row::Row;

/// What the macros' output and the `kernsmith` program use. None of it is stable.
#[doc(hidden)]
pub mod __private {
    pub use kernsmith_codegen::custom::{Kernel, Passing, Template};
    pub use kernsmith_codegen::layout::MAX_RANK;
    pub use kernsmith_codegen::op::signature::{Projection, Type};
    pub use kernsmith_codegen::op::{Declaration, Definition};
    pub use kernsmith_runtime::Tool;
    pub use kernsmith_runtime::file::{Staged, destination};
    pub use kernsmith_runtime::nvidia::set_python_sites;

    pub use crate::custom::launch;
    #[cfg(feature = "checkpoint")]
    pub use crate::gemm::checkpoint::file::unframe;
    pub use crate::many::many;
    pub use crate::ops::{backward, counted, op};
    pub use crate::reduce::lazy::lazy;
    pub use crate::rows::lazy::lazy_rows;
    pub use crate::rows::methods;
    pub use crate::value::mapping::apply;
    pub use crate::value::row::{Condition, Extent, Fills, IsRow, element, extent, length, positions};
    pub use crate::value::sweep::{fold, merge, scan};
    pub use crate::value::table::{Checking, Checks, Table, checking_indices, entries, position, table};
    pub use crate::value::{Constant, Pair, Plain, Value, field_dtype, lift};
}

#[cfg(doctest)]
mod manual;
