//! Reports of kernels that misbehave on the host device.

use std::fmt;
use std::process::Command;

use kernsmith_codegen::kernel::{Dims, Geometry};

use super::image::Image;
use super::{HostKernel, temporary_copy};
use crate::process::ExitDelay;

/// What a kernel did wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// It accessed memory outside its buffers, its shared memory or an array, or wrote to an input.
    OutOfBounds,
    /// It accessed a vector at an address that is not a multiple of its size.
    Misaligned,
    /// Two threads used the same shared memory, one of them writing, with no barrier between.
    Race,
    /// Some threads never came to a barrier or a shuffle that others wait at.
    SkippedBarrier,
}

/// A kernel's mistake, and where it was made. The kernel was stopped just before it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// What kind of mistake it is.
    pub kind: FaultKind,
    /// The kernel's name.
    pub sku: String,
    /// `blockIdx`
    pub block: [usize; 3],
    /// `threadIdx`
    pub thread: [usize; 3],
    /// The source, as `file:line`. It is known on a checked device where `addr2line` is installed.
    pub line: Option<String>,
    /// What happened, in words.
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Fault { sku, block, thread, line, message, .. } = self;
        let line = line.as_deref().map_or(String::new(), |line| format!("{line}: "));
        write!(f, "{line}thread {thread:?} of block {block:?} was stopped: {message} (in {sku})")
    }
}

impl std::error::Error for Fault {}

/// A fault as a block's scheduler sees it.
pub(super) struct Stop {
    pub kind: FaultKind,
    pub thread: usize,
    /// The return address of the call that reported it.
    pub site: usize,
    pub other_site: Option<usize>,
    pub message: String,
}

impl Stop {
    pub fn new(kind: FaultKind, thread: usize, site: usize, message: String) -> Stop {
        Stop { kind, thread, site, other_site: None, message }
    }

    pub fn into_fault(self, kernel: &HostKernel, geometry: &Geometry, block: usize) -> Fault {
        let unflatten = |flat: usize, [x, y, _]: Dims| [flat % x, flat / x % y, flat / x / y];
        let other = self.other_site.and_then(|site| source_line(kernel, site));
        Fault {
            kind: self.kind,
            sku: kernel.sku.clone(),
            block: unflatten(block, geometry.grid),
            thread: unflatten(self.thread, geometry.block),
            line: source_line(kernel, self.site),
            message: self.message
                + &other.map_or(String::new(), |line| format!("; the other access is at {line}")),
        }
    }
}

/// The innermost line outside the prelude, among the calls that were inlined at `site`.
fn source_line(kernel: &HostKernel, site: usize) -> Option<String> {
    // A return address is just past the call.
    let offset = site - 1 - Image::containing(site)?.base;
    let _delay = ExitDelay::begin();
    let file = temporary_copy(&kernel.checked.as_ref()?.binary).ok()?;
    let output = Command::new("addr2line")
        .arg("-i")
        .arg("-e")
        .arg(file.as_os_str())
        .arg(format!("{offset:#x}"))
        .output()
        .ok()?;
    let lines = String::from_utf8_lossy(&output.stdout);
    let line = lines.lines().find(|line| !line.contains("prelude/") && !line.starts_with("??"))?;
    Some(line.split(" (discriminator").next()?.trim_start_matches("./").to_owned())
}
