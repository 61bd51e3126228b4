//! Families: the forms that they all have, their plans, and one that is written outside the library.

#[cfg(all(feature = "gemm", feature = "sparse"))]
mod forms;
#[path = "../../../examples/stencil/kernel.rs"]
mod kernel;
mod outside;
mod plans;
mod slips;
#[path = "../../../examples/stencil/stencil.rs"]
mod stencil;
