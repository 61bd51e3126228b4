//! What the host device tells a running kernel. `prelude/host/frame.cuh` has the other side.

use std::ffi::c_void;
use std::ops::Range;

use kernsmith_codegen::kernel::Geometry;

use super::block;

/// Runs some threads of some blocks.
pub(super) type Entry = unsafe extern "C" fn(frame: *const Frame, blocks: Span, threads: Span);

#[repr(C)]
pub(super) struct Span {
    first: u64,
    count: u64,
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Span {
        Span { first: range.start as u64, count: range.len() as u64 }
    }
}

/// What a checked kernel is about to do.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[allow(dead_code, reason = "the kernel makes them")]
pub(super) enum Event {
    Read,
    Write,
    Atomic,
    Misaligned,
    BadIndex,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Frame {
    grid: [u32; 3],
    block: [u32; 3],
    parameters: *const usize,
    pub dynamic_shared: *mut c_void,
    pub thread: *const c_void,
    meet: unsafe extern "C" fn(thread: *const c_void, mask: u32, value: u64, site: usize) -> *const u64,
    report:
        unsafe extern "C" fn(thread: *const c_void, event: Event, address: usize, bytes: u64, site: usize),
}

impl Frame {
    pub fn new(geometry: &Geometry, parameters: &[usize], dynamic_shared: *mut c_void) -> Frame {
        Frame {
            grid: geometry.grid.map(|size| size as u32),
            block: geometry.block.map(|size| size as u32),
            parameters: parameters.as_ptr(),
            dynamic_shared,
            thread: std::ptr::null(),
            meet: block::meet,
            report: block::report,
        }
    }
}
