//! Decides which kernel serves a call, and writes its text.
//!
//! Everything here is pure: no CUDA, no files, no global state. This crate is internal to
//! [kernsmith](https://docs.rs/kernsmith), and only what that crate re-exports is stable.

pub mod custom;
pub mod dtype;
pub mod elementwise;
#[cfg(feature = "gemm")]
pub mod gemm;
pub mod kernel;
pub mod layout;
#[cfg(feature = "linalg")]
pub mod linalg;
pub mod memo;
pub mod op;
pub mod reduce;
mod text;
pub mod value;
