//! The shape of a launch.

use super::{Parameters, Spec};

/// Sizes along x, y and z.
pub type Dims = [usize; 3];

/// How a kernel is launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Geometry {
    pub grid: Dims,
    pub block: Dims,
    pub cluster: Dims,
    pub shared_bytes: usize,
    /// Whether it may start before the previous kernel ends. The recorder decides that.
    #[doc(hidden)]
    pub overlaps_previous: bool,
}

impl Geometry {
    /// A plain launch.
    #[inline]
    pub fn new(grid: Dims, block: Dims) -> Geometry {
        Geometry { grid, block, cluster: [1; 3], shared_bytes: 0, overlaps_previous: false }
    }
}

/// A kernel that knows its operands.
pub trait Launchable: Spec {
    /// Whether it calls `await_previous_kernel()` before it touches an operand. It may then start while the kernel
    /// before it ends, which CUDA calls a programmatic dependent launch.
    const AWAITS_PREVIOUS: bool = false;

    /// The launch's shape.
    fn geometry(&self) -> Geometry;

    /// Writes its parameters, each after a [`Parameters::next`].
    fn put_parameters(&self, parameters: &mut Parameters);
}
