//! The seam between a [`Device`] and what runs its kernels.
//!
//! All that the rest of the runtime asks of a kind of device is in [`Backend`].

pub(crate) mod adapter;
pub(crate) mod cuda;
pub(crate) mod host;
#[cfg(feature = "webgpu")]
mod webgpu;

use std::any::Any;
use std::fmt::Display;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::Duration;

use kernsmith_codegen::kernel::{Geometry, Limits, Parameters, SavedParameters, Sku};

use crate::memory::{Allocation, Arg};
use crate::{Config, Device, Error, Result};

/// Something that only the back end that made it can look into: a loaded kernel, or a graph.
pub(crate) type Opaque = dyn Any + Send + Sync;

/// Tells apart the memories that kernels may reach. Devices with equal ones can share operands and kernels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MemorySpace {
    Host,
    /// That of the CUDA context with this handle.
    Cuda(usize),
    /// That of the wgpu device at this address.
    #[cfg(feature = "webgpu")]
    WebGpu(usize),
}

/// Where memory comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Allocator {
    /// The device's pool, in a stream's order. No other GPU can reach it.
    Pool,
    /// A slower way, whose memory a peer can be given access to.
    Plain,
}

/// `Alarm::Report` of layout/alarm.cuh.
#[derive(Default)]
#[repr(C, align(16))]
pub(crate) struct Report {
    /// The number of the check that failed, from 1. It is 0 if none has.
    pub check: AtomicU64,
    pub index: AtomicI64,
}

/// The host's memory at `pointer`, which kernels reach at `address`. On WebGPU it is a copy that each wait renews.
pub(crate) struct Mapped {
    pub pointer: NonNull<u8>,
    pub address: u64,
    /// What keeps it, if not the memory space.
    pub owner: Option<Arc<Opaque>>,
}

/// A part of a graph.
#[derive(Clone)]
pub(crate) enum Step {
    Launch {
        kernel: Arc<Opaque>,
        geometry: Geometry,
        parameters: Box<SavedParameters>,
        extents: Vec<host::Extent>,
    },
    Clear(Arc<Allocation>),
}

/// One ordered queue of work on a device: a stream, in CUDA's words. It displays as `KERNSMITH_DEVICE` names it.
pub(crate) trait Backend: Any + Display + Send + Sync {
    fn limits(&self) -> Limits;

    /// The hardware's name.
    fn model(&self) -> &str;

    fn memory_space(&self) -> MemorySpace;

    // Kernels.

    fn load(&self, binary: &[u8], sku: &Sku, config: &Config) -> Result<Arc<Opaque>>;

    /// Whether [`Backend::load`] may run a user's code, which only a launch is allowed to.
    fn loading_runs_code(&self) -> bool;

    fn encode_tensor_maps(&self, _: &mut Parameters) -> Result<()> {
        Err(crate::Error::unsupported("tensor maps need a GPU of sm_90 or later"))
    }

    /// Runs a kernel after the work that is queued for `args`, and before any that is queued for them later.
    ///
    /// # Safety
    /// As for [`crate::launch::launch`].
    unsafe fn launch(
        &self,
        kernel: &Opaque,
        geometry: &Geometry,
        parameters: &Parameters,
        args: &[Arg],
    ) -> Result<()>;

    // Memory. No length is 0.

    /// Whether this many bytes more are likely to fit.
    fn has_room(&self, bytes: usize) -> Result<bool>;

    /// The address of new memory, which is aligned to 256 bytes, or `None` if there is too little.
    fn allocate(&self, bytes: usize, allocator: Allocator) -> Result<Option<u64>>;

    /// Zeroed bytes for a [`Report`], or `None` if kernels reach all of the host's memory.
    fn allocate_mapped(&self, bytes: usize) -> Result<Option<Mapped>>;

    /// Frees memory once the work that has been queued is done with it.
    ///
    /// # Safety
    /// It must be what [`Backend::allocate`] gave for this allocator, and not be used again.
    unsafe fn free(&self, memory: Range<u64>, allocator: Allocator);

    /// # Safety
    /// The memory must be allocated, and no other thread may be using it.
    unsafe fn clear(&self, memory: Range<u64>) -> Result<()>;

    /// Waits until the copy has ended.
    ///
    /// # Safety
    /// The same, for as many bytes as `contents` has.
    unsafe fn upload(&self, address: u64, contents: &[u8]) -> Result<()>;

    /// Waits until the copy has ended.
    ///
    /// # Safety
    /// The memory must be allocated, no other thread may be writing it, and `to` must have room for it.
    unsafe fn download(&self, memory: Range<u64>, to: *mut u8) -> Result<()>;

    // Order and time.

    /// Another queue of the same device.
    fn sibling(&self) -> Result<Box<dyn Backend>>;

    /// Makes this queue wait for what another of its memory space holds now.
    fn follow(&self, other: &Device) -> Result<()>;

    /// Waits for all that has been queued. It must not be captured.
    fn synchronize(&self) -> Result<()>;

    /// Whether someone else is capturing the queue in a graph.
    fn is_captured(&self) -> Result<bool>;

    /// The bytes of the cache that timing must flush.
    fn cache_bytes(&self) -> Result<usize>;

    /// Waits for the work that `run` queues, and says how long it took.
    fn time(&self, run: &mut dyn FnMut()) -> Result<Duration>;

    // Graphs.

    /// Prepares some steps for replay.
    fn instantiate(&self, steps: &[Step]) -> Result<Box<Opaque>>;

    /// Queues a replay, after what `streams` have queued and before what they queue next.
    ///
    /// # Safety
    /// `graph` must be of these `steps`, their memory must be alive and belong to `streams`, and no other thread may
    /// be using what they write, or writing what they read.
    unsafe fn replay(&self, graph: &Opaque, steps: &[Step], streams: &[Device]) -> Result<()>;
}

/// What a back end made earlier, as its own type again.
#[inline]
fn reveal<T: Any>(opaque: &Opaque) -> Result<&T> {
    opaque
        .downcast_ref()
        .ok_or_else(|| Error::unsupported("a kernel or a graph is of another kind of device"))
}

fn check_shared_bytes(bytes: usize, limit: usize) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    Err(Error::unsupported(format!(
        "{bytes} bytes of dynamic shared memory are over this kernel's limit of {limit}"
    )))
}

/// Refuses what would spoil someone else's capture of a queue.
pub(crate) fn refuse_if_captured(backend: &dyn Backend, action: &str) -> Result<()> {
    if backend.is_captured()? {
        let advice = "pass outputs and workspaces that were made before, or use `Device::capture`";
        return Err(Error::unsupported(format!(
            "cannot {action} while the stream is captured in a graph; {advice}"
        )));
    }
    Ok(())
}
