//! Chooses a reduction's variant and launch shape. The figures come from measurements on an H100.

use super::{Reducer, Reduction, Variant};
use crate::layout::{Index, Operand, Vectors, Walk};

/// Each lane has a state of its own in registers.
const MAX_WIDTH: usize = 8;
/// What a block may use of shared memory.
const SHARED_BYTES: usize = 32 << 10;
/// A launch of fewer threads than this leaves the memory idle, so its folded axes are cut into slices.
const BUSY_THREADS: usize = 96 << 10;
/// The threads that a sliced launch aims for.
const SLICED_THREADS: usize = 256 << 10;
/// A second launch costs about as much as this many rounds of loads.
const ROUNDS_WORTH_A_LAUNCH: usize = 4;
/// The bytes that neighbouring threads should read together, when their vectors run through kept axes.
const ROW_BYTES: usize = 128;

pub(super) fn plan<'a>(
    reducer: Reducer<'a>,
    operands: &'a [Operand<'a>],
    shape: &[usize],
    folded_axes: u8,
) -> Reduction<'a> {
    let inputs = &operands[..operands.iter().take_while(|operand| !operand.role.writes()).count()];
    let bytes = |operand: &Operand| {
        operand.layout().map_or(0, |layout| layout.len().min(layout.span().len()) * operand.dtype.size())
    };
    let leader = (0..inputs.len()).rev().max_by_key(|&position| bytes(&inputs[position])).unwrap_or(0);
    let (mut kept, mut folded) = (Walk::default(), Walk::default());
    kept.cover(shape, !folded_axes, operands, leader);
    folded.cover(shape, folded_axes, operands, leader);

    let pace = |walk: &Walk| (walk.count() == 1, walk.axes[0].strides[leader].unsigned_abs().wrapping_sub(1));
    let folds_inner = pace(&folded) <= pace(&kept);
    let (kept_count, folded_count) = (kept.count(), folded.count());
    let (inner, outer) = if folds_inner { (folded, kept) } else { (kept, folded) };

    let (row, full_width) = (inner.axes[0].size, Vectors::full_width(&inner, inputs).min(MAX_WIDTH));
    let width = if row % full_width == 0 || inner.count() >= 16 * full_width { full_width } else { 1 };
    let vectors = Vectors { walks: &[&inner, &outer], operands, width, head: 0, ragged: row % width != 0 };
    let streamed = inputs.iter().filter(|operand| operand.layout().is_some()).count();
    let unroll = if streamed > 2 { 2 } else { 4 };

    let (threads, team) = if folds_inner {
        let rounds = folded_count.div_ceil(width * unroll).next_power_of_two();
        let threads = if kept_count * 256 < BUSY_THREADS { 1024 } else { 256 };
        (threads, rounds.min(threads))
    } else {
        let state_bytes =
            reducer.state().map(|dtype| dtype.compute().size()).max().unwrap_or(1) * reducer.state().count();
        let threads = (SHARED_BYTES / (state_bytes * width)).min(1024);
        let kept_vectors = kept_count.div_ceil(width).next_power_of_two();
        let side_by_side = kept_vectors.min(ROW_BYTES / (width * inputs[leader].dtype.size()).min(ROW_BYTES));
        let needed =
            (SLICED_THREADS / kept_vectors).max(8).min(folded_count.div_ceil(unroll).next_power_of_two());
        (threads, needed.min(threads / side_by_side.min(threads)))
    };
    let variant = Variant {
        folds_inner,
        index: Index::covering(kept_count.max(1) * folded_count.max(1), operands),
        width: width as u8,
        ragged: vectors.ragged,
        threads: threads as u16,
        unroll: unroll as u8,
        accesses: (0..inputs.len()).map(|position| vectors.row_access(position)).collect(),
    };
    Reduction { reducer, operands, inner, outer, variant, team }
}

impl Reduction<'_> {
    /// Sizes beyond this matter to the rules only by their remainders, and by the index width that they need.
    pub const SETTLED_SIZE: usize = 1 << 20;

    /// How many slices to cut the folded axes into. More than one needs a workspace and a second launch.
    pub fn slices(&self) -> usize {
        let Variant { folds_inner, width, threads, unroll, .. } = self.variant;
        let per_round = self.team * usize::from(unroll) * if folds_inner { width.into() } else { 1 };
        let (rounds, running) =
            (self.folded().count().div_ceil(per_round), self.blocks() * usize::from(threads));
        if running == 0 || running >= BUSY_THREADS || rounds <= ROUNDS_WORTH_A_LAUNCH {
            return 1;
        }
        (SLICED_THREADS / running).min(rounds)
    }
}
