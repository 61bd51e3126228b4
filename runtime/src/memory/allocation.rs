//! A block of memory on a device.

use std::ops::Range;
use std::sync::RwLock;

use crate::backend::{Allocator, Opaque};
use crate::process::PerProcess;
use crate::{Device, Error, Result};

/// What stands for the address of no bytes. It is as well aligned as any.
const NOWHERE: u64 = 256;

pub(crate) struct Allocation {
    pub device: Device,
    pub address: u64,
    pub bytes: usize,
    origin: Origin,
    /// See [`Turn`](super::Turn).
    pub(super) lock: PerProcess<RwLock<()>>,
}

enum Origin {
    Allocated(Allocator),
    /// Someone else's memory, which dropping this gives back.
    Adopted {
        _owner: Box<Opaque>,
    },
}

impl Allocation {
    /// Its bytes hold anything.
    pub fn new(device: &Device, bytes: usize, allocator: Allocator) -> Result<Allocation> {
        let address = if bytes == 0 { Some(NOWHERE) } else { device.backend().allocate(bytes, allocator)? };
        let address = address.ok_or_else(|| Error::OutOfMemory { device: device.to_string(), bytes })?;
        Ok(Allocation::at(device, address, bytes, Origin::Allocated(allocator)))
    }

    /// # Safety
    /// As for [`Device::adopt`].
    pub unsafe fn adopted(device: &Device, address: u64, bytes: usize, owner: Box<Opaque>) -> Allocation {
        Allocation::at(device, address, bytes, Origin::Adopted { _owner: owner })
    }

    fn at(device: &Device, address: u64, bytes: usize, origin: Origin) -> Allocation {
        Allocation { device: device.clone(), address, bytes, origin, lock: PerProcess::new() }
    }

    /// Whether its owner is tied to the stream that it was adopted on.
    pub fn is_adopted(&self) -> bool {
        matches!(self.origin, Origin::Adopted { .. })
    }

    pub fn move_to(&mut self, device: &Device) -> Result<()> {
        device.check_shares_memory_with(&self.device)?;
        device.backend().follow(&self.device)?;
        device.follow_alarm_of(&self.device)?;
        self.device = device.clone();
        Ok(())
    }

    /// # Safety
    /// No other thread may be using the bytes.
    pub unsafe fn clear(&self) -> Result<()> {
        if self.bytes == 0 {
            return Ok(());
        }
        // SAFETY: these are its own bytes, which the caller has alone.
        unsafe { self.device.backend().clear(self.addresses(0..self.bytes)) }
    }

    /// # Safety
    /// The same, and `contents` must fit from `offset` on.
    pub unsafe fn upload(&self, offset: usize, contents: &[u8]) -> Result<()> {
        if contents.is_empty() {
            return self.device.backend().synchronize();
        }
        // SAFETY: the caller vouches for both ends.
        unsafe { self.device.backend().upload(self.address + offset as u64, contents) }
    }

    /// # Safety
    /// `part` must be within it, no other thread may be writing that, and `to` must have room for it.
    pub unsafe fn download(&self, part: Range<usize>, to: *mut u8) -> Result<()> {
        if part.is_empty() {
            return self.device.backend().synchronize();
        }
        // SAFETY: the caller vouches for both ends.
        unsafe { self.device.backend().download(self.addresses(part), to) }
    }

    fn addresses(&self, part: Range<usize>) -> Range<u64> {
        self.address + part.start as u64..self.address + part.end as u64
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Origin::Allocated(allocator) = self.origin
            && self.bytes > 0
        {
            // SAFETY: the memory came from `allocate`, and no view or graph has it any more.
            unsafe { self.device.backend().free(self.addresses(0..self.bytes), allocator) }
        }
    }
}
