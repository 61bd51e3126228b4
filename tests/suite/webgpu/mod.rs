//! What is particular to the WebGPU back end. The other modules run on it too, if `KERNSMITH_DEVICE` names it.

#[cfg(feature = "sparse")]
mod algebra;
mod interop;
mod limits;
#[cfg(feature = "gemm")]
mod products;
mod refusals;

use kernsmith::Device;

use crate::support::{config, device, is_webgpu};

/// The device under test if that is WebGPU, and else the first adapter. It has reports of its own.
fn adapter() -> Device {
    if is_webgpu() { device().on_new_stream() } else { Device::open(&config().device("webgpu")) }.unwrap()
}

/// One with only what every adapter has.
fn baseline() -> Device {
    Device::open(&config().device("webgpu-baseline")).unwrap()
}
