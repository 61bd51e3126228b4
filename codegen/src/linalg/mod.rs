//! The kernels of Householder linear algebra, and the rules that shape them.
//!
//! Sizes and strides are parameters. A kernel is specialised to a dtype and a class of shapes, which decides how
//! threads share a matrix and how many registers each has.

mod batch;
mod blocked;
mod kernel;
mod lstsq;
mod operands;
mod tile;

pub use batch::Batch;
pub use blocked::{MAX_BLOCK_SIZE, apply_blocks, build_t, wide};
pub use kernel::{Kernel, Triangle, extract, factor_in_memory};
pub use lstsq::{Decomposition, Outputs, reveal_rank, solve_least_squares};
pub use operands::{Form, Operands};
pub use tile::{Tile, panel_width};

use crate::kernel::Target;

/// Which form of Q multiplies a matrix from the left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Application {
    /// Whether it is the adjoint.
    pub adjoint: bool,
    /// Whether it is also conjugated, which makes the adjoint a plain transpose.
    pub conjugate: bool,
}

impl Application {
    /// Q itself.
    pub const PLAIN: Application = Application { adjoint: false, conjugate: false };
    /// Q's conjugate transpose.
    pub const ADJOINT: Application = Application { adjoint: true, conjugate: false };

    /// The transpose of this form.
    pub fn transposed(self) -> Application {
        Application { adjoint: !self.adjoint, conjugate: !self.conjugate }
    }
}

/// The bytes of shared memory that a block may have. The host is as an H100.
fn shared_limit(target: Target) -> usize {
    match target.capability() {
        None | Some(90..120) => 227 << 10,
        Some(80 | 87) => 163 << 10,
        Some(..80) => 64 << 10,
        Some(_) => 99 << 10,
    }
}
