//! What a family's rules may know of a device.

use super::Target;
use crate::layout::MAX_OPERANDS;
use crate::wgsl::BINDING_ALIGNMENT;

pub(crate) const WARP_SIZE: usize = 32;
const MAX_BLOCK_THREADS: usize = 1024;

/// An H100 SXM's count, which the cost models were fitted to.
const NOMINAL_MULTIPROCESSORS: usize = 132;

/// What a family's rules may know of a device.
///
/// A [`Target`] converts to the limits of a nominal GPU of its architecture. The host has those of an H100, so
/// that it runs the kernels that a GPU would.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Limits {
    /// What kernels are compiled for.
    pub target: Target,
    /// How many streaming multiprocessors there are.
    pub multiprocessors: usize,
    /// The most shared memory that a block may have.
    pub shared_bytes: usize,
    /// The most threads that a block may have.
    pub block_threads: usize,
    /// How far apart the bytes may lie that one launch reaches of an operand.
    pub binding_bytes: usize,
}

impl Limits {
    /// The same architecture with this many multiprocessors, and at least one.
    #[must_use]
    pub fn with_multiprocessors(self, count: usize) -> Limits {
        Limits { multiprocessors: count.max(1), ..self }
    }

    /// From a WebGPU device's own limits. Those of [`Target::WEBGPU`] are the least that any has.
    #[doc(hidden)]
    pub fn of_webgpu(shared_bytes: usize, block_threads: usize, binding_size: usize) -> Limits {
        // Each operand in a binding may start and end some way into it.
        let padding = 2 * MAX_OPERANDS * BINDING_ALIGNMENT;
        Limits {
            target: Target::WEBGPU,
            multiprocessors: NOMINAL_MULTIPROCESSORS,
            shared_bytes,
            block_threads: block_threads.min(MAX_BLOCK_THREADS),
            binding_bytes: binding_size.min(i32::MAX as usize).saturating_sub(padding),
        }
    }
}

impl From<Target> for Limits {
    fn from(target: Target) -> Limits {
        if target == Target::WEBGPU {
            return Limits::of_webgpu(16 << 10, 256, 128 << 20);
        }
        let shared_kib = match target.capability() {
            None | Some(90..120) => 227,
            Some(80 | 87) => 163,
            Some(..80) => 64,
            Some(_) => 99,
        };
        Limits {
            target,
            multiprocessors: NOMINAL_MULTIPROCESSORS,
            shared_bytes: shared_kib << 10,
            block_threads: MAX_BLOCK_THREADS,
            binding_bytes: usize::MAX,
        }
    }
}
