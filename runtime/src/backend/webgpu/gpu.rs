//! One wgpu device with its queue, the errors that it reports, and its shaders.

use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use kernsmith_codegen::kernel::{Limits, MAX_PARAMETER_BYTES, Sku, Target};
use kernsmith_codegen::wgsl::{BINDING_ALIGNMENT, MEMORY_BINDINGS, NEEDS_DOUBLES};
use pollster::block_on;
use wgpu::{BufferBindingType, BufferUsages, ErrorFilter};

use super::batch::{Batch, UNIFORM_BYTES};
use super::buffers::Buffers;
use super::open::DOUBLES;
use super::transfer::Reports;
use crate::process::ProcessBound;
use crate::{Error, Result};

/// Those of the operands' memory, and the report of a bad index.
const STORAGE_BINDINGS: usize = MEMORY_BINDINGS + 1;

pub(super) type Pipeline = ProcessBound<wgpu::ComputePipeline>;

pub(super) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// All shaders have the same bindings.
    pub bindings: wgpu::BindGroupLayout,
    layout: wgpu::PipelineLayout,
    /// The parameters of a batch.
    pub uniforms: wgpu::Buffer,
    /// What is bound where a shader has no memory.
    pub filler: wgpu::Buffer,
    /// Those of the prelude's that are true here.
    pub overrides: OnceLock<Vec<&'static str>>,
    /// Why it can no longer be used.
    loss: OnceLock<String>,
    state: Mutex<State>,
    /// A wait that has taken some reports must publish them before another ends.
    pub waiting: Mutex<()>,
}

#[derive(Default)]
pub(super) struct State {
    pub buffers: Buffers,
    pub batch: Batch,
    pub reports: Reports,
}

pub(super) fn failure(cause: impl Display) -> Error {
    Error::library("WebGPU", cause.to_string())
}

/// Runs some calls of wgpu, whose errors would otherwise be panics.
pub(super) fn catching<R>(device: &wgpu::Device, calls: impl FnOnce() -> R) -> Result<R, wgpu::Error> {
    let filters = [ErrorFilter::Internal, ErrorFilter::Validation, ErrorFilter::OutOfMemory];
    let scopes = filters.map(|filter| device.push_error_scope(filter));
    let result = calls();
    let errors: Vec<wgpu::Error> =
        scopes.into_iter().rev().filter_map(|scope| block_on(scope.pop())).collect();
    errors.into_iter().next().map_or(Ok(result), Err)
}

fn check_limits(limits: &wgpu::Limits) -> Result<()> {
    let least = Limits::from(Target::WEBGPU);
    let suffices = limits.max_storage_buffers_per_shader_stage as usize >= STORAGE_BINDINGS
        && limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x) as usize
            >= least.block_threads
        && limits.max_compute_workgroup_storage_size as usize >= least.shared_bytes
        && limits.min_storage_buffer_offset_alignment.max(limits.min_uniform_buffer_offset_alignment)
            as usize
            <= BINDING_ALIGNMENT;
    if suffices {
        Ok(())
    } else {
        Err(Error::unsupported("a wgpu device must have at least `wgpu::Limits::default()`"))
    }
}

impl Gpu {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Result<Gpu> {
        check_limits(&device.limits())?;
        let entry = |binding: usize| wgpu::BindGroupLayoutEntry {
            binding: binding as u32,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                // One buffer may hold both inputs and outputs, and wgpu would not bind it in two ways.
                ty: if binding == 0 {
                    BufferBindingType::Uniform
                } else {
                    BufferBindingType::Storage { read_only: false }
                },
                has_dynamic_offset: binding == 0,
                min_binding_size: None,
            },
            count: None,
        };
        let entries: Vec<_> = (0..=STORAGE_BINDINGS).map(entry).collect();
        let create = || {
            let bindings = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label: None,
                entries: &entries,
            });
            let groups = [Some(&bindings)];
            let layout = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &groups, ..Default::default() };
            Gpu {
                layout: device.create_pipeline_layout(&layout),
                bindings,
                uniforms: buffer(
                    &device,
                    UNIFORM_BYTES + MAX_PARAMETER_BYTES,
                    BufferUsages::UNIFORM | BufferUsages::COPY_DST,
                ),
                filler: buffer(&device, BINDING_ALIGNMENT, super::buffers::USAGES),
                device: device.clone(),
                queue,
                overrides: OnceLock::new(),
                loss: OnceLock::new(),
                state: Mutex::default(),
                waiting: Mutex::default(),
            }
        };
        catching(&device, create).map_err(failure)
    }

    pub fn limits(&self) -> Limits {
        let limits = self.device.limits();
        Limits::of_webgpu(
            limits.max_compute_workgroup_storage_size as usize,
            limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x) as usize,
            (limits.max_storage_buffer_binding_size as usize).min(self.largest_buffer()),
        )
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn check_alive(&self) -> Result<()> {
        self.loss.get().map_or(Ok(()), |cause| Err(failure(format_args!("the device is lost: {cause}"))))
    }

    /// Work that was accepted has not been done, so no later result can be trusted.
    pub fn lose(&self, cause: impl Display) -> Error {
        let cause = self.loss.get_or_init(|| cause.to_string());
        failure(format_args!("the device is lost: {cause}"))
    }

    pub fn load(&self, text: &str, sku: &Sku) -> Result<Pipeline> {
        if text.starts_with(NEEDS_DOUBLES) && !self.device.features().contains(DOUBLES) {
            let remedy = "cast integers to f32 before they meet a float, and give numbers as f32";
            return Err(Error::unsupported(format!(
                "this WebGPU device has no f64; {remedy}. The shader that computes in it is {sku}"
            )));
        }
        let declared = self
            .overrides
            .get()
            .into_iter()
            .flatten()
            .filter(|name| text.contains(&format!("override {name}")));
        let constants: Vec<(&str, f64)> = declared.map(|&name| (name, 1.0)).collect();
        let source =
            wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(text.into()) };
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: false,
            int_div_checks: false,
            ..Default::default()
        };
        let failed = |log: String| Error::Compile { sku: sku.to_string(), log };
        let mut messages = vec![];
        let parse = || {
            // SAFETY: only shaders that kernsmith has just written are launched. Their loops end, and they divide by no zero.
            let module = unsafe { self.device.create_shader_module_trusted(source, checks) };
            messages.extend(
                block_on(module.get_compilation_info()).messages.into_iter().map(|said| said.message),
            );
            module
        };
        let module = catching(&self.device, parse)
            .map_err(|error| failed(format!("{}\n{error}", messages.join("\n"))))?;
        let descriptor = wgpu::ComputePipelineDescriptor {
            label: Some(sku.name_without_target()),
            layout: Some(&self.layout),
            module: &module,
            entry_point: Some(&sku.full_source().entry),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &constants,
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        };
        let pipeline = catching(&self.device, || self.device.create_compute_pipeline(&descriptor));
        let pipeline = pipeline.map_err(|error| failed(error.to_string()))?;
        Ok(ProcessBound::new("WebGPU", pipeline))
    }
}

pub(super) fn buffer(device: &wgpu::Device, bytes: usize, usage: BufferUsages) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: bytes as u64,
        usage,
        mapped_at_creation: false,
    })
}
