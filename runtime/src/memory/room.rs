//! Refuses work that cannot fit, before any of its memory is allocated.

use crate::{Device, Error, Result};

/// Asking takes longer than failing to allocate this little.
const SMALL: usize = 16 << 20;

/// Fails unless the device has this many bytes to spare.
pub fn check_room(device: &Device, bytes: usize) -> Result<()> {
    match device.gpu() {
        None => check_host_room(bytes),
        Some(gpu) if bytes <= SMALL || bytes <= gpu.available_bytes()? => Ok(()),
        Some(_) => Err(Error::OutOfMemory { device: device.to_string(), bytes }),
    }
}

/// Linux grants more than it has, and kills the process that then uses it.
pub fn check_host_room(bytes: usize) -> Result<()> {
    if bytes <= SMALL || bytes <= host_available_bytes().unwrap_or(isize::MAX as usize) {
        return Ok(());
    }
    Err(Error::OutOfMemory { device: "host".to_owned(), bytes })
}

fn host_available_bytes() -> Option<usize> {
    let report = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes = |name: &str| {
        let figure = report.lines().find_map(|line| line.strip_prefix(name))?;
        figure.trim().strip_suffix(" kB")?.parse::<usize>().ok()
    };
    let container =
        std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|limit| limit.trim().parse().ok());
    Some(((kibibytes("MemAvailable:")? + kibibytes("SwapFree:")?) << 10).min(container.unwrap_or(usize::MAX)))
}
