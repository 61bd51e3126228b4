//! The WebGPU back end, which runs shaders through wgpu.
//!
//! WebGPU has no pointers. So each buffer is given a range of made-up addresses, and a launch turns those among its
//! parameters into bindings. All the devices of one adapter share its one queue, so they need no ordering.

mod batch;
mod buffers;
mod dispatch;
mod gpu;
mod interop;
mod open;
mod transfer;

use std::convert::identity;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kernsmith_codegen::kernel::{Geometry, Limits, Parameters, Sku};

use self::gpu::Gpu;
pub(super) use self::open::{adapters, describe};
use super::{Allocator, Backend, Mapped, MemorySpace, Opaque, Step, reveal};
use crate::memory::Arg;
use crate::process::{ExitDelay, ProcessBound};
use crate::{Config, Device, Result};

#[derive(Clone)]
pub(crate) struct WebGpu {
    gpu: Arc<ProcessBound<Gpu>>,
    name: String,
    model: String,
    limits: Limits,
}

impl WebGpu {
    /// A driver may crash if the process ends during a call.
    fn with<R>(&self, call: impl FnOnce(&Gpu) -> Result<R>) -> Result<R> {
        let gpu = self.gpu.get()?;
        let _delay = ExitDelay::begin();
        gpu.check_alive()?;
        call(gpu)
    }
}

impl Backend for WebGpu {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn model(&self) -> &str {
        &self.model
    }

    fn memory_space(&self) -> MemorySpace {
        MemorySpace::WebGpu(Arc::as_ptr(&self.gpu).addr())
    }

    fn load(&self, binary: &[u8], sku: &Sku, _: &Config) -> Result<Arc<Opaque>> {
        Ok(Arc::new(self.with(|gpu| gpu.load(&String::from_utf8_lossy(binary), sku))?))
    }

    fn loading_runs_code(&self) -> bool {
        false
    }

    unsafe fn launch(
        &self,
        kernel: &Opaque,
        geometry: &Geometry,
        parameters: &Parameters,
        _: &[Arg],
    ) -> Result<()> {
        let pipeline = reveal::<gpu::Pipeline>(kernel)?.get()?;
        let gpu = self.gpu.get()?;
        gpu.check_alive()?;
        gpu.dispatch(pipeline, geometry, parameters)
    }

    fn has_room(&self, bytes: usize) -> Result<bool> {
        self.with(|gpu| Ok(bytes <= gpu.largest_buffer()))
    }

    fn allocate(&self, bytes: usize, _: Allocator) -> Result<Option<u64>> {
        self.with(|gpu| gpu.allocate(bytes))
    }

    fn allocate_mapped(&self, _: usize) -> Result<Option<Mapped>> {
        self.with(Gpu::new_report).map(Some)
    }

    unsafe fn free(&self, memory: Range<u64>, _: Allocator) {
        if let Ok(gpu) = self.gpu.get() {
            gpu.release(memory.start);
        }
    }

    unsafe fn clear(&self, memory: Range<u64>) -> Result<()> {
        self.with(|gpu| gpu.clear(memory))
    }

    unsafe fn upload(&self, address: u64, contents: &[u8]) -> Result<()> {
        self.with(|gpu| gpu.upload(address, contents))
    }

    unsafe fn download(&self, memory: Range<u64>, to: *mut u8) -> Result<()> {
        let mut to = to;
        // SAFETY: the pieces are the memory in order, and the caller has room for all of it.
        let mut append = |piece: &[u8]| unsafe {
            to.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
            to = to.add(piece.len());
        };
        self.with(|gpu| gpu.download(memory, &mut append))
    }

    fn sibling(&self) -> Result<Box<dyn Backend>> {
        Ok(Box::new(self.clone()))
    }

    fn follow(&self, _: &Device) -> Result<()> {
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        self.with(Gpu::wait)
    }

    fn is_captured(&self) -> Result<bool> {
        Ok(false)
    }

    fn cache_bytes(&self) -> Result<usize> {
        Ok(0)
    }

    fn time(&self, run: &mut dyn FnMut()) -> Result<Duration> {
        self.synchronize()?;
        let start = Instant::now();
        run();
        self.synchronize()?;
        Ok(start.elapsed())
    }

    fn instantiate(&self, _: &[Step]) -> Result<Box<Opaque>> {
        Ok(Box::new(()))
    }

    unsafe fn replay(&self, _: &Opaque, steps: &[Step], _: &[Device]) -> Result<()> {
        let mut restored = Parameters::default();
        steps.iter().try_for_each(|step| match step {
            Step::Launch { kernel, geometry, parameters, .. } => {
                restored.restore(parameters, identity);
                // SAFETY: whoever launched the kernel vouched for it, and the caller vouches for its memory.
                unsafe { self.launch(&**kernel, geometry, &restored, &[]) }
            }
            // SAFETY: the caller vouches for the memory.
            Step::Clear(memory) => unsafe { memory.clear() },
        })
    }
}

impl fmt::Display for WebGpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
