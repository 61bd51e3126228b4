//! Devices, memory, compilers and caches. Nothing here knows one family of kernels from another.
//!
//! This crate is internal to [kernsmith](https://docs.rs/kernsmith), and only what that crate re-exports
//! is stable.

mod backend;
mod cache;
mod compile;
mod config;
mod device;
pub mod element;
mod error;
pub mod file;
pub mod memory;
pub mod nvidia;
pub mod process;

pub use backend::adapter::Adapter;
pub use backend::cuda::{Driver, failed_to};
pub use backend::host::{Fault, FaultKind};
pub use cache::{Bundle, Cache, CacheStats, Counters, Record};
pub use compile::{Compiler, Inspection, Stats, Tool};
pub use config::Config;
pub use device::{Device, Graph, Warming, graph, launch, specializing, tuner};
pub use error::{Error, Result};
#[cfg(feature = "webgpu")]
pub use wgpu;
