//! A GPU's memory: allocating, freeing and copying it.

use std::ptr::{self, NonNull};
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::sys::{self, CUresult, CUstream};
use cudarc::driver::{CudaStream, DriverError, result};

use super::capture::{Relaxed, is_capturing};
use super::{Gpu, failed_to};
use crate::Result;
use crate::backend::{Allocator, Mapped, refuse_if_captured};

/// Memory that is no longer owned.
struct Dropped {
    home: Arc<CudaStream>,
    address: u64,
    allocator: Allocator,
}

/// What could not be freed yet, as its stream was being captured. It may outlive its device.
static DROPPED: Mutex<Vec<Dropped>> = Mutex::new(vec![]);

impl Dropped {
    /// Says whether it is dealt with. An error means that the context is lost, and its memory with it.
    fn try_free(&self) -> bool {
        let Ok(_relaxed) = Relaxed::enter(self.home.context()) else { return true };
        if is_capturing(&self.home).unwrap_or(false) {
            return false;
        }
        // SAFETY: the context is current, and the stream runs every launch that used the memory first.
        _ = unsafe {
            match self.allocator {
                Allocator::Pool => result::free_async(self.address, self.home.cu_stream()),
                Allocator::Plain => self.home.synchronize().and_then(|()| result::free_sync(self.address)),
            }
        };
        true
    }
}

/// Frees what can be freed now, of `newly` and of what had to wait.
fn free_dropped(newly: Option<Dropped>) {
    let lock = || DROPPED.lock().unwrap_or_else(PoisonError::into_inner);
    let earlier = std::mem::take(&mut *lock());
    for dropped in earlier.into_iter().chain(newly).filter(|dropped| !dropped.try_free()) {
        lock().push(dropped);
    }
}

impl Gpu {
    /// What is free, and what the pool holds but has not lent.
    pub fn available_bytes(&self) -> Result<usize> {
        use sys::CUmemPool_attribute::{
            CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
        };

        let _relaxed = self.relax()?;
        let (free, _) = result::mem_get_info().map_err(failed_to("count its memory"))?;
        if !self.context().has_async_alloc() {
            return Ok(free);
        }
        let pooled = |attribute| {
            let mut pool = ptr::null_mut();
            let mut bytes = 0u64;
            // SAFETY: the device has a pool, and both attributes are 64-bit counts.
            let asked = unsafe {
                sys::cuDeviceGetMemPool(&mut pool, self.context().cu_device()).result().and_then(|()| {
                    sys::cuMemPoolGetAttribute(pool, attribute, (&raw mut bytes).cast()).result()
                })
            };
            asked.map(|()| bytes as usize).map_err(failed_to("count its memory"))
        };
        let idle = pooled(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?
            .saturating_sub(pooled(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?);
        Ok(free + idle)
    }

    fn usable(&self, allocator: Allocator) -> Allocator {
        if self.context().has_async_alloc() { allocator } else { Allocator::Plain }
    }

    /// The address of new memory, or `None` if there is too little.
    pub fn allocate_bytes(&self, bytes: usize, allocator: Allocator) -> Result<Option<u64>> {
        refuse_if_captured(self, "allocate")?;
        // The pool would take all the memory there is before it gave up, and fail other threads meanwhile.
        if bytes > self.hardware.total_bytes {
            return Ok(None);
        }
        free_dropped(None);
        let _relaxed = self.relax()?;
        // SAFETY: the context is current and the stream is alive.
        let address = unsafe {
            match self.usable(allocator) {
                Allocator::Pool => result::malloc_async(self.home.cu_stream(), bytes),
                Allocator::Plain => result::malloc_sync(bytes),
            }
        };
        match address {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(None),
            address => address.map(Some).map_err(failed_to("allocate")),
        }
    }

    /// Frees memory once the work that has been queued is done with it.
    ///
    /// # Safety
    /// The address must come from [`Gpu::allocate_bytes`] with this allocator, and not be used again.
    pub unsafe fn free_bytes(&self, address: u64, allocator: Allocator) {
        if self.hardware.started.process.is_current() {
            free_dropped(Some(Dropped {
                home: self.home.clone(),
                address,
                allocator: self.usable(allocator),
            }));
        }
    }

    /// Zeroed bytes of the host's memory. They last as long as the context, since someone else's graph may still
    /// write them.
    pub fn map_bytes(&self, bytes: usize) -> Result<Mapped> {
        let _relaxed = self.relax()?;
        let mut address = 0;
        // SAFETY: the context is current, and the new memory has that many bytes.
        let pointer = unsafe {
            result::malloc_host(bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP).and_then(|pointer| {
                let mapped = NonNull::new(pointer.cast::<u8>())
                    .ok_or(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY))?;
                mapped.write_bytes(0, bytes);
                sys::cuMemHostGetDevicePointer_v2(&mut address, pointer, 0).result().map(|()| mapped)
            })
        };
        Ok(Mapped { pointer: pointer.map_err(failed_to("allocate mapped memory"))?, address, owner: None })
    }

    /// # Safety
    /// `address` must be valid for writing `bytes`, in the order of `stream`.
    pub unsafe fn clear_on(&self, stream: CUstream, address: u64, bytes: usize) -> Result<()> {
        self.bind()?;
        // SAFETY: the caller vouches for the memory.
        unsafe { result::memset_d8_async(address, 0, bytes, stream) }.map_err(failed_to("clear memory"))
    }

    /// # Safety
    /// `address` must be valid for writing `contents`.
    pub unsafe fn copy_to_device(&self, address: u64, contents: &[u8]) -> Result<()> {
        let _relaxed = self.relax()?;
        // SAFETY: the caller vouches for the memory, and the copy ends before `contents` can go.
        let copied = unsafe { result::memcpy_htod_async(address, contents, self.home.cu_stream()) };
        copied.and(self.home.synchronize()).map_err(failed_to("upload"))
    }

    /// # Safety
    /// `address` must be valid for reading `bytes`, and `to` for writing them.
    pub unsafe fn copy_to_host(&self, address: u64, to: *mut u8, bytes: usize) -> Result<()> {
        let _relaxed = self.relax()?;
        // SAFETY: the caller vouches for the memory, and the copy ends before this returns.
        let copied = unsafe { sys::cuMemcpyDtoHAsync_v2(to.cast(), address, bytes, self.home.cu_stream()) };
        copied.result().and(self.home.synchronize()).map_err(failed_to("download"))
    }
}
