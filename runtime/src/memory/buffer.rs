//! Bytes on a device, owned and borrowed.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use cudarc::driver::{CudaEvent, CudaStream};

use super::{Allocation, Turn};
use crate::backend::Allocator;
use crate::{Device, Error, Result, graph};

/// Who owns a region. That decides what a launch is ordered against, and whether a graph can keep the region.
#[derive(Clone, Copy)]
pub(crate) enum Owner<'a> {
    Tensor(&'a Arc<Allocation>),
    /// A buffer of cudarc's: the stream that frees it, and its event if cudarc keeps that up.
    Cudarc {
        stream: &'a CudaStream,
        event: Option<&'a CudaEvent>,
    },
    /// A Rust slice.
    Slice,
    /// Someone who has vouched for it.
    Caller,
}

/// Borrowed bytes on a device.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub(crate) device: &'a Device,
    pub(crate) address: u64,
    pub(crate) bytes: usize,
    pub(crate) owner: Owner<'a>,
}

/// Owned bytes on a device. Only graphs share them.
pub(crate) struct Buffer(Arc<Allocation>);

/// Whether a graph has this memory too.
#[inline]
pub(super) fn is_in_graph(allocation: &Arc<Allocation>) -> bool {
    let is_shared = Arc::strong_count(allocation) > 1;
    // What a graph did before it was dropped must be seen.
    fence(Ordering::Acquire);
    is_shared
}

impl From<Allocation> for Buffer {
    fn from(allocation: Allocation) -> Buffer {
        Buffer(Arc::new(allocation))
    }
}

impl Buffer {
    /// The bytes must be written before they are read.
    pub fn uninitialized(device: &Device, bytes: usize, allocator: Allocator) -> Result<Buffer> {
        let allocation = Allocation::new(device, bytes, allocator)?;
        if graph::is_recording() {
            // The launch that fills it will not run before the graph does.
            // SAFETY: nobody else has it yet.
            unsafe { allocation.clear()? };
        }
        Ok(Buffer(Arc::new(allocation)))
    }

    pub fn zeroed(device: &Device, bytes: usize) -> Result<Buffer> {
        let buffer = Buffer::uninitialized(device, bytes, Allocator::Pool)?;
        if graph::is_recording() {
            graph::record_clear(&buffer.0)?;
        } else {
            // SAFETY: nobody else has it yet.
            unsafe { buffer.0.clear()? };
        }
        Ok(buffer)
    }

    /// # Safety
    /// `contents` must fit from `offset` on.
    pub unsafe fn overwrite(&mut self, offset: usize, contents: &[u8]) -> Result<()> {
        let _turn = Turn::take([(&self.0, true)]);
        // SAFETY: the caller vouches for the length, and the borrow and the turn keep others off.
        self.0.device.wait_in(|| unsafe { self.0.upload(offset, contents) })
    }

    /// Whether it can be handed to another stream: no graph has it, and kernsmith frees it.
    pub fn is_movable(&self) -> bool {
        !is_in_graph(&self.0) && !self.0.is_adopted()
    }

    /// Hands it to a device whose stream then waits for the work that is queued for it.
    pub fn move_to(&mut self, device: &Device) -> Result<()> {
        let allocation = Arc::get_mut(&mut self.0).filter(|allocation| !allocation.is_adopted());
        allocation
            .ok_or_else(|| {
                Error::unsupported("a graph's tensor, or an adopted one, cannot change its stream")
            })?
            .move_to(device)
    }

    pub fn allocation(&self) -> &Arc<Allocation> {
        &self.0
    }

    #[inline]
    pub fn region(&self) -> Region<'_> {
        let Allocation { device, address, bytes, .. } = &*self.0;
        Region { device, address: *address, bytes: *bytes, owner: Owner::Tensor(&self.0) }
    }
}
