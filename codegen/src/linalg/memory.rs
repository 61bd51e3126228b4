//! The kernels that work on matrices where they lie in memory.

use super::kernel::{Kernel, Template, WARP_SIZE};
use super::{Batch, Triangle};

static EXTRACT: Template =
    Template { entry: "extract", header: "linalg/extract", name: "Extract", constants: &["t"] };
static INTAKE: Template =
    Template { entry: "intake", header: "linalg/intake", name: "Intake", constants: &["t"] };
static FACTOR: Template =
    Template { entry: "geqr2_tall", header: "linalg/unblocked", name: "FactorInMemory", constants: &["t"] };

/// A part of packed factors, as extract.cuh numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Part {
    V,
    R,
    /// A diagonal matrix with the signs of R's diagonal.
    Signs,
}

/// Writes one part to `out`. Past the columns of `packed`, V and the signs are the identity.
pub fn extract(part: Part, packed: Batch, out: Batch) -> Kernel {
    const THREADS: usize = 256;
    const MAX_BLOCKS: usize = 1 << 16;
    let by_rows = out.strides[2].abs() < out.strides[1].abs();
    Kernel::new(&EXTRACT, out.dtype, &[THREADS])
        .blocks((out.items * out.rows * out.columns).div_ceil(THREADS).min(MAX_BLOCKS), THREADS, 0)
        .batches(&[packed, out])
        .halves(part as u32, by_rows)
}

/// Copies all of `from` or one triangle, times `scale`, and raises `sizes` to each item's greatest magnitude.
pub fn intake([from, to, sizes]: [Batch; 3], triangle: Option<Triangle>, scale: f64) -> Kernel {
    let side: i64 = triangle.map_or(0, |triangle| if triangle == Triangle::Lower { 1 } else { -1 });
    Kernel::new(&INTAKE, from.dtype, &[WARP_SIZE])
        .teams(from.items * from.rows.div_ceil(WARP_SIZE) * from.columns.div_ceil(WARP_SIZE), WARP_SIZE, 0)
        .batches(&[from, to, sizes])
        .words([scale.to_bits(), side as u64])
}

/// Factors matrices that are too tall for registers, with a block for each.
pub fn factor_in_memory(a: Batch, tau: Batch) -> Kernel {
    const THREADS: usize = 512;
    Kernel::new(&FACTOR, a.dtype, &[THREADS]).blocks(a.items, THREADS, 0).batches(&[a, tau])
}
