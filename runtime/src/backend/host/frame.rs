//! What the host device tells a running kernel. `prelude/host/frame.cuh` has the other side.

use std::ffi::c_void;
use std::ops::Range;

use kernsmith_codegen::kernel::Geometry;

pub(super) const WARP_SIZE: usize = 32;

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

/// Waits at a barrier for the lanes of `mask`, and gives the values that they brought. In C++ it is `meet`.
type Synchronize =
    unsafe extern "C" fn(thread: *const c_void, mask: u32, value: u64, site: usize) -> *const u64;

/// Has an access checked before it happens.
type Report =
    unsafe extern "C" fn(thread: *const c_void, event: Event, address: usize, bytes: u64, site: usize);

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Frame {
    grid: [u32; 3],
    block: [u32; 3],
    parameters: *const usize,
    pub dynamic_shared: *mut c_void,
    thread: *const c_void,
    synchronize: Option<Synchronize>,
    report: Option<Report>,
}

impl Frame {
    /// A frame for a kernel that never calls back.
    pub fn new(geometry: &Geometry, parameters: &[usize], dynamic_shared: *mut c_void) -> Frame {
        Frame {
            grid: geometry.grid.map(|size| size as u32),
            block: geometry.block.map(|size| size as u32),
            parameters: parameters.as_ptr(),
            dynamic_shared,
            thread: std::ptr::null(),
            synchronize: None,
            report: None,
        }
    }

    /// The frame of one thread that may call back. Each callback gets `thread` first.
    pub fn with_callbacks(self, thread: *const c_void, synchronize: Synchronize, report: Report) -> Frame {
        Frame { thread, synchronize: Some(synchronize), report: Some(report), ..self }
    }
}
