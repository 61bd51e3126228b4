//! Chooses a row op's variant, and how its rows are spread over threads.

use arrayvec::ArrayVec;

use super::{RowCall, SINK_WIDTH, Variant};
use crate::ir::graph::{Action, Graph};
use crate::kernel::{Limits, WARP_SIZE};
use crate::layout::{Access, Index, Operand, Vectors, WIDEST_ACCESS, Walk};
use crate::op::Program;

/// As rows/team.cuh has it.
pub(super) const MAX_WARPS: usize = 16;
/// The blocks of a cluster that every GPU with clusters can run, as rows/mailbox.cuh has it.
const MAX_CLUSTER: usize = 8;
/// The warps of a block where the choice is free. Smaller blocks fill a multiprocessor more evenly.
const USUAL_WARPS: usize = 8;
/// The warps of a block whose rows are short.
pub(super) const SHORT_ROW_WARPS: usize = 4;

const MAX_WIDTH: usize = 8;
const MAX_ELEMENTS: usize = 32;
const MIN_ELEMENTS: usize = 8;
/// What a thread may keep of a row across an exchange: half of the 64 registers that leave room for 1024 threads.
const KEPT_BYTES: usize = 128;
/// The same with its sums, for a kernel that adds rows up. That has 128 registers, and so 512 threads.
const SUMMING_KEPT_BYTES: usize = 320;
/// The share of a GPU that clusters can fill. Each lies within one group of multiprocessors, so some of each group are left over.
const CLUSTERED_PERCENT: usize = 91;
/// The vectors of a thread for rows that leave part of a warp idle. Each is a kernel, so there are few.
const SHORT_ROW_COUNTS: [usize; 2] = [2, 8];
/// With a larger state, a cell for each row of a warp would take too much shared memory.
const MAX_ACROSS_CELL_BYTES: usize = 32;
/// A cluster has further cells.
const MAX_ACROSS_CLUSTER_CELL_BYTES: usize = 24;

pub(super) const LONGEST_ON_CHIP: usize = MAX_CLUSTER * MAX_WARPS * WARP_SIZE * MAX_ELEMENTS;

/// What a row is spread over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Scope {
    Warp,
    Block,
    /// Where there are no clusters, the same kernel runs as for a grid.
    Cluster,
    Grid,
}

/// The part of the choice that needs no kernel of its own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spread {
    /// The threads of a warp that share a row.
    pub lanes: usize,
    /// Of a block.
    pub warps: usize,
    /// The blocks of a row.
    pub parts: usize,
}

/// The first of the rows with the most bytes, whose layout the others follow.
pub(super) fn leader(program: &Program, operands: &[Operand]) -> usize {
    let bytes = |slot: usize| if program.is_row(slot) { operands[slot].distinct_bytes() } else { 0 };
    (0..operands.len()).rev().max_by_key(|&slot| bytes(slot)).unwrap_or(0)
}

/// The largest state of any exchange, in whole words. A sink's is an `f32`.
pub(super) fn cell_bytes(graph: &Graph) -> usize {
    let largest = graph.exchanges().map(|exchange| exchange.bytes(graph)).fold(size_of::<f32>(), usize::max);
    largest.next_multiple_of(size_of::<u32>())
}

pub(super) fn choose(
    call: &RowCall,
    graph: &Graph,
    operands: &[Operand],
    walks @ [inner, outer]: [&Walk; 2],
    leader: usize,
) -> (Variant, Spread) {
    let is_row = |slot: usize| slot < call.operands.len() && call.program.is_row(slot);
    let [pace_along, pace_across] = walks.map(|walk| walk.axes[0].strides[leader].unsigned_abs());
    let across = call.sink.is_none()
        && inner.count() > 1
        && outer.count() > 1
        && (1..pace_along).contains(&pace_across)
        && cell_bytes(graph) <= MAX_ACROSS_CELL_BYTES;

    let in_memory =
        (0..call.operands.len()).filter(|&slot| is_row(slot) && operands[slot].layout().is_some());
    let largest = in_memory.map(|slot| operands[slot].dtype.size()).max().unwrap_or(1);
    let full_width = (WIDEST_ACCESS / largest).min(MAX_WIDTH);
    let width = match call.sink {
        Some(_) => SINK_WIDTH,
        None if has_whole_vectors(walks, leader, full_width) => full_width,
        None => 1,
    };

    let side_by_side = if across { outer.axes[0].size.next_power_of_two().min(WARP_SIZE) } else { 1 };
    let most_lanes = WARP_SIZE / side_by_side;
    let block = call.sink.map(|sink| sink.block()).filter(|&block| block < inner.count());
    let least_lanes = if across { most_lanes } else { block.unwrap_or(1).div_ceil(width) };
    let most_count = most_elements(call, graph, width) / width;
    let vectors = inner.count().div_ceil(width);
    let mut counts = SHORT_ROW_COUNTS.into_iter().filter(|&count| count < most_count);
    let count = counts.find(|count| vectors <= most_lanes * count).unwrap_or(most_count);

    let threads = vectors.div_ceil(count);
    let lanes = threads.next_power_of_two().clamp(least_lanes, most_lanes);
    let has_rounds = graph.rounds() > 0 || call.sink.is_some_and(|sink| sink.folds());
    let may_cluster = has_rounds && (!across || cell_bytes(graph) <= MAX_ACROSS_CLUSTER_CELL_BYTES);
    let (scope, warps, parts) = blocks_for(threads.div_ceil(lanes), may_cluster);

    let cut = Vectors { walks: &walks, operands, width, head: 0, ragged: false };
    let access = |slot: usize| match operands[slot] {
        operand if operand.is_uniform() => Access::Uniform,
        _ if !is_row(slot) => Access::Splat,
        _ if !cut.aligned_along(slot, 0) => Access::Strided,
        _ if inner.axes.len() == 1 => Access::Dense,
        _ => Access::Aligned,
    };
    let accesses: ArrayVec<Access, _> = (0..operands.len() - 1).map(access).collect();
    let index = Index::along(inner, operands.len());
    (
        Variant { scope, across, index, width: width as u8, count: count as u8, accesses },
        Spread { lanes, warps, parts },
    )
}

/// The scope, the warps of a block and the blocks of a row, for a row that takes this many warps.
fn blocks_for(warps: usize, may_cluster: bool) -> (Scope, usize, usize) {
    let usual_blocks = warps.div_ceil(USUAL_WARPS);
    match warps {
        ..=1 => (Scope::Warp, SHORT_ROW_WARPS, 1),
        2..=MAX_WARPS => (Scope::Block, warps, 1),
        _ if may_cluster && warps <= MAX_CLUSTER * MAX_WARPS => {
            let parts = usual_blocks.next_power_of_two().min(MAX_CLUSTER);
            (Scope::Cluster, warps.div_ceil(parts), parts)
        }
        _ => (Scope::Grid, USUAL_WARPS, usual_blocks),
    }
}

/// Whether the leader's rows are made of contiguous vectors that would be aligned if the first were.
fn has_whole_vectors([inner, outer]: [&Walk; 2], leader: usize, width: usize) -> bool {
    let [fastest, slower @ ..] = &inner.axes[..] else { return false };
    let mut others = slower.iter().chain(&outer.axes).filter(|axis| axis.size > 1);
    fastest.strides[leader] == 1
        && fastest.size.is_multiple_of(width)
        && others.all(|axis| axis.strides[leader] % width as i64 == 0)
}

/// The elements of a row that a thread has registers for.
fn most_elements(RowCall { program, summed, .. }: &RowCall, graph: &Graph, width: usize) -> usize {
    let room = if summed.is_empty() { KEPT_BYTES } else { SUMMING_KEPT_BYTES };
    let sums: usize = summed.iter().map(|slot| program.slots[slot].dtype.size()).sum();
    let fitting = room / (kept_bytes(program, graph, width) + sums);
    1 << fitting.clamp(MIN_ELEMENTS, MAX_ELEMENTS).ilog2()
}

/// The teams of a kernel that sums, for this many groups of rows. They all run at once, so that none has to wait.
pub(super) fn summing_teams(variant: &Variant, spread: Spread, groups: usize, limits: Limits) -> usize {
    let blocks = limits.multiprocessors * (MAX_WARPS / spread.warps).max(1);
    match variant.scope {
        Scope::Warp => blocks.min(groups.div_ceil(spread.warps)) * spread.warps,
        Scope::Cluster => (blocks * CLUSTERED_PERCENT / 100 / spread.parts).min(groups).max(1),
        Scope::Block | Scope::Grid => (blocks / spread.parts).min(groups).max(1),
    }
}

/// Whether a multiprocessor must have registers for two of its blocks. Left alone, the compiler gives a scan so many that
/// only one fits, and a cluster's block needs another to run while it waits.
pub(super) fn needs_two_blocks(
    RowCall { program, summed, .. }: &RowCall,
    graph: &Graph,
    variant: &Variant,
) -> bool {
    let width = usize::from(variant.width);
    let fits = kept_bytes(program, graph, width) * width * usize::from(variant.count) <= KEPT_BYTES;
    let scans = graph.exchanges().any(|exchange| exchange.sweep.is_scan());
    // Larger states and wider elements would spill.
    let is_light =
        if scans { cell_bytes(graph) == size_of::<f32>() } else { width * size_of::<f32>() >= WIDEST_ACCESS };
    summed.is_empty()
        && fits
        && is_light
        && (variant.scope == Scope::Cluster || scans && variant.scope != Scope::Warp)
}

/// The most bytes that a thread has for each of its elements at one time.
fn kept_bytes(program: &Program, graph: &Graph, width: usize) -> usize {
    // For each stage, the bytes of one element that are alive at its end.
    let mut alive = vec![0; graph.stages.len()];
    let mut keep =
        |stages: std::ops::Range<usize>, bytes: usize| alive[stages].iter_mut().for_each(|sum| *sum += bytes);
    for (number, stage) in graph.stages.iter().enumerate() {
        for &(value, last_use) in &stage.kept {
            keep(number..last_use, graph[value].dtype.size());
        }
        for &slot in &stage.loads {
            let reads = |&step: &usize| graph.steps[step].action == Action::Operand(slot);
            let last_use =
                graph.stages.iter().rposition(|later| later.each.iter().any(reads)).unwrap_or(number);
            // A lone element takes a whole register.
            let bytes = program.slots[slot].dtype.size().max(size_of::<u32>() / width);
            keep(number..last_use, bytes);
        }
        for scan in stage.exchanges.iter().filter(|exchange| exchange.sweep.is_scan()) {
            // It also keeps a state for each vector.
            let bytes = scan.bytes(graph).max(size_of::<u32>());
            keep(number..number + 1, if width == 1 { 2 * bytes } else { bytes });
        }
    }
    let loaded = |slots: &[usize]| slots.iter().map(|&slot| program.slots[slot].dtype.size()).sum::<usize>();
    let loaded = graph.stages.iter().map(|stage| loaded(&stage.loads));
    alive.into_iter().chain(loaded).fold(1, usize::max)
}
