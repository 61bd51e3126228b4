//! Views over memory that the caller owns. Each starts flat, with one axis.

use std::marker::PhantomData;

use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, SyncOnDrop};
use kernsmith_codegen::dtype::DType;
use kernsmith_codegen::layout::Layout;

use super::{Ordering, Region, View, ViewMut};
use crate::element::Element;
use crate::{Device, Error, Result};

impl Device {
    /// A view of a cudarc `CudaSlice` or `CudaView` in this device's context, with no copy.
    ///
    /// Launches wait for the work that cudarc knows writes it, and cudarc's later work waits for them.
    pub fn view<'a, T: Element>(&'a self, slice: &'a impl DevicePtr<T>) -> Result<View<'a, T>> {
        let stream = self.stream_to_borrow_on(slice.stream())?;
        self.borrowed(slice.len(), slice.device_ptr(stream))
    }

    /// A mutable view of a cudarc `CudaSlice` or `CudaViewMut`, ordered as [`Device::view`] is.
    pub fn view_mut<'a, T: Element>(&'a self, slice: &'a mut impl DevicePtrMut<T>) -> Result<ViewMut<'a, T>> {
        let stream = self.stream_to_borrow_on(slice.stream())?;
        self.borrowed(slice.len(), slice.device_ptr_mut(stream)).map(ViewMut)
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
    /// The elements must stay allocated until every launch that uses the view has finished. Work that
    /// writes them must be ordered against those launches, as it is on the launches' own stream.
    pub unsafe fn view_raw(&self, address: u64, dtype: DType, len: usize) -> Result<View<'_>> {
        self.flat(address, dtype, len, Ordering::Raw)
    }

    /// A mutable view of `len` elements at an address on this device. Raw views may share memory: a launch
    /// accepts an output that is exactly an input, and refuses any other overlap.
    ///
    /// # Safety
    /// As for [`Device::view_raw`], and work that reads the elements must be ordered too.
    pub unsafe fn view_raw_mut(&self, address: u64, dtype: DType, len: usize) -> Result<ViewMut<'_>> {
        self.flat(address, dtype, len, Ordering::Raw).map(ViewMut)
    }

    fn host_slice<T: Element>(&self, start: *const T, len: usize) -> Result<View<'_, T>> {
        if self.gpu().is_some() {
            return Err(Error::DifferentDevices { first: self.to_string(), second: "host".to_owned() });
        }
        self.flat(start.expose_provenance() as u64, T::DTYPE, len, Ordering::Raw)
    }

    fn stream_to_borrow_on(&self, owner: &CudaStream) -> Result<&CudaStream> {
        match self.gpu() {
            Some(gpu) if gpu.shares_context(owner) => gpu.stream_for_waits(),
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
        len: usize,
        (address, mut guard): (u64, SyncOnDrop<'a>),
    ) -> Result<View<'a, T>> {
        let ordering = match &mut guard {
            SyncOnDrop::Record(target) => {
                target.take().map_or(Ordering::Owned, |(event, _)| Ordering::Tracked(event))
            }
            SyncOnDrop::Sync(_) => {
                return Err(Error::unsupported("this buffer needs its stream synchronised after each use"));
            }
        };
        self.flat(address, T::DTYPE, len, ordering)
    }

    #[inline]
    fn flat<'a, T>(
        &'a self,
        address: u64,
        dtype: DType,
        len: usize,
        ordering: Ordering<'a>,
    ) -> Result<View<'a, T>> {
        let layout = Layout::new([len], [1], 0)?;
        let alignment = dtype.size() / if matches!(dtype, DType::C32 | DType::C64) { 2 } else { 1 };
        if len > 0 && (address == 0 || !address.is_multiple_of(alignment as u64)) {
            return Err(Error::unsupported(format!("{address:#x} is null or misaligned for {dtype}")));
        }
        let region = Region { device: self, address, bytes: len * dtype.size(), ordering };
        Ok(View { region, layout, dtype, element: PhantomData })
    }
}
