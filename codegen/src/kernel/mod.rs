//! What every family hands to the runtime: a kernel's name and text, and a launch's shape and parameters.

mod launch;
mod limits;
mod parameters;
mod sku;
mod source;
mod target;

pub use launch::{Dims, Geometry, Launchable};
pub use limits::Limits;
pub use parameters::{
    IndexCheck, MAX_PARAMETER_BYTES, MAX_PARAMETERS, NumberSlot, Parameters, SavedParameters,
    TENSOR_MAP_BYTES, TensorMap,
};
pub use sku::{Sku, Spec};
pub use source::{Header, Source, render};
pub use target::Target;
