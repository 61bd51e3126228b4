//! A CUDA stream as a back end.

use std::convert::identity;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use cudarc::driver::sys::CUstream;
use kernsmith_codegen::kernel::{Geometry, Limits, Parameters, Sku};

use super::Gpu;
use super::capture::Executable;
use crate::backend::{Allocator, Backend, Mapped, MemorySpace, Opaque, Step, reveal};
use crate::memory::Arg;
use crate::{Config, Device, Result};

fn length(memory: &Range<u64>) -> usize {
    (memory.end - memory.start) as usize
}

impl Backend for Gpu {
    fn limits(&self) -> Limits {
        self.hardware.limits
    }

    fn model(&self) -> &str {
        &self.hardware.model
    }

    fn memory_space(&self) -> MemorySpace {
        MemorySpace::Cuda(self.context().cu_ctx().addr())
    }

    fn load(&self, binary: &[u8], sku: &Sku, _: &Config) -> Result<Arc<Opaque>> {
        Ok(Arc::new(self.load_function(binary, &sku.full_source().entry)?))
    }

    fn loading_runs_code(&self) -> bool {
        false
    }

    fn encode_tensor_maps(&self, parameters: &mut Parameters) -> Result<()> {
        for position in 0..parameters.tensor_maps().len() {
            let (offset, map) = parameters.tensor_maps()[position];
            parameters.overwrite(offset, &self.encode_tensor_map(&map)?.0);
        }
        Ok(())
    }

    unsafe fn launch(
        &self,
        kernel: &Opaque,
        geometry: &Geometry,
        parameters: &Parameters,
        args: &[Arg],
    ) -> Result<()> {
        let function = reveal(kernel)?;
        // SAFETY: the caller vouches for the kernel, its parameters and its memory, and `in_order` enters the context.
        self.in_order(args, || unsafe {
            self.enqueue(self.stream().cu_stream(), function, geometry, parameters)
        })
    }

    fn has_room(&self, bytes: usize) -> Result<bool> {
        Ok(bytes <= self.available_bytes()?)
    }

    fn allocate(&self, bytes: usize, allocator: Allocator) -> Result<Option<u64>> {
        self.allocate_bytes(bytes, allocator)
    }

    fn allocate_mapped(&self, bytes: usize) -> Result<Option<Mapped>> {
        self.map_bytes(bytes).map(Some)
    }

    unsafe fn free(&self, memory: Range<u64>, allocator: Allocator) {
        // SAFETY: the caller vouches for it.
        unsafe { self.free_bytes(memory.start, allocator) }
    }

    unsafe fn clear(&self, memory: Range<u64>) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        unsafe { self.clear_on(self.home.cu_stream(), memory.start, length(&memory)) }
    }

    unsafe fn upload(&self, address: u64, contents: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        unsafe { self.copy_to_device(address, contents) }
    }

    unsafe fn download(&self, memory: Range<u64>, to: *mut u8) -> Result<()> {
        // SAFETY: the caller vouches for both ends.
        unsafe { self.copy_to_host(memory.start, to, length(&memory)) }
    }

    fn sibling(&self) -> Result<Box<dyn Backend>> {
        Ok(Box::new(self.on_new_stream()?))
    }

    fn follow(&self, other: &Device) -> Result<()> {
        other.gpu().map_or(Ok(()), |other| self.follow_home_of(other))
    }

    fn synchronize(&self) -> Result<()> {
        self.wait()
    }

    fn is_captured(&self) -> Result<bool> {
        self.is_capturing()
    }

    fn cache_bytes(&self) -> Result<usize> {
        self.l2_bytes()
    }

    fn time(&self, run: &mut dyn FnMut()) -> Result<Duration> {
        self.time_by_events(run)
    }

    fn instantiate(&self, steps: &[Step]) -> Result<Box<Opaque>> {
        // SAFETY: capturing runs nothing, and makes the context current.
        let enqueue_all =
            |stream| steps.iter().try_for_each(|step| unsafe { self.enqueue_step(stream, step) });
        Ok(Box::new(Mutex::new(self.graph_of(enqueue_all)?)))
    }

    unsafe fn replay(&self, graph: &Opaque, _: &[Step], streams: &[Device]) -> Result<()> {
        let executable: &Mutex<Executable> = reveal(graph)?;
        let mut executable = executable.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the caller vouches for the graph and its memory, whose streams these are.
        unsafe { self.launch_graph(&mut executable, streams.iter().filter_map(Device::gpu)) }
    }
}

impl Gpu {
    /// # Safety
    /// The context must be current, and the step's memory alive whenever the stream's work runs.
    unsafe fn enqueue_step(&self, stream: CUstream, step: &Step) -> Result<()> {
        match step {
            Step::Launch { kernel, geometry, parameters, .. } => {
                let mut restored = Parameters::default();
                restored.restore(parameters, identity);
                // SAFETY: whoever launched the kernel vouched for it.
                unsafe { self.enqueue(stream, reveal(&**kernel)?, geometry, &restored) }
            }
            // SAFETY: the caller vouches for the memory.
            Step::Clear(memory) => unsafe { self.clear_on(stream, memory.address, memory.bytes) },
        }
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cuda:{}", self.context().ordinal())
    }
}
