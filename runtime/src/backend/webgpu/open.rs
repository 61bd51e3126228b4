//! Finding adapters, and opening devices on them.

use std::sync::{Arc, Mutex, PoisonError};

use kernsmith_codegen::wgsl::{self, OVERRIDES};
use pollster::block_on;
use wgpu::{DeviceType, Features};

use super::WebGpu;
use super::gpu::Gpu;
use crate::backend::Backend;
use crate::backend::adapter::{Adapter, WebGpuChoice};
use crate::device::Context;
use crate::launch::Dispatcher;
use crate::memory::Arg;
use crate::process::{ExitDelay, ProcessBound};
use crate::{Config, Device, Error, Result};

/// WGSL can only see the bits of an `f64` as a `u64`.
pub(super) const DOUBLES: Features = Features::SHADER_F64.union(Features::SHADER_INT64);

pub(crate) fn adapters() -> Result<Vec<wgpu::Adapter>> {
    static ADAPTERS: std::sync::OnceLock<ProcessBound<Vec<wgpu::Adapter>>> = std::sync::OnceLock::new();
    let find = || {
        let _delay = ExitDelay::begin();
        // wgpu would validate more in a debug build, and slowly.
        let flags = wgpu::InstanceFlags::empty();
        let settings =
            wgpu::InstanceDescriptor { flags, ..wgpu::InstanceDescriptor::new_without_display_handle() };
        let mut adapters =
            block_on(wgpu::Instance::new(settings.with_env()).enumerate_adapters(wgpu::Backends::PRIMARY));
        adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        });
        ProcessBound::new("WebGPU", adapters)
    };
    ADAPTERS.get_or_init(find).get().cloned()
}

pub(crate) fn describe(adapter: &wgpu::Adapter) -> Adapter {
    let info = adapter.get_info();
    Adapter {
        model: info.name,
        api: info.backend.to_str(),
        is_gpu: info.device_type != DeviceType::Cpu,
        has_f64: adapter.features().contains(DOUBLES),
    }
}

impl Device {
    /// Devices that are chosen alike share their memory, as those of one CUDA GPU do.
    pub(crate) fn on_adapter(choice: WebGpuChoice, config: &Config) -> Result<Device> {
        static OPENED: Mutex<Vec<(WebGpuChoice, WebGpu)>> = Mutex::new(vec![]);
        let adapters = adapters()?;
        let adapter = adapters.get(choice.ordinal).ok_or_else(|| {
            let tried = vec!["Vulkan, Metal and Direct3D 12".to_owned()];
            let remedy = match adapters.len() {
                0 => "Install your GPU's driver for one of those. `kernsmith doctor` lists the adapters.",
                _ => "Choose a lower number. `kernsmith doctor` lists the adapters.",
            };
            Error::missing("the WebGPU adapter", tried, remedy)
        })?;

        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        opened.retain(|(own, known)| *own != choice || known.synchronize().is_ok());
        let backend = match opened.iter().find(|(own, _)| *own == choice) {
            Some((_, known)) => known.clone(),
            None => {
                let new = WebGpu::new(
                    request(adapter, choice.is_baseline)?,
                    choice.to_string(),
                    !choice.is_baseline,
                )?;
                opened.push((choice, new.clone()));
                new
            }
        };
        Ok(backend.into_device(config))
    }
}

fn request(adapter: &wgpu::Adapter, is_baseline: bool) -> Result<Gpu> {
    let _delay = ExitDelay::begin();
    let mut wanted = wgpu::DeviceDescriptor { label: Some("kernsmith"), ..Default::default() };
    if !is_baseline {
        wanted.required_features = adapter.features() & DOUBLES;
        wanted.required_limits = adapter.limits();
    }
    let (device, queue) = block_on(adapter.request_device(&wanted)).map_err(super::gpu::failure)?;
    Gpu::new(device, queue)
}

impl WebGpu {
    /// If it `probes`, its shaders use those of the adapter's built-ins that prove exact.
    pub(super) fn new(gpu: Gpu, name: String, probes: bool) -> Result<WebGpu> {
        let backend = WebGpu::sharing(Arc::new(ProcessBound::new("WebGPU", gpu)), name)?;
        if probes {
            let device = backend.clone().into_device(&Config::new());
            let mut failures = device.zeros::<u32>([OVERRIDES.len()])?;
            let address = failures.view().buffer_address();
            let args = [Arg::from(&mut failures)];
            // SAFETY: the shader writes only those words.
            wgsl::probe(&mut unsafe { Dispatcher::new(&device, &args) }, address)?;
            let exact = OVERRIDES.into_iter().zip(failures.to_vec()?).filter(|&(_, failed)| failed == 0);
            _ = backend.gpu.get()?.overrides.set(exact.map(|(name, _)| name).collect());
        }
        Ok(backend)
    }

    pub(super) fn sharing(gpu: Arc<ProcessBound<Gpu>>, name: String) -> Result<WebGpu> {
        Ok(WebGpu { name, model: gpu.get()?.device.adapter_info().name, limits: gpu.get()?.limits(), gpu })
    }

    pub(super) fn into_device(self, config: &Config) -> Device {
        // A shader has neither constants for its shape nor rivals.
        let config = config.clone().specialize_in_background(false).tune(false);
        Device::new(Box::new(self), Context::new(&config), Arc::default())
    }
}
