//! The methods that take or give wgpu's devices and buffers.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use kernsmith_codegen::dtype::DType;
use kernsmith_codegen::layout::Layout;
use kernsmith_codegen::op::OpError;

use super::WebGpu;
use super::buffers::{USAGES, WORD};
use super::gpu::{Gpu, catching};
use crate::backend::Backend;
use crate::memory::Tensor;
use crate::process::ProcessBound;
use crate::{Config, Device, Error, Result};

/// Gives a caller's buffer up when the last tensor over it goes.
struct Loan {
    backend: WebGpu,
    address: u64,
}

impl Drop for Loan {
    fn drop(&mut self) {
        // SAFETY: this is the user that `adopt` added, and its tensor has gone.
        unsafe { self.backend.free(self.address..self.address, crate::backend::Allocator::Pool) }
    }
}

impl Device {
    /// A device that runs on the caller's wgpu device and queue.
    ///
    /// That must have at least wgpu's default limits. For `f64` it needs `SHADER_F64` and `SHADER_INT64`.
    pub fn on_wgpu(device: &wgpu::Device, queue: &wgpu::Queue, config: &Config) -> Result<Device> {
        static LENT: Mutex<Vec<Weak<ProcessBound<Gpu>>>> = Mutex::new(vec![]);
        let mut lent = LENT.lock().unwrap_or_else(PoisonError::into_inner);
        lent.retain(|gpu| gpu.strong_count() > 0);
        let is_same = |gpu: &Arc<ProcessBound<Gpu>>| {
            gpu.get().is_ok_and(|gpu| gpu.device == *device && gpu.queue == *queue)
        };
        let name = "webgpu".to_owned();
        let backend = match lent.iter().filter_map(Weak::upgrade).find(is_same) {
            Some(gpu) => WebGpu::sharing(gpu, name)?,
            None => WebGpu::new(Gpu::new(device.clone(), queue.clone())?, name, true)?,
        };
        if !lent.iter().any(|gpu| gpu.as_ptr() == Arc::as_ptr(&backend.gpu)) {
            lent.push(Arc::downgrade(&backend.gpu));
        }
        Ok(backend.into_device(config))
    }

    /// The wgpu device and queue that it runs on, if it is a WebGPU device.
    pub fn wgpu(&self) -> Option<(&wgpu::Device, &wgpu::Queue)> {
        let gpu = self.webgpu().ok()?.gpu.get().ok()?;
        Some((&gpu.device, &gpu.queue))
    }

    /// A tensor over the row-major elements at the start of the caller's buffer, with no copy.
    ///
    /// The buffer needs the usages `STORAGE`, `COPY_SRC` and `COPY_DST`. A call on it is submitted before it returns, so
    /// it comes after all that the caller has submitted to the queue, and before all that they submit later.
    pub fn adopt_wgpu(
        &self,
        buffer: &wgpu::Buffer,
        dtype: DType,
        shape: impl AsRef<[usize]>,
    ) -> Result<Tensor> {
        let backend = self.webgpu()?;
        let refusal = |rule: String| Error::from(OpError::bad_operand("adopt_wgpu", "buffer", rule));
        let bytes = (Layout::contiguous(&shape)?.len() as u64).saturating_mul(dtype.size() as u64);
        let needed = bytes.div_ceil(WORD).saturating_mul(WORD);
        if !buffer.usage().contains(USAGES) {
            return Err(refusal("must have the usages STORAGE, COPY_SRC and COPY_DST".to_owned()));
        }
        if buffer.size() < needed {
            return Err(refusal(format!("has {} bytes, and must have {needed}", buffer.size())));
        }
        let address = backend.with(|gpu| {
            // A buffer of another device, or one that is mapped or destroyed, would spoil a whole batch.
            let try_out = || {
                let mut encoder = gpu.device.create_command_encoder(&Default::default());
                encoder.copy_buffer_to_buffer(buffer, 0, &gpu.filler, 0, needed.min(WORD));
                gpu.queue.submit([encoder.finish()])
            };
            catching(&gpu.device, try_out).map_err(|error| refusal(format!("cannot be used: {error}")))?;
            let fits = needed <= gpu.largest_buffer() as u64;
            let address = fits.then(|| gpu.state().buffers.adopt(buffer)).flatten();
            address.ok_or(Error::OutOfMemory { device: self.to_string(), bytes: needed as usize })
        })?;
        // SAFETY: wgpu has initialised the buffer, the loan keeps it, and all work on it is in the order of one queue.
        unsafe { self.adopt(Loan { backend: backend.clone(), address }, address, dtype, shape) }
    }

    /// How many times its queue has been given a batch of work.
    #[doc(hidden)]
    pub fn submissions(&self) -> Result<u64> {
        self.webgpu()?.with(|gpu| Ok(gpu.state().batch.submissions))
    }

    fn webgpu(&self) -> Result<&WebGpu> {
        let backend = (self.backend() as &dyn Any).downcast_ref();
        backend.ok_or_else(|| Error::unsupported(format!("{self} is no WebGPU device")))
    }
}

impl<T> Tensor<T> {
    /// The wgpu buffer whose first bytes are its elements. From now on, calls on it are ordered as for [`Device::adopt_wgpu`].
    pub fn wgpu_buffer(&self) -> Result<wgpu::Buffer> {
        self.device().webgpu()?.with(|gpu| {
            let mut state = gpu.state();
            gpu.submit(&mut state)?;
            let buffer = state.buffers.share(self.view().buffer_address());
            buffer.ok_or_else(|| Error::unsupported("a tensor with no elements has no buffer"))
        })
    }
}
