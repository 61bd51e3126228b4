//! Views over memory that the caller owns. Each starts flat, with one axis.

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, SyncOnDrop};
use kernsmith_codegen::dtype::DType;
use kernsmith_codegen::layout::Layout;

use super::{Owner, Region, View, ViewMut};
use crate::element::Element;
use crate::{Device, Error, Result};

impl Device {
    /// A view of a cudarc `CudaSlice` or `CudaView` in this device's context, with no copy.
    ///
    /// A launch waits for the work that is queued for the buffer, and later work on it waits for the launch.
    pub fn view<'a, T: Element>(&'a self, slice: &'a impl DevicePtr<T>) -> Result<View<'a, T>> {
        let waiting = self.stream_to_borrow_on(slice.stream())?;
        self.borrowed(slice.stream(), slice.len(), slice.device_ptr(waiting))
    }

    /// A mutable view of a cudarc `CudaSlice` or `CudaViewMut`, ordered as [`Device::view`] is.
    pub fn view_mut<'a, T: Element>(&'a self, slice: &'a mut impl DevicePtrMut<T>) -> Result<ViewMut<'a, T>> {
        let waiting = self.stream_to_borrow_on(slice.stream())?;
        // SAFETY: the stream is behind an `Arc` that the slice holds, and the slice is borrowed for as long.
        let stream = unsafe { &*Arc::as_ptr(slice.stream()) };
        self.borrowed(stream, slice.len(), slice.device_ptr_mut(waiting)).map(ViewMut)
    }

    /// A view of ordinary memory, with no copy. Only the host device can take one.
    pub fn view_slice<'a, T: Element>(&'a self, slice: &'a [T]) -> Result<View<'a, T>> {
        self.host_slice(slice.as_ptr(), slice.len())
    }

    /// A mutable view of ordinary memory, with no copy. Only the host device can take one.
    pub fn view_slice_mut<'a, T: Element>(&'a self, slice: &'a mut [T]) -> Result<ViewMut<'a, T>> {
        self.host_slice(slice.as_mut_ptr(), slice.len()).map(ViewMut)
    }

    /// A view of `len` elements at an address on this device.
    ///
    /// # Safety
    /// The elements must stay allocated until every launch that uses the view has finished, a graph's too.
    /// Work that writes them must be ordered against those launches, as it is on the launches' own stream.
    pub unsafe fn view_raw(&self, address: u64, dtype: DType, len: usize) -> Result<View<'_>> {
        self.flat(address, dtype, len, Owner::Caller)
    }

    /// A mutable view of `len` elements at an address on this device. Raw views may share memory: a launch
    /// accepts an output that is exactly an input, and refuses any other overlap.
    ///
    /// # Safety
    /// As for [`Device::view_raw`], and work that reads the elements must be ordered too.
    pub unsafe fn view_raw_mut(&self, address: u64, dtype: DType, len: usize) -> Result<ViewMut<'_>> {
        self.flat(address, dtype, len, Owner::Caller).map(ViewMut)
    }

    fn host_slice<T: Element>(&self, start: *const T, len: usize) -> Result<View<'_, T>> {
        if self.gpu().is_some() {
            return Err(Error::DifferentDevices { first: self.to_string(), second: "host".to_owned() });
        }
        self.flat(start.expose_provenance() as u64, T::DTYPE, len, Owner::Slice)
    }

    fn stream_to_borrow_on(&self, owner: &CudaStream) -> Result<&CudaStream> {
        match self.gpu() {
            Some(gpu) if gpu.shares_context(owner) => gpu.stream_for_waits(owner),
            _ => {
                let second = format!("a context of cuda:{}", owner.context().ordinal());
                Err(Error::DifferentDevices { first: self.to_string(), second })
            }
        }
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

    #[inline]
    fn flat<'a, T>(
        &'a self,
        address: u64,
        dtype: DType,
        len: usize,
        owner: Owner<'a>,
    ) -> Result<View<'a, T>> {
        let layout = Layout::new([len], [1], 0)?;
        let alignment = dtype.size() / if matches!(dtype, DType::C32 | DType::C64) { 2 } else { 1 };
        if len > 0 && (address == 0 || !address.is_multiple_of(alignment as u64)) {
            return Err(Error::unsupported(format!("{address:#x} is null or misaligned for {dtype}")));
        }
        let region = Region { device: self, address, bytes: len * dtype.size(), owner };
        Ok(View { region, layout, dtype, element: PhantomData })
    }
}
