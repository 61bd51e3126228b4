//! What every family hands to the runtime: a kernel's name and text, and a launch's shape and parameters.

mod launch;
mod sku;
mod source;
mod target;

pub use launch::{Dims, Geometry, IndexCheck, Launchable, MAX_PARAMETERS, Parameters, TensorMap};
pub use sku::{Sku, Spec};
pub(crate) use source::render;
pub use source::{Header, Source};
pub use target::Target;
