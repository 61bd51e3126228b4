use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use kernsmith_codegen::dtype::DType;
use kernsmith_codegen::layout::{Layout, LayoutError};
use kernsmith_codegen::op::OpError;

use super::copy::download;
use super::{Allocation, Buffer, Owner, View, ViewMut};
use crate::backend::Allocator;
use crate::element::{Dyn, Element, bytes_of};
use crate::{Device, Result};

/// Elements on a device, in row-major order, and their owner.
///
/// `Tensor` without a type has a dtype that is known only at run time.
pub struct Tensor<T = Dyn> {
    buffer: Buffer,
    layout: Layout,
    dtype: DType,
    element: PhantomData<T>,
}

impl Device {
    /// Copies row-major elements to this device.
    pub fn upload<T: Element>(&self, elements: &[T], shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        Ok(self.upload_bytes(bytes_of(elements), T::DTYPE, shape)?.relabel())
    }

    /// Copies row-major elements, in this machine's byte order, to this device.
    pub fn upload_bytes(&self, bytes: &[u8], dtype: DType, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        let layout = Layout::contiguous(shape)?;
        LayoutError::check_bytes(layout.shape(), dtype, bytes.len())?;
        self.refuse_in_capture("upload")?;
        let mut buffer = Buffer::uninitialized(self, bytes.len(), Allocator::Pool)?;
        // SAFETY: it was made as long as they are.
        unsafe { buffer.overwrite(0, bytes)? };
        Ok(Tensor { buffer, layout, dtype, element: PhantomData })
    }

    /// A tensor of zeros.
    pub fn zeros<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        Ok(self.zeros_of(T::DTYPE, shape)?.relabel())
    }

    /// A tensor of zeros, whose dtype is known only at run time.
    pub fn zeros_of(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        let layout = Layout::contiguous(shape)?;
        Ok(Tensor {
            buffer: Buffer::zeroed(self, layout.len() * dtype.size())?,
            layout,
            dtype,
            element: PhantomData,
        })
    }

    /// A tensor over row-major elements that another library has allocated, with no copy.
    ///
    /// It keeps `owner` for as long as it, or a graph that uses it, lives. If this fails, the owner is dropped.
    ///
    /// # Safety
    /// The elements must be at `address` on this device, and initialised. They must stay there while `owner` lives,
    /// and nothing else may use them meanwhile but in the order of this device's stream. Dropping `owner` must not
    /// free or reuse them before the work queued on that stream has ended, as holds if it frees them on that stream.
    pub unsafe fn adopt(
        &self,
        owner: impl Send + Sync + 'static,
        address: u64,
        dtype: DType,
        shape: impl AsRef<[usize]>,
    ) -> Result<Tensor> {
        let layout = Layout::contiguous(shape)?;
        let bytes = self.flat::<Dyn>(address, dtype, layout.len(), Owner::Caller)?.region.bytes;
        // SAFETY: the caller vouches for the memory.
        let allocation = unsafe { Allocation::adopted(self, address, bytes, Box::new(owner)) };
        Ok(Tensor { buffer: allocation.into(), layout, dtype, element: PhantomData })
    }
}

/// A tensor for a kernel to fill.
///
/// # Safety
/// Every element must be written before any is read.
pub unsafe fn uninitialized<T>(device: &Device, dtype: DType, shape: &[usize]) -> Result<Tensor<T>> {
    let layout = Layout::contiguous(shape)?;
    Ok(Tensor {
        buffer: Buffer::uninitialized(device, layout.len() * dtype.size(), Allocator::Pool)?,
        layout,
        dtype,
        element: PhantomData,
    })
}

/// Bytes that another GPU of this process can be given access to, which a pool's cannot. Making them is slow.
///
/// # Safety
/// As for [`uninitialized`].
pub unsafe fn for_peers(device: &Device, bytes: usize) -> Result<Tensor<u8>> {
    let layout = Layout::contiguous([bytes])?;
    let buffer = Buffer::uninitialized(device, bytes, Allocator::Plain)?;
    Ok(Tensor { buffer, layout, dtype: DType::U8, element: PhantomData })
}

impl<T> Tensor<T> {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.buffer.region().device
    }

    /// All of it, to read or to look at in another layout.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        View { region: self.buffer.region(), layout: self.layout, dtype: self.dtype, element: PhantomData }
    }

    /// All of it, to write.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut(self.view())
    }

    /// The same elements in another shape.
    pub fn reshape(self, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        Ok(Tensor { layout: self.layout.reshape(shape)?, ..self })
    }

    /// A copy on the same device. That can fail, so a tensor is not `Clone`.
    pub fn try_clone(&self) -> Result<Tensor<T>> {
        self.view().to_tensor()
    }

    /// Forgets the element type, and keeps it as a dtype.
    pub fn into_dyn(self) -> Tensor {
        self.relabel()
    }

    /// Waits for the work that writes the tensor, and copies its bytes out. A bool is 0 or 1.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.view().to_bytes()
    }

    /// Does [`Tensor::to_bytes`] for some of the bytes.
    #[doc(hidden)]
    pub fn read_bytes(&self, part: Range<usize>) -> Result<Vec<u8>> {
        self.check_part(part.start, part.len())?;
        // SAFETY: the part has been checked, and any byte is a u8.
        self.device().wait_in(|| unsafe { download(self.buffer.allocation(), part, self.dtype) })
    }

    /// Uploads some of its bytes afresh.
    #[doc(hidden)]
    pub fn write_bytes(&mut self, offset: usize, contents: &[u8]) -> Result<()> {
        self.check_part(offset, contents.len())?;
        self.device().refuse_in_capture("upload")?;
        // SAFETY: the part has been checked.
        unsafe { self.buffer.overwrite(offset, contents) }
    }

    fn check_part(&self, offset: usize, length: usize) -> Result<()> {
        let bytes = self.buffer.region().bytes;
        if offset.checked_add(length).is_some_and(|end| end <= bytes) {
            return Ok(());
        }
        Err(OpError::misuse("copy", format!("{length} bytes from {offset} on are not within {bytes}")).into())
    }

    /// The same memory, which from now on belongs to another stream of its context.
    #[doc(hidden)]
    pub fn moved_to(mut self, device: &Device) -> Result<Tensor<T>> {
        self.buffer.move_to(device).map(|()| self)
    }

    #[doc(hidden)]
    pub fn is_movable(&self) -> bool {
        self.buffer.is_movable()
    }

    #[doc(hidden)]
    pub fn elements<U: Element>(&self) -> Result<Vec<U>> {
        OpError::check_dtype("to_vec", "self", U::DTYPE, self.dtype)?;
        self.view().relabel().to_vec()
    }

    fn relabel<U>(self) -> Tensor<U> {
        Tensor { buffer: self.buffer, layout: self.layout, dtype: self.dtype, element: PhantomData }
    }
}

impl<T: Element> Tensor<T> {
    /// Waits for the work that writes the tensor, and copies it out.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.elements()
    }
}

impl Tensor {
    /// Recovers the element type, which must be the tensor's dtype.
    pub fn typed<T: Element>(self) -> Result<Tensor<T>> {
        OpError::check_dtype("typed", "self", T::DTYPE, self.dtype)?;
        Ok(self.relabel())
    }
}

/// What a [`Tensor`] may be said to hold.
pub trait ElementOrDyn: Sized {
    /// The tensor, if it holds these.
    fn typed(tensor: Tensor) -> Result<Tensor<Self>>;
}

impl<T: Element> ElementOrDyn for T {
    fn typed(tensor: Tensor) -> Result<Tensor<T>> {
        tensor.typed()
    }
}

impl ElementOrDyn for Dyn {
    fn typed(tensor: Tensor) -> Result<Tensor> {
        Ok(tensor)
    }
}

impl<T> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({} {:?} on {})", self.dtype, self.shape(), self.device())
    }
}
