//! Views over memory that the caller owns. Each starts flat, with one axis.

use std::marker::PhantomData;

use kernsmith_codegen::dtype::DType;
use kernsmith_codegen::layout::Layout;

use super::{Owner, Region, View, ViewMut};
use crate::backend::MemorySpace;
use crate::element::Element;
use crate::{Device, Error, Result};

impl Device {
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
        if self.memory_space() != MemorySpace::Host {
            return Err(Error::DifferentDevices { first: self.to_string(), second: "host".to_owned() });
        }
        self.flat(start.expose_provenance() as u64, T::DTYPE, len, Owner::Slice)
    }

    #[inline]
    pub(crate) fn flat<'a, T>(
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
