//! The text of kernsmith's kernels, embedded so that an installed program needs no files.
//!
//! This crate is internal to [kernsmith](https://docs.rs/kernsmith), and its API changes freely.

macro_rules! embed {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../", $path)))),*]
    };
}

pub mod wgsl;

/// C++ headers, by the name that kernels include them under.
pub const HEADERS: &[(&str, &str)] = embed![
    "elementwise/sweep.cuh",
    "elementwise/tiles.cuh",
    "gemm/ceiling.cuh",
    "gemm/codes.cuh",
    "gemm/convert.cuh",
    "gemm/direct.cuh",
    "gemm/doubles.cuh",
    "gemm/epilogue.cuh",
    "gemm/expand.cuh",
    "gemm/fragments.cuh",
    "gemm/gathered.cuh",
    "gemm/gating.cuh",
    "gemm/groups.cuh",
    "gemm/halves.cuh",
    "gemm/hopper.cuh",
    "gemm/lines.cuh",
    "gemm/mixed.cuh",
    "gemm/mma.cuh",
    "gemm/order.cuh",
    "gemm/parts.cuh",
    "gemm/portable.cuh",
    "gemm/rescale.cuh",
    "gemm/ring.cuh",
    "gemm/rounding.cuh",
    "gemm/routing.cuh",
    "gemm/scales.cuh",
    "gemm/sink.cuh",
    "gemm/split.cuh",
    "gemm/staged.cuh",
    "gemm/stepped.cuh",
    "gemm/strip.cuh",
    "gemm/tiles.cuh",
    "gemm/weights.cuh",
    "index/picks.cuh",
    "index/scatter.cuh",
    "index/take.cuh",
    "layout/alarm.cuh",
    "layout/nested.cuh",
    "layout/operand.cuh",
    "layout/space.cuh",
    "layout/strided.cuh",
    "layout/table.cuh",
    "linalg/extract.cuh",
    "linalg/intake.cuh",
    "linalg/jacobi.cuh",
    "linalg/larfb.cuh",
    "linalg/larft.cuh",
    "linalg/lstsq/crew.cuh",
    "linalg/lstsq/decomposition.cuh",
    "linalg/lstsq/pivot.cuh",
    "linalg/lstsq/reduce.cuh",
    "linalg/lstsq/screen.cuh",
    "linalg/lstsq/solve.cuh",
    "linalg/lstsq/stage.cuh",
    "linalg/lstsq/triangle.cuh",
    "linalg/lstsq/units.cuh",
    "linalg/matrix.cuh",
    "linalg/mma.cuh",
    "linalg/norms.cuh",
    "linalg/numbers.cuh",
    "linalg/reflector.cuh",
    "linalg/rows.cuh",
    "linalg/signals.cuh",
    "linalg/status.cuh",
    "linalg/team.cuh",
    "linalg/tile.cuh",
    "linalg/triangles.cuh",
    "linalg/unblocked.cuh",
    "many/chunk.cuh",
    "many/fold.cuh",
    "prelude/all.cuh",
    "prelude/atomics.cuh",
    "prelude/barrier.cuh",
    "prelude/block.cuh",
    "prelude/cast.cuh",
    "prelude/complex.cuh",
    "prelude/copy.cuh",
    "prelude/core.cuh",
    "prelude/hopper.cuh",
    "prelude/host/atomics.cuh",
    "prelude/host/builtins.cuh",
    "prelude/host/checked.cuh",
    "prelude/host/cooperative.cuh",
    "prelude/host/entry.cuh",
    "prelude/host/extras.cuh",
    "prelude/host/frame.cuh",
    "prelude/host/math.cuh",
    "prelude/integer.cuh",
    "prelude/narrow.cuh",
    "prelude/order.cuh",
    "prelude/overloads.cuh",
    "prelude/quick_division.cuh",
    "prelude/real.cuh",
    "prelude/scalars.cuh",
    "prelude/vector.cuh",
    "reduce/fold.cuh",
    "rows/mailbox.cuh",
    "rows/sums.cuh",
    "rows/team.cuh",
    "rows/tile.cuh",
    "sort/counting.cuh",
    "sort/keys.cuh",
    "sort/radix.cuh",
    "sort/select.cuh",
    "sort/tile.cuh",
    "sparse/assemble.cuh",
    "sparse/assess.cuh",
    "sparse/confirm.cuh",
    "sparse/factor.cuh",
    "sparse/handover.cuh",
    "sparse/panel.cuh",
    "sparse/reflect.cuh",
    "sparse/residual.cuh",
    "sparse/sides.cuh",
    "sparse/substitute.cuh",
    "sparse/tree.cuh",
    "sparse/values.cuh",
];

/// The Tera template of an elementwise kernel over contiguous, aligned operands.
pub const FLAT: &str =
    concat!(include_str!("../elementwise/op.cu.tera"), include_str!("../elementwise/flat.cu.tera"));
/// The Tera template of the entry point of any other elementwise kernel.
pub const STRIDED: &str =
    concat!(include_str!("../elementwise/op.cu.tera"), include_str!("../elementwise/strided.cu.tera"));
/// The Tera template of a reduction's entry point.
pub const REDUCE: &str =
    concat!(include_str!("../reduce/reducer.cu.tera"), include_str!("../reduce/entry.cu.tera"));
/// The Tera template of the entry point of an op over lists of tensors.
pub const MANY: &str =
    concat!(include_str!("../elementwise/op.cu.tera"), include_str!("../many/entry.cu.tera"));
/// The same for the first pass of a reduction over them.
pub const REDUCE_MANY: &str =
    concat!(include_str!("../reduce/reducer.cu.tera"), include_str!("../many/entry.cu.tera"));
/// The Tera template of the entry point of a kernel that takes or scatters by index.
pub const INDEX: &str = include_str!("../index/entry.cu.tera");
/// The Tera template of the entry point of any kernel of a sort.
pub const SORT: &str = include_str!("../sort/entry.cu.tera");
/// The Tera template of a row op's entry point.
pub const ROWS: &str = include_str!("../rows/entry.cu.tera");
/// The Tera template of the entry point around a kernel declared with `kernel!`.
pub const CUSTOM: &str = include_str!("../custom/entry.cu.tera");
/// The Tera template of a matrix product's entry point.
pub const PRODUCT: &str = include_str!("../gemm/product.cu.tera");
/// The Tera template of the entry point of a kernel that converts or routes a product's operands.
pub const CONVERT: &str = include_str!("../gemm/convert.cu.tera");
/// What calls the op of an author's format for a product or a conversion.
pub const DECODER: &str = include_str!("../gemm/decoder.cu.tera");
/// The Tera template of the entry point of any kernel of linear algebra.
pub const LINALG: &str = include_str!("../linalg/entry.cu.tera");
