//! The generated routines, held to LAPACK's ratios.

mod cusolver;
mod kernels;
mod lstsq;
pub mod oracle;
mod qr;
mod refusals;
mod small;
mod steps;
pub mod stored;
