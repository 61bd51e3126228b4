//! Bytes on a device, owned and borrowed.

use std::alloc;

use cudarc::driver::CudaEvent;

use crate::{Device, Error, Result};

/// As on CUDA, so that both devices choose the same variants.
const ALIGNMENT: usize = 256;

/// How a launch is ordered against other work on a region.
#[derive(Clone, Copy)]
pub(crate) enum Ordering<'a> {
    /// After what its device has queued, and before what that queues next.
    Owned,
    /// The same, and then cudarc's event for the buffer is recorded.
    Tracked(&'a CudaEvent),
    /// Left to the caller.
    Raw,
}

/// Borrowed bytes on a device.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub(crate) device: &'a Device,
    pub(crate) address: u64,
    pub(crate) bytes: usize,
    pub(crate) ordering: Ordering<'a>,
}

/// Owned bytes on a device.
pub(crate) struct Buffer {
    device: Device,
    address: u64,
    bytes: usize,
}

impl Buffer {
    /// The bytes must be written before they are read.
    pub fn uninitialized(device: &Device, bytes: usize) -> Result<Buffer> {
        let address = match device.gpu() {
            _ if bytes == 0 => Some(ALIGNMENT as u64),
            Some(gpu) => gpu.allocate(bytes)?,
            None => alloc::Layout::from_size_align(bytes, ALIGNMENT).ok().and_then(|layout| {
                // SAFETY: the size is not zero.
                let pointer = unsafe { alloc::alloc(layout) };
                (!pointer.is_null()).then(|| pointer.expose_provenance() as u64)
            }),
        };
        let address = address.ok_or_else(|| Error::OutOfMemory { device: device.to_string(), bytes })?;
        Ok(Buffer { device: device.clone(), address, bytes })
    }

    pub fn zeroed(device: &Device, bytes: usize) -> Result<Buffer> {
        let mut buffer = Buffer::uninitialized(device, bytes)?;
        buffer.clear()?;
        Ok(buffer)
    }

    pub fn holding(device: &Device, contents: &[u8]) -> Result<Buffer> {
        let buffer = Buffer::uninitialized(device, contents.len())?;
        match device.gpu() {
            _ if contents.is_empty() => {}
            // SAFETY: the buffer is new, and as long as `contents`.
            Some(gpu) => unsafe { gpu.upload(buffer.address, contents)? },
            // SAFETY: the same.
            None => unsafe {
                buffer.host_pointer().copy_from_nonoverlapping(contents.as_ptr(), contents.len())
            },
        }
        Ok(buffer)
    }

    /// Hands it to a device whose stream then waits for the work that is queued for it.
    pub fn move_to(&mut self, device: &Device) -> Result<()> {
        device.check_shares_memory_with(&self.device)?;
        device.gpu().zip(self.device.gpu()).map_or(Ok(()), |(new, old)| new.follow(old))?;
        self.device = device.clone();
        Ok(())
    }

    pub fn clear(&mut self) -> Result<()> {
        match self.device.gpu() {
            _ if self.bytes == 0 => {}
            // SAFETY: these are the buffer's own bytes, borrowed exclusively.
            Some(gpu) => unsafe { gpu.clear(self.address, self.bytes)? },
            // SAFETY: the same.
            None => unsafe { self.host_pointer().write_bytes(0, self.bytes) },
        }
        Ok(())
    }

    /// Waits for the work that writes the buffer, and copies it out.
    ///
    /// # Safety
    /// `to` must be valid for writing the buffer's bytes.
    pub unsafe fn download(&self, to: *mut u8) -> Result<()> {
        match self.device.gpu() {
            _ if self.bytes == 0 => {}
            // SAFETY: the source is the buffer's own bytes, and the caller vouches for `to`.
            Some(gpu) => unsafe { gpu.download(self.address, to, self.bytes)? },
            // SAFETY: the same.
            None => unsafe { to.copy_from_nonoverlapping(self.host_pointer(), self.bytes) },
        }
        Ok(())
    }

    #[inline]
    pub fn region(&self) -> Region<'_> {
        Region { device: &self.device, address: self.address, bytes: self.bytes, ordering: Ordering::Owned }
    }

    fn host_pointer(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address as usize)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        match self.device.gpu() {
            _ if self.bytes == 0 => {}
            // SAFETY: the address came from `allocate`, and no view outlives the buffer.
            Some(gpu) => unsafe { gpu.free(self.address) },
            // SAFETY: the same, with the layout that `uninitialized` checked and used.
            None => unsafe {
                alloc::dealloc(
                    self.host_pointer(),
                    alloc::Layout::from_size_align_unchecked(self.bytes, ALIGNMENT),
                )
            },
        }
    }
}
