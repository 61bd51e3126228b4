//! A block of memory on the host or on a GPU.

use std::alloc;
use std::ops::Range;
use std::sync::RwLock;

use super::check_host_room;
use crate::cuda::Allocator;
use crate::process::PerProcess;
use crate::{Device, Error, Result};

/// As on CUDA, so that both devices choose the same variants.
const ALIGNMENT: usize = 256;

pub(crate) struct Allocation {
    pub device: Device,
    pub address: u64,
    pub bytes: usize,
    allocator: Allocator,
    /// See [`Turn`](super::Turn).
    pub(super) lock: PerProcess<RwLock<()>>,
}

impl Allocation {
    /// Its bytes hold anything.
    pub fn new(device: &Device, bytes: usize, allocator: Allocator) -> Result<Allocation> {
        let address = match device.gpu() {
            _ if bytes == 0 => Some(ALIGNMENT as u64),
            Some(gpu) => gpu.allocate(bytes, allocator)?,
            None => check_host_room(bytes).map(|()| allocate_on_host(bytes))?,
        };
        let address = address.ok_or_else(|| Error::OutOfMemory { device: device.to_string(), bytes })?;
        Ok(Allocation { device: device.clone(), address, bytes, allocator, lock: PerProcess::new() })
    }

    pub fn move_to(&mut self, device: &Device) -> Result<()> {
        device.check_shares_memory_with(&self.device)?;
        if let (Some(new), Some(old)) = (device.gpu(), self.device.gpu()) {
            new.follow(old)?;
        }
        device.follow_alarm_of(&self.device)?;
        self.device = device.clone();
        Ok(())
    }

    /// # Safety
    /// No other thread may be using the bytes.
    pub unsafe fn clear(&self) -> Result<()> {
        match self.device.gpu() {
            _ if self.bytes == 0 => {}
            // SAFETY: these are its own bytes, which the caller has alone.
            Some(gpu) => unsafe { gpu.clear(self.address, self.bytes)? },
            // SAFETY: the same.
            None => unsafe { self.host_pointer().write_bytes(0, self.bytes) },
        }
        Ok(())
    }

    /// # Safety
    /// The same, and `contents` must fit from `offset` on.
    pub unsafe fn upload(&self, offset: usize, contents: &[u8]) -> Result<()> {
        match self.device.gpu() {
            Some(gpu) if contents.is_empty() => gpu.synchronize()?,
            // SAFETY: the caller vouches for both ends.
            Some(gpu) => unsafe { gpu.upload(self.address + offset as u64, contents)? },
            // SAFETY: the same.
            None => unsafe {
                self.host_pointer().add(offset).copy_from_nonoverlapping(contents.as_ptr(), contents.len())
            },
        }
        Ok(())
    }

    /// # Safety
    /// `part` must be within it, no other thread may be writing that, and `to` must have room for it.
    pub unsafe fn download(&self, part: Range<usize>, to: *mut u8) -> Result<()> {
        match self.device.gpu() {
            Some(gpu) if part.is_empty() => gpu.synchronize()?,
            // SAFETY: the caller vouches for both ends.
            Some(gpu) => unsafe { gpu.download(self.address + part.start as u64, to, part.len())? },
            // SAFETY: the same.
            None => unsafe { to.copy_from_nonoverlapping(self.host_pointer().add(part.start), part.len()) },
        }
        Ok(())
    }

    fn host_pointer(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address as usize)
    }
}

fn allocate_on_host(bytes: usize) -> Option<u64> {
    let layout = alloc::Layout::from_size_align(bytes, ALIGNMENT).ok().filter(|layout| layout.size() > 0)?;
    // SAFETY: the size is not zero.
    let pointer = unsafe { alloc::alloc(layout) };
    (!pointer.is_null()).then(|| pointer.expose_provenance() as u64)
}

impl Drop for Allocation {
    fn drop(&mut self) {
        match self.device.gpu() {
            _ if self.bytes == 0 => {}
            // SAFETY: the address came from `allocate`, and no view or graph has it any more.
            Some(gpu) => unsafe { gpu.free(self.address, self.allocator) },
            // SAFETY: the same, with the layout that `allocate_on_host` checked and used.
            None => unsafe {
                let layout = alloc::Layout::from_size_align_unchecked(self.bytes, ALIGNMENT);
                alloc::dealloc(self.host_pointer(), layout);
            },
        }
    }
}
