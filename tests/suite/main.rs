//! The integration tests. They run on whichever device `KERNSMITH_DEVICE` names.
//!
//! Tests that need a GPU are ignored; on one, add `--include-ignored`.

#[cfg(feature = "attention")]
mod attention;
#[cfg(feature = "gemm")]
mod bad_indices;
mod builtins;
mod bundles;
mod checker;
mod compilers;
mod derivatives;
mod family;
#[cfg(feature = "gemm")]
mod gemm;
mod graphs;
mod indexing;
mod inspection;
mod interop;
mod jit;
mod kernels;
mod layouts;
#[cfg(feature = "linalg")]
mod linalg;
mod manual;
mod many;
mod ops;
mod parameters;
#[cfg(target_os = "linux")]
mod process;
mod reductions;
mod refusals;
mod rows;
#[cfg(feature = "solver")]
mod solver;
#[cfg(feature = "sparse")]
mod sparse;
mod specializing;
mod speed;
mod strided;
mod subviews;
mod support;
mod views;
mod webgpu;
