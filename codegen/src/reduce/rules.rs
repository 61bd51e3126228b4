//! Chooses a reduction's variant and launch shape. The figures come from measurements on an H100.

use arrayvec::ArrayVec;

use super::{Reducer, Reduction, Variant};
use crate::layout::{Access, Index, MAX_OPERANDS, Operand, Vectors, Walk};

/// Each lane has a state of its own in registers.
const MAX_WIDTH: usize = 8;
/// What those states may come to.
const LANE_STATE_BYTES: usize = 128;
/// What a block may use of shared memory.
const SHARED_BYTES: usize = 32 << 10;
/// A launch of fewer threads than this leaves the memory idle, so its folded axes are cut into slices.
const BUSY_THREADS: usize = 96 << 10;
/// The threads that a sliced launch aims for. Ragged blocks differ in speed, so they need more to even out.
const SLICED_THREADS: usize = 132 << 10;
const RAGGED_SLICED_THREADS: usize = 528 << 10;
/// Threads that load single elements each have few bytes on their way.
const SCALAR_SLICED_THREADS: usize = 264 << 10;
/// A second launch costs about as much as this many rounds of loads.
const ROUNDS_WORTH_A_LAUNCH: usize = 4;
/// A block this large leaves each thread 64 registers, so it is only for light work.
const MAX_THREADS: usize = 1024;

/// How a block is divided.
struct Blocking {
    threads: usize,
    /// The threads that share an output.
    team: usize,
    /// The vectors that a thread loads in one round.
    unroll: usize,
}

/// For `outputs` that each fold this many `vectors`, where a block has room for `most_threads`.
fn along(outputs: usize, vectors: usize, ragged: bool, most_threads: usize) -> Blocking {
    let (threads, unroll) = match (outputs >= BUSY_THREADS / 256, ragged) {
        (true, true) => (128, 2),
        (true, false) => (256, 4),
        (false, _) if vectors <= 256 * 4 => (256, 4),
        (false, _) if vectors <= most_threads * 4 * ROUNDS_WORTH_A_LAUNCH => (most_threads, 4),
        (false, _) => (256, if ragged { 4 } else { 8 }),
    };
    Blocking { threads, team: vectors.div_ceil(unroll.max(4)).next_power_of_two().min(threads), unroll }
}

/// For this many `vectors` of outputs, each folding `rows`, where a block has room for `most_threads`.
fn across(vectors: usize, rows: usize, ragged: bool, most_threads: usize) -> Blocking {
    // Full blocks of narrow columns spare the second launch, if there are enough of them to fill the device.
    let fills_device = !ragged && (8 * BUSY_THREADS / MAX_THREADS..BUSY_THREADS / 8).contains(&vectors);
    let (threads, side_by_side) =
        if fills_device || rows <= 512 && vectors < 1024 { (MAX_THREADS, 8) } else { (256, 32) };
    let threads = threads.min(most_threads);
    let unroll = 4;
    let team = rows
        .div_ceil(unroll)
        .next_power_of_two()
        .min(threads / side_by_side.min(vectors.next_power_of_two()));
    Blocking { threads, team, unroll }
}

pub(super) fn plan<'a>(
    reducer: Reducer<'a>,
    operands: &'a [Operand<'a>],
    shape: &[usize],
    folded_axes: u8,
) -> Reduction<'a> {
    let inputs = &operands[..operands.iter().take_while(|operand| !operand.role.writes()).count()];
    let leader =
        (0..inputs.len()).rev().max_by_key(|&position| inputs[position].distinct_bytes()).unwrap_or(0);
    let mut kept = Walk::default();
    let mut folded = Walk::default();
    kept.cover(shape, !folded_axes, operands, leader);
    folded.cover(shape, folded_axes, operands, leader);

    let pace = |walk: &Walk| (walk.count() == 1, walk.axes[0].strides[leader].unsigned_abs().wrapping_sub(1));
    let folds_inner = pace(&folded) <= pace(&kept);
    let kept_count = kept.count();
    let folded_count = folded.count();
    let (inner, outer) = if folds_inner { (folded, kept) } else { (kept, folded) };

    let row = inner.axes[0].size;
    let widest = reducer.state().map(|dtype| dtype.compute().size()).max().unwrap_or(1);
    let state_bytes = widest * reducer.state().count().next_power_of_two();
    let full_width = Vectors::full_width(&inner, inputs).min(MAX_WIDTH).min(LANE_STATE_BYTES / state_bytes);
    let width = match Vectors::fitted_width(row, full_width) {
        width if row % width == 0 || inner.count() >= 16 * width => width,
        _ => 1,
    };
    let vectors = Vectors { walks: &[&inner, &outer], operands, width, head: 0, ragged: row % width != 0 };
    let streamed = inputs.iter().filter(|operand| operand.layout().is_some()).count();
    let rank = inner.axes.len() + outer.axes.len();
    // Light work is one register of state for each lane, one input, and few axes to keep track of.
    // The block's size decides the order of operations, so it must not depend on how the inputs are aligned.
    let light = reducer.state().count() == 1 && widest <= 4 && streamed <= 1 && rank <= 3;
    let most_threads = if light { MAX_THREADS } else { 256 };
    let Blocking { threads, team, unroll } = if folds_inner {
        along(kept_count, folded_count.div_ceil(width), vectors.ragged, most_threads)
    } else {
        across(
            kept_count.div_ceil(width),
            folded_count,
            vectors.ragged,
            most_threads.min(SHARED_BYTES / (state_bytes * width)),
        )
    };
    // More operands need the registers, and have as many loads in flight with fewer vectors each.
    let unroll = (unroll / streamed.max(1).next_power_of_two()).max(1);

    let index = Index::covering(kept_count.max(1) * folded_count.max(1), operands);
    let accesses: ArrayVec<Access, MAX_OPERANDS> =
        (0..inputs.len()).map(|position| vectors.row_access(position)).collect();
    // A vector that comes in pieces takes several times the registers. The largest blocks have room for a full
    // round of those only if they hold little else.
    let bare = reducer.map.is_none() && index == Index::I32;
    let fits = accesses.iter().all(|access| match access {
        Access::Aligned | Access::Splat | Access::Uniform => true,
        Access::Shifted if folds_inner && rank == 2 => bare,
        _ => bare && width < MAX_WIDTH,
    });
    let unroll = if threads == MAX_THREADS && !fits { unroll / 2 } else { unroll };
    let variant = Variant {
        folds_inner,
        index,
        width: width as u8,
        ragged: vectors.ragged,
        threads: threads as u16,
        unroll: unroll as u8,
        accesses,
    };
    Reduction { reducer, operands, inner, outer, variant, team }
}

impl Reduction<'_> {
    /// Sizes beyond this matter to the rules only by their remainders, and by the index width that they need.
    pub const SETTLED_SIZE: usize = 1 << 20;

    /// How many slices to cut the folded axes into. More than one needs a workspace and a second launch.
    pub fn slices(&self) -> usize {
        let Variant { folds_inner, width, ragged, threads, unroll, .. } = self.variant;
        // These blocks are chosen to spare the second launch. In one slice, `unroll` does not change the order.
        if usize::from(threads) == MAX_THREADS {
            return 1;
        }
        let per_round = self.team * usize::from(unroll) * if folds_inner { width.into() } else { 1 };
        let rounds = self.folded().count().div_ceil(per_round);
        let running = self.blocks() * usize::from(threads);
        let busy = if ragged && !folds_inner { RAGGED_SLICED_THREADS / 2 } else { BUSY_THREADS };
        let aim = match width {
            _ if ragged => RAGGED_SLICED_THREADS,
            1 => SCALAR_SLICED_THREADS,
            _ => SLICED_THREADS,
        };
        if running == 0 || running >= busy || rounds <= ROUNDS_WORTH_A_LAUNCH {
            return 1;
        }
        aim.div_ceil(running).min(rounds)
    }
}
