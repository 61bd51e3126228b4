//! A stream of a GPU, and the memory that belongs to it.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use cudarc::driver::sys::{self, CUdevice_attribute, CUevent_flags, CUresult};
use cudarc::driver::{CudaContext, CudaStream, DriverError, result};
use kernsmith_codegen::kernel::Target;

use super::{Driver, failed_to};
use crate::{Error, Result};

/// `CU_STREAM_PER_THREAD`
const PER_THREAD_STREAM: usize = 2;

pub(crate) struct Gpu {
    stream: Arc<CudaStream>,
    /// Where memory is allocated, copied and freed. It is `stream`, unless that is the per-thread one, which
    /// orders nothing between threads.
    pub(super) home: Arc<CudaStream>,
    pub(super) spare: OnceLock<Arc<CudaStream>>,
    /// Buffers that were dropped during a capture, when they cannot be freed.
    dropped: Mutex<Vec<u64>>,
    target: Target,
    model: String,
    multiprocessors: usize,
    total_bytes: usize,
}

impl Gpu {
    /// A new stream in the primary context of a GPU.
    pub fn open(ordinal: usize) -> Result<Gpu> {
        Driver::require(ordinal)?;
        let context = CudaContext::new(ordinal).map_err(failed_to("open the GPU"))?;
        // While it tracks events, cudarc's first stream waits for the whole context, which would break
        // another thread's graph capture.
        // SAFETY: no buffer is made through this new handle while tracking is off.
        let stream = unsafe {
            context.disable_event_tracking();
            let stream = context.new_stream();
            context.enable_event_tracking();
            stream
        };
        Gpu::on(stream.map_err(failed_to("create a stream"))?)
    }

    /// A new stream in the same context.
    pub fn sibling(&self) -> Result<Gpu> {
        Gpu::on(self.context().new_stream().map_err(failed_to("create a stream"))?)
    }

    pub fn on(stream: Arc<CudaStream>) -> Result<Gpu> {
        let context = stream.context();
        let (major, minor) = context.compute_capability().map_err(failed_to("describe the GPU"))?;
        let home = match stream.cu_stream() as usize {
            PER_THREAD_STREAM => context.new_stream().map_err(failed_to("create a stream"))?,
            _ => stream.clone(),
        };
        let multiprocessors = context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
        Ok(Gpu {
            multiprocessors: multiprocessors.map_err(failed_to("describe the GPU"))? as usize,
            target: Target::sm((10 * major + minor) as u32),
            model: context.name().map_err(failed_to("describe the GPU"))?,
            total_bytes: context.total_mem().map_err(failed_to("describe the GPU"))?,
            stream,
            home,
            spare: OnceLock::new(),
            dropped: Mutex::default(),
        })
    }

    #[inline]
    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    pub fn target(&self) -> Target {
        self.target
    }

    pub fn multiprocessors(&self) -> usize {
        self.multiprocessors
    }

    pub fn model(&self) -> &str {
        &self.model
    }

    #[inline]
    pub(super) fn context(&self) -> &Arc<CudaContext> {
        self.stream.context()
    }

    #[inline]
    pub fn shares_context(&self, stream: &CudaStream) -> bool {
        self.context().cu_ctx() == stream.context().cu_ctx()
    }

    /// Makes the context current. cudarc's own way writes to memory that all threads share.
    #[inline]
    pub(super) fn bind(&self) -> Result<()> {
        let context = self.context().cu_ctx();
        match result::ctx::get_current() {
            Ok(current) if current == Some(context) => Ok(()),
            // SAFETY: the stream keeps its context alive.
            _ => unsafe { result::ctx::set_current(context) }.map_err(failed_to("enter the context")),
        }
    }

    pub fn l2_bytes(&self) -> Result<usize> {
        let bytes = self.context().attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
        Ok(bytes.map_err(failed_to("describe the GPU"))? as usize)
    }

    pub fn synchronize(&self) -> Result<()> {
        self.refuse_in_capture("wait for the device")?;
        self.stream.synchronize().map_err(failed_to("finish its work"))
    }

    pub fn has_per_thread_stream(&self) -> bool {
        self.stream.cu_stream() as usize == PER_THREAD_STREAM
    }

    pub fn refuse_in_capture(&self, action: &str) -> Result<()> {
        if self.is_capturing()? {
            let advice = "pass outputs and workspaces that were made before";
            return Err(Error::unsupported(format!(
                "cannot {action} while the stream is captured in a graph; {advice}"
            )));
        }
        Ok(())
    }

    /// What is free, and what the pool holds but has not lent.
    pub fn available_bytes(&self) -> Result<usize> {
        use sys::CUmemPool_attribute::{
            CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
        };

        self.bind()?;
        let (free, _) = result::mem_get_info().map_err(failed_to("count its memory"))?;
        if !self.context().has_async_alloc() {
            return Ok(free);
        }
        let pooled = |attribute| {
            let (mut pool, mut bytes) = (std::ptr::null_mut(), 0u64);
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

    /// The address of new memory, or `None` if there is too little.
    pub fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        self.refuse_in_capture("allocate")?;
        // The pool would take all the memory there is before it gave up, and fail other threads meanwhile.
        if bytes > self.total_bytes {
            return Ok(None);
        }
        self.free_dropped();
        // SAFETY: the context is current and the stream is alive.
        let address = unsafe {
            match self.context().has_async_alloc() {
                true => result::malloc_async(self.home.cu_stream(), bytes),
                false => result::malloc_sync(bytes),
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
    /// The address must come from [`Gpu::allocate`], and not be used again.
    pub unsafe fn free(&self, address: u64) {
        self.dropped.lock().unwrap_or_else(PoisonError::into_inner).push(address);
        self.free_dropped();
    }

    /// Errors are ignored: they mean that the context is lost, and its memory with it.
    fn free_dropped(&self) {
        let mut dropped = self.dropped.lock().unwrap_or_else(PoisonError::into_inner);
        if dropped.is_empty() || self.is_capturing().unwrap_or(true) {
            return;
        }
        for address in dropped.drain(..) {
            // SAFETY: the context is current, and the stream runs every launch that used the memory first.
            let _ = unsafe {
                match self.context().has_async_alloc() {
                    true => result::free_async(address, self.home.cu_stream()),
                    false => self.home.synchronize().and_then(|()| result::free_sync(address)),
                }
            };
        }
    }

    /// # Safety
    /// `address` must be valid for writing `bytes`.
    pub unsafe fn clear(&self, address: u64, bytes: usize) -> Result<()> {
        self.bind()?;
        // SAFETY: the caller vouches for the memory.
        unsafe { result::memset_d8_async(address, 0, bytes, self.home.cu_stream()) }
            .map_err(failed_to("clear memory"))
    }

    /// # Safety
    /// `address` must be valid for writing `contents`.
    pub unsafe fn upload(&self, address: u64, contents: &[u8]) -> Result<()> {
        self.bind()?;
        // SAFETY: the caller vouches for the memory, and the copy ends before `contents` can go.
        let copied = unsafe { result::memcpy_htod_async(address, contents, self.home.cu_stream()) };
        copied.and(self.home.synchronize()).map_err(failed_to("upload"))
    }

    /// # Safety
    /// `address` must be valid for reading `bytes`, and `to` for writing them.
    pub unsafe fn download(&self, address: u64, to: *mut u8, bytes: usize) -> Result<()> {
        self.refuse_in_capture("download")?;
        // SAFETY: the caller vouches for the memory, and the copy ends before this returns.
        let copied = unsafe { sys::cuMemcpyDtoHAsync_v2(to.cast(), address, bytes, self.home.cu_stream()) };
        copied.result().and(self.home.synchronize()).map_err(failed_to("download"))
    }

    /// The time between two events around `run`.
    pub fn time<E: From<Error>>(&self, run: impl FnOnce() -> Result<(), E>) -> Result<Duration, E> {
        let mark = || {
            self.stream
                .record_event(Some(CUevent_flags::CU_EVENT_DEFAULT))
                .map_err(failed_to("record an event"))
        };
        let start = mark()?;
        run()?;
        let end = mark()?;
        end.synchronize().map_err(failed_to("finish its work"))?;
        let mut milliseconds = 0.0;
        // SAFETY: both events are complete. cudarc's wrapper needs a symbol that older drivers lack.
        let status =
            unsafe { Driver::event_elapsed_time()?(&mut milliseconds, start.cu_event(), end.cu_event()) };
        status.result().map_err(failed_to("time its work"))?;
        Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1e3))
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        self.free_dropped();
    }
}
