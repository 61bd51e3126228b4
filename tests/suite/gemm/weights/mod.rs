//! Integers in groups, GGUF's formats and an author's own.

mod conversions;
mod cuts;
mod models;
mod products;
pub mod sample;
