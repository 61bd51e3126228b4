//! The host as a back end. Each piece of work has ended when its call returns, so there is nothing to order.

use std::convert::identity;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{alloc, fmt, ptr};

use kernsmith_codegen::kernel::{Geometry, Limits, Parameters, Sku, Target};

use super::{Extent, HostKernel};
use crate::backend::{Allocator, Backend, Mapped, MemorySpace, Opaque, Step, reveal};
use crate::memory::{Arg, check_host_room};
use crate::{Config, Device, Result};

/// As on CUDA, so that both devices choose the same variants.
const ALIGNMENT: usize = 256;

pub(crate) struct Host;

fn pointer(address: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}

fn length(memory: &Range<u64>) -> usize {
    (memory.end - memory.start) as usize
}

impl Backend for Host {
    fn limits(&self) -> Limits {
        Target::HOST.into()
    }

    fn model(&self) -> &str {
        "host"
    }

    fn memory_space(&self) -> MemorySpace {
        MemorySpace::Host
    }

    fn load(&self, binary: &[u8], sku: &Sku, config: &Config) -> Result<Arc<Opaque>> {
        Ok(Arc::new(HostKernel::load(binary, sku, config.checked)?))
    }

    fn loading_runs_code(&self) -> bool {
        true
    }

    unsafe fn launch(
        &self,
        kernel: &Opaque,
        geometry: &Geometry,
        parameters: &Parameters,
        args: &[Arg],
    ) -> Result<()> {
        // SAFETY: the caller vouches for the kernel, its parameters and its memory.
        unsafe { reveal::<HostKernel>(kernel)?.launch(geometry, parameters, Extent::of_each(args)) }
    }

    fn has_room(&self, bytes: usize) -> Result<bool> {
        Ok(check_host_room(bytes).is_ok())
    }

    fn allocate(&self, bytes: usize, _: Allocator) -> Result<Option<u64>> {
        check_host_room(bytes)?;
        let layout = alloc::Layout::from_size_align(bytes, ALIGNMENT).ok().filter(|layout| layout.size() > 0);
        // SAFETY: the size is not zero.
        let allocated = layout.map(|layout| unsafe { alloc::alloc(layout) });
        Ok(allocated.filter(|pointer| !pointer.is_null()).map(|pointer| pointer.expose_provenance() as u64))
    }

    fn allocate_mapped(&self, _: usize) -> Result<Option<Mapped>> {
        Ok(None)
    }

    unsafe fn free(&self, memory: Range<u64>, _: Allocator) {
        // SAFETY: it came from `allocate`, which checked and used this layout.
        unsafe {
            let layout = alloc::Layout::from_size_align_unchecked(length(&memory), ALIGNMENT);
            alloc::dealloc(pointer(memory.start), layout);
        }
    }

    unsafe fn clear(&self, memory: Range<u64>) -> Result<()> {
        // SAFETY: the caller has the memory alone.
        unsafe { pointer(memory.start).write_bytes(0, length(&memory)) };
        Ok(())
    }

    unsafe fn upload(&self, address: u64, contents: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for both ends.
        unsafe { pointer(address).copy_from_nonoverlapping(contents.as_ptr(), contents.len()) };
        Ok(())
    }

    unsafe fn download(&self, memory: Range<u64>, to: *mut u8) -> Result<()> {
        // SAFETY: the caller vouches for both ends.
        unsafe { to.copy_from_nonoverlapping(pointer(memory.start), length(&memory)) };
        Ok(())
    }

    fn sibling(&self) -> Result<Box<dyn Backend>> {
        Ok(Box::new(Host))
    }

    fn follow(&self, _: &Device) -> Result<()> {
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn is_captured(&self) -> Result<bool> {
        Ok(false)
    }

    fn cache_bytes(&self) -> Result<usize> {
        Ok(0)
    }

    fn time(&self, run: &mut dyn FnMut()) -> Result<Duration> {
        let start = Instant::now();
        run();
        Ok(start.elapsed())
    }

    fn instantiate(&self, _: &[Step]) -> Result<Box<Opaque>> {
        Ok(Box::new(()))
    }

    unsafe fn replay(&self, _: &Opaque, steps: &[Step], _: &[Device]) -> Result<()> {
        let mut restored = Parameters::default();
        steps.iter().try_for_each(|step| match step {
            Step::Launch { kernel, geometry, parameters, extents } => {
                restored.restore(parameters, identity);
                // SAFETY: whoever launched the kernel vouched for it, and the caller vouches for its memory.
                unsafe {
                    reveal::<HostKernel>(&**kernel)?.launch(geometry, &restored, extents.iter().cloned())
                }
            }
            // SAFETY: the caller vouches for the memory.
            Step::Clear(memory) => unsafe { memory.clear() },
        })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("host")
    }
}
