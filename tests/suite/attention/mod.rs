//! Attention, against plain loops in f64.

mod caches;
pub mod kernels;
mod oracle;
mod refusals;
mod scores;
mod shapes;
