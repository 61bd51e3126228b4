//! The adapters that the WebGPU back end can use. A build without it has none.

use std::fmt;

/// A GPU, or a program that stands in for one, as WebGPU finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Adapter {
    /// Such as `NVIDIA H100 80GB HBM3`.
    pub model: String,
    /// The interface that it is reached by: `vulkan`, `metal` or `dx12`.
    pub api: &'static str,
    /// False if it runs on the CPU, as Mesa's lavapipe does.
    pub is_gpu: bool,
    /// Whether it can compute in `f64`.
    pub has_f64: bool,
}

impl Adapter {
    /// Whether this build has the `webgpu` feature.
    pub const IS_BUILT: bool = cfg!(feature = "webgpu");

    /// All that there are, the fastest kind first. `webgpu:N` is the one at position N.
    pub fn all() -> Vec<Adapter> {
        #[cfg(feature = "webgpu")]
        return super::webgpu::adapters().unwrap_or_default().iter().map(super::webgpu::describe).collect();
        #[cfg(not(feature = "webgpu"))]
        vec![]
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.is_gpu { "" } else { ", on the CPU" };
        let doubles = if self.has_f64 { "with" } else { "without" };
        write!(f, "{} ({}{place}, {doubles} f64)", self.model, self.api)
    }
}

/// A WebGPU device, as `KERNSMITH_DEVICE` names it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WebGpuChoice {
    pub ordinal: usize,
    /// Whether it has only what WebGPU promises of every adapter.
    pub is_baseline: bool,
}

impl fmt::Display for WebGpuChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "webgpu{}:{}", if self.is_baseline { "-baseline" } else { "" }, self.ordinal)
    }
}

#[cfg(not(feature = "webgpu"))]
impl crate::Device {
    pub(crate) fn on_adapter(choice: WebGpuChoice, _: &crate::Config) -> crate::Result<crate::Device> {
        Err(crate::Error::unsupported(format!("{choice} needs kernsmith's cargo feature `webgpu`")))
    }
}
