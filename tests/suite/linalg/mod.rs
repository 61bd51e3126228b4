//! Householder QR and least squares, held to LAPACK's ratios.

mod cusolver;
mod kernels;
mod lstsq;
mod oracle;
mod qr;
mod refusals;
mod steps;
mod stored;
