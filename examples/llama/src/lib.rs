//! A Llama-style language model on kernsmith's kernels alone.

#![forbid(unsafe_code)]

mod config;
mod files;
mod generator;
mod model;
mod ops;
mod text;
mod weight;

pub use config::Config;
pub use files::find_folder;
pub use generator::{Generator, Sampling};
pub use model::Model;
pub use text::Text;
