//! The methods of a [`Device`] that take or give cudarc's streams and buffers.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use cudarc::driver::{CudaContext, CudaStream, DevicePtr, DevicePtrMut, SyncOnDrop};

use super::gpu::Hardware;
use super::{Driver, Gpu};
use crate::device::Context;
use crate::element::Element;
use crate::memory::{Owner, View, ViewMut};
use crate::{Config, Device, Error, Result};

/// What the devices on the streams of one caller's context share, for as long as the caller has that.
struct Tenant {
    of: Weak<CudaContext>,
    hardware: Arc<Hardware>,
    context: Arc<Context>,
}

static TENANTS: Mutex<Vec<Tenant>> = Mutex::new(vec![]);

impl Device {
    /// A device that launches on the caller's stream, in the caller's context.
    ///
    /// All that are made for one `CudaContext` with equal settings share their loaded kernels, also after they have
    /// been dropped. So one may be made for each call.
    pub fn on_stream(stream: Arc<CudaStream>, config: &Config) -> Result<Device> {
        // In a forked child this fails, and the lock might never be free.
        Driver::require(stream.context().ordinal())?;
        let of = Arc::downgrade(stream.context());
        let mut tenants = TENANTS.lock().unwrap_or_else(PoisonError::into_inner);
        tenants.retain(|tenant| tenant.of.strong_count() > 0);
        let is_same = |tenant: &&Tenant| tenant.of.ptr_eq(&of) && tenant.context.config() == config;
        if let Some(tenant) = tenants.iter().find(is_same) {
            return Ok(Device::on_gpu(Gpu::on(stream, tenant.hardware.clone())?, tenant.context.clone()));
        }
        let hardware = Hardware::of(stream.context())?;
        let context = Context::new(config);
        tenants.push(Tenant { of, hardware: hardware.clone(), context: context.clone() });
        Ok(Device::on_gpu(Gpu::on(stream, hardware)?, context))
    }

    /// The same device and kernels, launching on another stream of the same context.
    pub fn with_stream(&self, stream: Arc<CudaStream>) -> Result<Device> {
        let hardware = self.gpu_of(&stream)?.hardware.clone();
        Ok(Device::on_gpu(Gpu::on(stream, hardware)?, self.context().clone()))
    }

    /// The stream that launches go to, unless this is the host.
    pub fn stream(&self) -> Option<&Arc<CudaStream>> {
        self.gpu().map(Gpu::stream)
    }

    #[doc(hidden)]
    pub fn has_per_thread_stream(&self) -> bool {
        self.gpu().is_some_and(Gpu::has_per_thread_stream)
    }

    /// A view of a cudarc `CudaSlice` or `CudaView` in this device's context, with no copy.
    ///
    /// A launch waits for the work that is queued for the buffer, and later work on it waits for the launch.
    pub fn view<'a, T: Element>(&'a self, slice: &'a impl DevicePtr<T>) -> Result<View<'a, T>> {
        let waiting = self.gpu_of(slice.stream())?.stream_for_waits(slice.stream())?;
        self.borrowed(slice.stream(), slice.len(), slice.device_ptr(waiting))
    }

    /// A mutable view of a cudarc `CudaSlice` or `CudaViewMut`, ordered as [`Device::view`] is.
    pub fn view_mut<'a, T: Element>(&'a self, slice: &'a mut impl DevicePtrMut<T>) -> Result<ViewMut<'a, T>> {
        let waiting = self.gpu_of(slice.stream())?.stream_for_waits(slice.stream())?;
        // SAFETY: the stream is behind an `Arc` that the slice holds, and the slice is borrowed for as long.
        let stream = unsafe { &*Arc::as_ptr(slice.stream()) };
        self.borrowed(stream, slice.len(), slice.device_ptr_mut(waiting)).map(ViewMut::vouched)
    }

    pub(crate) fn on_gpu(gpu: Gpu, context: Arc<Context>) -> Device {
        // Every thread's own stream has the same handle.
        let thread = gpu.has_per_thread_stream().then(|| std::thread::current().id());
        let alarm = context.alarm_of_stream(&(gpu.stream().cu_stream().addr(), thread));
        Device::new(Box::new(gpu), context, alarm)
    }

    #[inline]
    pub(super) fn gpu(&self) -> Option<&Gpu> {
        (self.backend() as &dyn std::any::Any).downcast_ref()
    }

    /// Its GPU, which must be in the context of `stream`.
    fn gpu_of(&self, stream: &CudaStream) -> Result<&Gpu> {
        self.gpu().filter(|gpu| gpu.shares_context(stream)).ok_or_else(|| {
            let second = format!("a context of cuda:{}", stream.context().ordinal());
            Error::DifferentDevices { first: self.to_string(), second }
        })
    }

    /// cudarc has queued its waits. Its guard would record the buffer's event now, and a view must
    /// record it after each launch, so the event is taken out.
    fn borrowed<'a, T: Element>(
        &'a self,
        stream: &'a CudaStream,
        len: usize,
        (address, mut guard): (u64, SyncOnDrop<'a>),
    ) -> Result<View<'a, T>> {
        let SyncOnDrop::Record(target) = &mut guard else {
            return Err(Error::unsupported("this buffer needs its stream synchronised after each use"));
        };
        let is_tracked = stream.context().is_managing_stream_synchronization();
        let event = target.take().filter(|_| is_tracked).map(|(event, _)| event);
        self.flat(address, T::DTYPE, len, Owner::Cudarc { stream, event })
    }
}
