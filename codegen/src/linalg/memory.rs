//! The kernels that work on matrices where they lie in memory.

use super::kernel::{LaunchConfig, LinalgKernel, kernels};
use super::{Batch, Triangle};
use crate::kernel::WARP_SIZE;

kernels! {
    #[template(entry = "extract", header = "linalg/extract", constants = ["t"])]
    struct Extract {
        packed: Batch,
        out: Batch,
        part: i32,
        by_rows: i32,
    }

    #[template(entry = "intake", header = "linalg/intake", constants = ["t"])]
    struct Intake {
        r#in: Batch,
        out: Batch,
        sizes: Batch,
        scale: f64,
        side: i64,
    }

    #[template(entry = "geqr2_tall", header = "linalg/unblocked", constants = ["t"])]
    struct FactorInMemory {
        a: Batch,
        tau: Batch,
    }
}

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
pub fn extract(part: Part, packed: Batch, out: Batch) -> LinalgKernel {
    const THREADS: usize = 256;
    const MAX_BLOCKS: usize = 1 << 16;
    let by_rows = out.strides[2].abs() < out.strides[1].abs();
    LaunchConfig::new(out.dtype, &[THREADS])
        .blocks((out.items * out.rows * out.columns).div_ceil(THREADS).min(MAX_BLOCKS), THREADS, 0)
        .with(Extract { packed, out, part: part as i32, by_rows: by_rows.into() })
}

/// Copies all of `from` or one triangle, times `scale`, and raises `sizes` to each item's greatest magnitude.
pub fn intake([from, to, sizes]: [Batch; 3], triangle: Option<Triangle>, scale: f64) -> LinalgKernel {
    let side: i64 = triangle.map_or(0, |triangle| if triangle == Triangle::Lower { 1 } else { -1 });
    LaunchConfig::new(from.dtype, &[WARP_SIZE])
        .teams(from.items * from.rows.div_ceil(WARP_SIZE) * from.columns.div_ceil(WARP_SIZE), WARP_SIZE, 0)
        .with(Intake { r#in: from, out: to, sizes, scale, side })
}

/// Factors matrices that are too tall for registers, with a block for each.
pub fn factor_in_memory(a: Batch, tau: Batch) -> LinalgKernel {
    const THREADS: usize = 512;
    LaunchConfig::new(a.dtype, &[THREADS]).blocks(a.items, THREADS, 0).with(FactorInMemory { a, tau })
}
