//! Devices, memory, compilers and caches. Nothing here knows one family of kernels from another.
//!
//! This crate is internal to [kernsmith](https://docs.rs/kernsmith), and only what that crate re-exports
//! is stable.

mod cache;
mod compile;
mod config;
mod cuda;
mod device;
pub mod element;
mod error;
pub mod file;
mod host;
pub mod memory;
pub mod nvidia;
pub mod process;

pub use cache::{Bundle, Cache, CacheStats, Counters, Record};
pub use compile::{Compiler, Inspection, Stats, Tool};
pub use config::Config;
pub use cuda::{Driver, failed_to};
pub use device::{Device, Graph, Warming, graph, launch, tuner};
pub use error::{Error, Result};
pub use host::{Fault, FaultKind};
