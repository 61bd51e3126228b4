//! Copies of a view's elements, on its device or out of it.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use kernsmith_codegen::dtype::DType;
use kernsmith_codegen::elementwise::Elementwise;
use kernsmith_codegen::kernel::Target;
use kernsmith_codegen::op::signature::Role;
use kernsmith_codegen::op::{Op, OpError};
use kernsmith_codegen::{text, wgsl};

use super::{Allocation, Arg, Owner, Tensor, Turn, View, ViewMut, check_host_room, uninitialized};
use crate::backend::MemorySpace;
use crate::element::Element;
use crate::launch::Dispatcher;
use crate::{Error, Result};

macro_rules! copies {
    ($($view:ident)*) => {$(
        impl<T> $view<'_, T> {
            /// Copies its elements to a new tensor on the same device.
            pub fn to_tensor(&self) -> Result<Tensor<T>> {
                self.device().check_alarms(&[])?;
                self.inner().gather()
            }

            /// Waits for the work that writes its elements, and copies their bytes out in row-major order.
            pub fn to_bytes(&self) -> Result<Vec<u8>> {
                // SAFETY: any byte is a u8.
                self.device().wait_in(|| unsafe { self.inner().fetch() })
            }
        }

        impl<T: Element> $view<'_, T> {
            /// Waits for the work that writes its elements, and copies them out in row-major order.
            pub fn to_vec(&self) -> Result<Vec<T>> {
                // SAFETY: the elements are `T`s.
                self.device().wait_in(|| unsafe { self.inner().fetch() })
            }
        }
    )*};
}

copies!(View ViewMut);

impl<T> View<'_, T> {
    fn gather(&self) -> Result<Tensor<T>> {
        static COPY: LazyLock<Result<Op, OpError>> = LazyLock::new(|| text::parse("x", &[], &[]));
        let program = COPY.as_ref().map_err(OpError::clone)?.program(&[self.dtype], &[])?;
        let device = self.device();
        // SAFETY: the launch writes every element, and if it fails the tensor is dropped unread.
        let mut copy = unsafe { uninitialized(device, self.dtype, self.shape())? };
        if self.layout.is_empty() {
            return Ok(copy);
        }
        let args = [Arg::from(*self), Arg::from(&mut copy)];
        let operands = [args[0].operand("x", Role::Read), args[1].operand("out", Role::Write)];
        // SAFETY: the kernels read this view and write the new tensor, which are on one device and apart.
        let mut dispatcher = unsafe { Dispatcher::new(device, &args) };
        match device.target() {
            Target::WEBGPU => wgsl::elementwise(&mut dispatcher, program, &operands, self.shape())?,
            _ => Elementwise::with(program, &operands, self.shape(), |kernel| dispatcher.launch(kernel))?,
        }
        Ok(copy)
    }

    /// Downloads its elements, and leaves any report of a bad index standing.
    ///
    /// # Safety
    /// Their bytes must be values of `U`.
    pub(super) unsafe fn fetch<U>(&self) -> Result<Vec<U>> {
        self.device().refuse_in_capture("download")?;
        let span = self.layout.span();
        let part = span.start * self.dtype.size()..span.end * self.dtype.size();
        // SAFETY: a view lies within its allocation, and the caller vouches for `U`.
        unsafe {
            match self.region.owner {
                Owner::Tensor(allocation) if self.layout.is_contiguous() => {
                    download(allocation, part, self.dtype)
                }
                // Only a launch skips gaps, and waits for another library's work.
                _ => self.gather()?.view().fetch(),
            }
        }
    }
}

/// Waits for the work that writes some elements of this dtype, and copies them out. A bool becomes 0 or 1.
///
/// # Safety
/// `part` must be within the allocation and borrowed, and its bytes must then be values of `U`.
pub(super) unsafe fn download<U>(
    allocation: &Arc<Allocation>,
    part: Range<usize>,
    dtype: DType,
) -> Result<Vec<U>> {
    let device = &allocation.device;
    device.refuse_in_capture("download")?;
    let bytes = part.len();
    check_host_room(bytes)?;
    let count = bytes / size_of::<U>();
    let mut elements = Vec::<U>::new();
    elements.try_reserve_exact(count).map_err(|_| Error::OutOfMemory { device: "host".to_owned(), bytes })?;
    let start = elements.as_mut_ptr().cast::<u8>();

    // A GPU's stream keeps the copy apart from replays.
    let _turn = (device.memory_space() == MemorySpace::Host).then(|| Turn::take([(allocation, false)]));
    // SAFETY: the vector has room for `bytes`, which are all written before they count as elements.
    unsafe {
        allocation.download(part, start)?;
        if dtype == DType::Bool {
            std::slice::from_raw_parts_mut(start, bytes)
                .iter_mut()
                .for_each(|byte| *byte = u8::from(*byte != 0));
        }
        elements.set_len(count);
    }
    Ok(elements)
}
