//! Refuses work that cannot fit, before any of its memory is allocated.

use sysinfo::{CGroupLimits, System};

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
    let container = system.cgroup_limits().filter(|limits| limits.total_memory < system.total_memory());
    within(container, on_machine)
}

/// A container's `free_memory` leaves out its file cache, which the kernel would give back.
fn within(container: Option<CGroupLimits>, on_machine: u64) -> u64 {
    container.map_or(on_machine, |limits| limits.total_memory.saturating_sub(limits.rss).min(on_machine))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_has_its_limit_less_what_it_uses() {
        let container = || Some(CGroupLimits { total_memory: 100, rss: 30, free_memory: 5, free_swap: 0 });
        assert_eq!(within(container(), 1000), 70);
        assert_eq!(within(container(), 50), 50);
        assert_eq!(within(None, 1000), 1000);
    }

    #[test]
    fn memory_that_is_in_use_is_not_offered() {
        let mut system = System::new();
        system.refresh_memory();
        let installed = (system.total_memory() + system.total_swap()) as usize;
        assert!(matches!(check_host_room(installed), Err(Error::OutOfMemory { .. })));
        assert!(check_host_room(2 * SMALL).is_ok());
    }
}
