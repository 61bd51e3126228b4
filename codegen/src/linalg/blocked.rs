//! The kernels of larft.cuh and larfb.cuh, which work on blocks of reflectors with tensor cores.

use super::kernel::{LaunchConfig, LinalgKernel, kernels};
use super::{Application, Batch, shared_limit};
use crate::dtype::DType;
use crate::kernel::{Target, WARP_SIZE};

kernels! {
    #[template(entry = "larft", header = "linalg/larft", constants = ["b", ".w"])]
    struct BuildT {
        v: Batch,
        tau: Batch,
        t: Batch,
    }

    #[template(entry = "larfb", header = "linalg/larfb", constants = ["b", ".h", ".w", "x"])]
    struct ApplyBlocks {
        v: Batch,
        t: Batch,
        c: Batch,
        reflectors: Application,
        is_identity: i64,
    }
}

/// The most reflectors in a block, and the usual number.
pub const MAX_BLOCK_SIZE: usize = 32;
const MAX_WARPS: usize = 8;
/// The columns of C that a warp holds.
const STRIP: usize = 16;

/// The type that tensor cores compute a dtype in.
pub fn wide(dtype: DType) -> DType {
    if dtype.real_part() == dtype { DType::F64 } else { DType::C64 }
}

/// Builds T for each block of the columns of `v`. A block has as many reflectors as `t` has rows.
pub fn build_t(v: Batch, tau: Batch, t: Batch) -> LinalgKernel {
    let warps = if v.rows > 256 { 4 } else { 1 };
    LaunchConfig::new(v.dtype, &[t.rows.next_multiple_of(16), warps])
        .blocks(v.items * v.columns.div_ceil(t.rows), warps * WARP_SIZE, 0)
        .registers(16 * wide(v.dtype).size())
        .with(BuildT { v, tau, t })
}

/// The template's constants.
struct Shape {
    block: usize,
    height: usize,
    down: usize,
    across: usize,
}

impl Shape {
    /// Keeps `8 * squares` rows of `c` on chip.
    fn new(c: Batch, block: usize, squares: usize) -> Shape {
        let strips = c.columns.div_ceil(STRIP).next_power_of_two().min(MAX_WARPS);
        let spare_warps = (MAX_WARPS / strips).min(squares / 8);
        let down = squares.div_ceil(Shape::max_height(c.dtype)).max(spare_warps);
        // While V is small, two blocks share a multiprocessor, and one loads as the other multiplies.
        let warps = if down <= 2 { MAX_WARPS / 2 } else { MAX_WARPS };
        Shape { block, height: squares / down, down, across: strips.min(warps / down) }
    }

    /// The fragments of C that a warp has registers for.
    fn max_height(dtype: DType) -> usize {
        if wide(dtype) == DType::F64 { 16 } else { 4 }
    }

    /// The size of `Shared`.
    fn shared_bytes(&self, dtype: DType) -> usize {
        let partial = if self.down > 1 { self.down * self.across * STRIP } else { 0 };
        (8 * self.height * self.down + self.block + partial) * self.block * wide(dtype).size()
    }
}

/// Applies each block of the columns of `v`. If `c` is the identity, it skips the blocks that change nothing.
pub fn apply_blocks(
    [v, t, c]: [Batch; 3],
    application: Application,
    is_identity: bool,
    target: Target,
) -> LinalgKernel {
    let block = t.rows.next_multiple_of(16);
    let mut squares =
        c.rows.div_ceil(8).next_power_of_two().clamp(4, (Shape::max_height(c.dtype) * MAX_WARPS).min(64));
    while Shape::new(c, block, squares).shared_bytes(c.dtype) > shared_limit(target) {
        squares /= 2;
    }
    let shape = Shape::new(c, block, squares);
    let blocks = c.items * c.columns.div_ceil(STRIP * shape.across);
    LaunchConfig::new(c.dtype, &[block, shape.height, shape.down, shape.across])
        .blocks(blocks, shape.down * shape.across * WARP_SIZE, shape.shared_bytes(c.dtype))
        .registers((8 * shape.height + 2 * block) * wide(c.dtype).size() / 8 + 40)
        .with(ApplyBlocks { v, t, c, reflectors: application, is_identity: is_identity.into() })
}
