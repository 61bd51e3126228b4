//! What every family hands to the runtime: a kernel's name and text, and a launch's shape and parameters.

mod launch;
mod limits;
#[cfg(any(feature = "gemm", feature = "linalg"))]
mod packed;
mod parameter;
mod parameters;
mod sku;
mod source;
mod target;
mod type_layout;

pub use launch::{Dims, Geometry, Launchable};
pub use limits::Limits;
pub(crate) use limits::WARP_SIZE;
pub use parameter::{Address, Alarm, Parameter, Sink};
pub(crate) use parameters::PARAMETER_ALIGNMENT;
pub use parameters::{
    IndexCheck, MAX_PARAMETER_BYTES, MAX_PARAMETERS, NumberSlot, Parameters, SavedParameters,
    TENSOR_MAP_BYTES, TensorMap,
};
pub use sku::{Sku, Spec};
pub(crate) use source::extend;
pub use source::{Header, Source, render};
pub use target::Target;
pub use type_layout::TypeLayout;
#[cfg(any(feature = "gemm", feature = "linalg"))]
pub(crate) use {packed::Packed, parameter::passed_as};
