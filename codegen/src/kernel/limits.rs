//! What a family's rules may know of a device.

use super::Target;

pub(crate) const WARP_SIZE: usize = 32;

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
}

impl Limits {
    /// The same architecture with this many multiprocessors, and at least one.
    #[must_use]
    pub fn with_multiprocessors(self, count: usize) -> Limits {
        Limits { multiprocessors: count.max(1), ..self }
    }
}

impl From<Target> for Limits {
    fn from(target: Target) -> Limits {
        let shared_kib = match target.capability() {
            None | Some(90..120) => 227,
            Some(80 | 87) => 163,
            Some(..80) => 64,
            Some(_) => 99,
        };
        Limits { target, multiprocessors: NOMINAL_MULTIPROCESSORS, shared_bytes: shared_kib << 10 }
    }
}
