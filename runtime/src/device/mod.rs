//! A place where kernels run.

mod alarm;
mod background;
mod context;
pub mod graph;
pub mod launch;
mod recurrence;
pub mod specializing;
mod timer;
pub mod tuner;

use std::fmt;
use std::sync::Arc;

use alarm::Alarm;
pub(crate) use context::Context;
pub use context::Warming;
pub use graph::Graph;
use kernsmith_codegen::kernel::{Limits, Target};

use crate::backend::cuda::{Driver, Gpu};
use crate::backend::host::Host;
use crate::backend::{Backend, MemorySpace, refuse_if_captured};
use crate::config::Selection;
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
    backend: Box<dyn Backend>,
    context: Arc<Context>,
    alarm: Arc<Alarm>,
    /// Every call reads these two of the back end's.
    limits: Limits,
    memory_space: MemorySpace,
}

impl Device {
    /// The device that `KERNSMITH_DEVICE` names; else the first CUDA GPU, or the host if there is none.
    ///
    /// A GPU that is there but cannot be used is an error, never a reason to take the host.
    pub fn best() -> Result<Device> {
        Device::open(&Config::new())
    }

    /// The host, which runs the same kernels on the CPU through the system's C++ compiler.
    pub fn host() -> Device {
        Device::on_host(&Config::new())
    }

    /// The device that `config` chooses, with its settings.
    pub fn open(config: &Config) -> Result<Device> {
        let ordinal = match config.selection()? {
            Selection::Best if Driver::probe()?.is_some_and(|driver| driver.gpus > 0) => 0,
            Selection::Best | Selection::Host => return Ok(Device::on_host(config)),
            Selection::Cuda(ordinal) => ordinal,
            Selection::WebGpu(choice) => return Device::on_adapter(choice, config),
        };
        Ok(Device::on_gpu(Gpu::open(ordinal)?, Context::new(config)))
    }

    /// What its kernels are compiled for.
    #[inline]
    pub fn target(&self) -> Target {
        self.0.limits.target
    }

    /// What the rules know of it when they choose a kernel.
    #[inline]
    pub fn limits(&self) -> Limits {
        self.0.limits
    }

    /// The GPU's model, such as `NVIDIA H100 80GB HBM3`, or `host`.
    pub fn model(&self) -> &str {
        self.backend().model()
    }

    /// Waits for everything that has been launched, and reports a kernel that failed or met a bad index.
    pub fn synchronize(&self) -> Result<()> {
        self.refuse_in_capture("wait")?;
        self.wait_in(|| self.backend().synchronize())
    }

    /// The same device and kernels, with a stream of its own.
    #[doc(hidden)]
    pub fn on_new_stream(&self) -> Result<Device> {
        Ok(Device::new(self.backend().sibling()?, self.context().clone(), Arc::default()))
    }

    #[doc(hidden)]
    pub fn refuse_in_capture(&self, action: &str) -> Result<()> {
        graph::refuse_in_recording(action)?;
        refuse_if_captured(self.backend(), action)
    }

    #[doc(hidden)]
    #[inline]
    pub fn check_shares_memory_with(&self, other: &Device) -> Result<()> {
        if self.memory_space() == other.memory_space() {
            return Ok(());
        }
        Err(Error::DifferentDevices { first: self.to_string(), second: other.to_string() })
    }

    pub(crate) fn new(backend: Box<dyn Backend>, context: Arc<Context>, alarm: Arc<Alarm>) -> Device {
        let limits = backend.limits();
        let memory_space = backend.memory_space();
        Device(Arc::new(Inner { backend, context, alarm, limits, memory_space }))
    }

    fn on_host(config: &Config) -> Device {
        Device::new(Box::new(Host), Context::new(config), Arc::default())
    }

    #[inline]
    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    /// Whether one is a clone of the other.
    #[inline]
    pub(crate) fn is(&self, other: &Device) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.0.context
    }

    #[inline]
    pub(crate) fn memory_space(&self) -> MemorySpace {
        self.0.memory_space
    }
}

/// `host`, `cuda:N` or `webgpu:N`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.backend().fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
