//! Refuses work that cannot fit, before any of its memory is allocated.

use sysinfo::System;

use crate::{Device, Error, Result};

/// Asking takes longer than failing to allocate this little.
const SMALL: usize = 16 << 20;

/// Fails unless the device has this many bytes to spare.
pub fn check_room(device: &Device, bytes: usize) -> Result<()> {
    if bytes <= SMALL || device.backend().has_room(bytes)? {
        return Ok(());
    }
    Err(Error::OutOfMemory { device: device.to_string(), bytes })
}

/// Linux grants more than it has, and kills the process that then uses it.
pub fn check_host_room(bytes: usize) -> Result<()> {
    if bytes <= SMALL || bytes as u64 <= host_available_bytes() {
        return Ok(());
    }
    Err(Error::OutOfMemory { device: "host".to_owned(), bytes })
}

fn host_available_bytes() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    if system.total_memory() == 0 {
        // The system does not say.
        return u64::MAX;
    }
    let on_machine = system.available_memory() + system.free_swap();
    // A container's `free_memory` leaves out its file cache, which the kernel would give back.
    let in_container = system
        .cgroup_limits()
        .filter(|limits| limits.total_memory < system.total_memory())
        .map(|limits| limits.total_memory.saturating_sub(limits.rss));
    in_container.map_or(on_machine, |bytes| bytes.min(on_machine))
}
