//! The kernels of the WebGPU back end, which are shaders in WGSL.
//!
//! A family checks its operands as for any device. It then calls one of the functions here, which chooses the shaders
//! and gives them to an [`Encoder`].

mod elementwise;
mod index;
mod interface;
#[cfg(feature = "linalg")]
pub mod linalg;
mod link;
mod ops;
mod probe;
#[cfg(feature = "gemm")]
mod product;
mod reduce;
mod rows;
mod shader;
mod sort;
mod space;
mod team;

pub use elementwise::elementwise;
pub use index::index;
pub use interface::{BINDING_ALIGNMENT, Header, MEMORY_BINDINGS, SHARED_BINDING, Window};
pub use link::{NEEDS_DOUBLES, PRELUDE};
pub use probe::{OVERRIDES, probe};
#[cfg(feature = "gemm")]
pub use product::product;
pub use reduce::reduce;
pub use rows::rows;
pub use shader::{Encoder, Shader};
pub use sort::sort;
