//! The kernels of dense linear algebra, and the rules that shape them.
//!
//! Sizes and strides are parameters. A kernel is specialised to a dtype and a class of shapes, which decides how
//! threads share a matrix and how many registers each has.

mod batch;
mod blocked;
mod jacobi;
mod kernel;
pub mod lstsq;
mod memory;
mod operands;
mod rows;
pub mod sparse;
mod tile;

pub use batch::Batch;
pub use blocked::{MAX_BLOCK_SIZE, apply_blocks, build_t, wide};
pub use jacobi::Jacobi;
pub use kernel::LinalgKernel;
pub use memory::{Part, extract, factor_in_memory, intake};
pub use operands::{ItemKind, Operands};
pub use rows::{factor_cholesky, factor_lu, solve_cholesky, solve_lu};
pub use tile::{Tile, panel_width};

use crate::kernel::{Limits, Target, passed_as};
use crate::parameters;

/// The largest order that the kernels for LU, Cholesky, singular values and eigenvalues take.
pub const MAX_ORDER: usize = 64;

/// The half of a Hermitian matrix that is read, with its diagonal, or the half that a Cholesky factor fills.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// On and below the diagonal. A Cholesky factor L there has A = L L^H.
    Lower,
    /// On and above it. A Cholesky factor U there has A = U^H U.
    Upper,
}

impl Triangle {
    /// An upper triangle, transposed, is the lower one of the conjugate matrix.
    fn as_lower(self, matrices: Batch) -> Batch {
        if self == Triangle::Lower { matrices } else { matrices.transposed() }
    }
}

/// Which form of Q multiplies a matrix from the left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Application {
    /// Whether it is the adjoint.
    pub adjoint: bool,
    /// Whether it is also conjugated, which makes the adjoint a plain transpose.
    pub conjugate: bool,
}

parameters! {
    /// `BlockReflectors` of larfb.cuh.
    struct BlockReflectors { adjoint: i32, conjugate: i32 }
}

passed_as!(Application => BlockReflectors, |application| BlockReflectors {
    adjoint: application.adjoint.into(),
    conjugate: application.conjugate.into(),
});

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

/// Rounds up to 1, 2, 3, 4, 6, 8, 12, 16 and so on, so that neighbouring sizes share a kernel.
fn size_class(size: usize) -> usize {
    let power = size.next_power_of_two();
    if power >= 4 && size <= power / 4 * 3 { power / 4 * 3 } else { power }
}

/// The bytes of shared memory that a block may have. The host is as an H100.
fn shared_limit(target: Target) -> usize {
    Limits::from(target).shared_bytes
}
