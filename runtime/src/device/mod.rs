//! A place where kernels run.

mod alarm;
pub mod graph;
mod kernels;
pub mod launch;
mod timer;
pub mod tuner;

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use alarm::Alarm;
use cudarc::driver::CudaStream;
pub use graph::Graph;
use kernels::Kernels;
pub use kernels::Warming;
use kernsmith_codegen::kernel::Target;

use crate::config::Selection;
use crate::cuda::{Driver, Gpu};
use crate::{Config, Error, Result};

/// A GPU and a stream on it, or the host; with the kernels that have been loaded there.
///
/// Clones are cheap and share those kernels, so keep one rather than opening the device again.
///
/// A launch goes to the device of its first output. Operands from another stream of the same context are
/// welcome: the launch waits for their stream, and their stream then waits for the launch.
#[derive(Clone)]
pub struct Device(Arc<Inner>);

struct Inner {
    gpu: Option<Gpu>,
    kernels: Arc<Kernels>,
    alarm: Arc<Alarm>,
}

impl Device {
    /// The device that `KERNSMITH_DEVICE` names; else the first GPU, or the host if there is none.
    ///
    /// A GPU that is there but cannot be used is an error, never a reason to take the host.
    pub fn best() -> Result<Device> {
        Device::open(&Config::new())
    }

    /// The host, which runs the same kernels on the CPU through the system's C++ compiler.
    pub fn host() -> Device {
        Device::new(None, &Config::new())
    }

    /// The device that `config` chooses, with its settings.
    pub fn open(config: &Config) -> Result<Device> {
        let gpu = match config.selection()? {
            Selection::Best if Driver::probe()?.is_some_and(|driver| driver.gpus > 0) => Some(Gpu::open(0)?),
            Selection::Best | Selection::Host => None,
            Selection::Cuda(ordinal) => Some(Gpu::open(ordinal)?),
        };
        Ok(Device::new(gpu, config))
    }

    /// A device that launches on the caller's stream, in the caller's context.
    pub fn on_stream(stream: Arc<CudaStream>, config: &Config) -> Result<Device> {
        Ok(Device::new(Some(Gpu::on(stream)?), config))
    }

    /// The same device and kernels, launching on another stream of the same context.
    pub fn with_stream(&self, stream: Arc<CudaStream>) -> Result<Device> {
        if !self.gpu().is_some_and(|gpu| gpu.shares_context(&stream)) {
            let second = format!("a context of cuda:{}", stream.context().ordinal());
            return Err(Error::DifferentDevices { first: self.to_string(), second });
        }
        Ok(Device::with_kernels(Some(Gpu::on(stream)?), self.0.kernels.clone()))
    }

    /// The same device and kernels, with a stream of its own.
    #[doc(hidden)]
    pub fn on_new_stream(&self) -> Result<Device> {
        let gpu = self.gpu().map(Gpu::sibling).transpose()?;
        Ok(Device(Arc::new(Inner { gpu, kernels: self.0.kernels.clone(), alarm: Arc::default() })))
    }

    #[doc(hidden)]
    pub fn has_per_thread_stream(&self) -> bool {
        self.gpu().is_some_and(Gpu::has_per_thread_stream)
    }

    #[doc(hidden)]
    pub fn refuse_in_capture(&self, action: &str) -> Result<()> {
        graph::refuse_in_recording(action)?;
        self.gpu().map_or(Ok(()), |gpu| gpu.refuse_in_capture(action))
    }

    fn new(gpu: Option<Gpu>, config: &Config) -> Device {
        Device::with_kernels(gpu, Arc::new(Kernels::new(config)))
    }

    fn with_kernels(gpu: Option<Gpu>, kernels: Arc<Kernels>) -> Device {
        // A caller may make a device for its stream at every call, and each must hear of the last one's bad indices.
        let stream = gpu.as_ref().map(|gpu| gpu.stream().cu_stream().addr());
        let Ok(alarm) = kernels.alarms.get_or_try(&stream, || Ok::<_, Infallible>(Arc::default())).cloned();
        Device(Arc::new(Inner { gpu, kernels, alarm }))
    }

    /// The stream that launches go to, unless this is the host.
    pub fn stream(&self) -> Option<&Arc<CudaStream>> {
        self.gpu().map(Gpu::stream)
    }

    /// What its kernels are compiled for.
    pub fn target(&self) -> Target {
        self.gpu().map_or(Target::HOST, Gpu::target)
    }

    /// The GPU's model, such as `NVIDIA H100 80GB HBM3`, or `host`.
    pub fn model(&self) -> &str {
        self.gpu().map_or("host", Gpu::model)
    }

    /// Waits for everything that has been launched, and reports a kernel that failed or met a bad index.
    pub fn synchronize(&self) -> Result<()> {
        self.refuse_in_capture("wait")?;
        self.wait_in(|| self.gpu().map_or(Ok(()), Gpu::synchronize))
    }

    #[inline]
    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        self.0.gpu.as_ref()
    }

    #[inline]
    fn kernels(&self) -> &Kernels {
        &self.0.kernels
    }

    #[doc(hidden)]
    #[inline]
    pub fn check_shares_memory_with(&self, other: &Device) -> Result<()> {
        if self.shares_memory_with(other) {
            return Ok(());
        }
        Err(Error::DifferentDevices { first: self.to_string(), second: other.to_string() })
    }

    #[inline]
    pub(crate) fn shares_memory_with(&self, other: &Device) -> bool {
        match (self.gpu(), other.gpu()) {
            (Some(own), Some(other)) => own.shares_context(other.stream()),
            (own, other) => own.is_none() && other.is_none(),
        }
    }
}

/// `host` or `cuda:N`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stream() {
            Some(stream) => write!(f, "cuda:{}", stream.context().ordinal()),
            None => f.write_str("host"),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
