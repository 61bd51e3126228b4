//! Elementwise shaders.

use kernsmith_templates::wgsl;
use serde_json::json;

use super::ops::Ops;
use super::shader::{Encoder, SECTOR_WORDS, Shader, THREADS};
use super::space::{Access, Lanes, Source, Space};
use crate::kernel::WARP_SIZE;
use crate::layout::Operand;
use crate::op::Program;

/// The vectors that a thread has on their way, where there are enough to fill a GPU that way.
const UNROLL: usize = 4;
const QUAD_UNROLL: usize = 2;
const LEAST_UNROLLED: usize = 1 << 18;
/// A longer op has enough to do while it waits for memory.
const MOST_UNROLLED_OPERATIONS: usize = 64;

const TILE_ROWS: usize = 32;

/// How the threads of a workgroup lie where an operand runs across the output's rows.
#[derive(Clone, Copy)]
struct Tile {
    threads: usize,
    columns: usize,
    patch_columns: usize,
}

/// Every operand must broadcast to `shape`, and those that are written must have exactly that shape.
pub fn elementwise<E: Encoder>(
    encoder: &mut E,
    program: &Program,
    operands: &[Operand],
    shape: &[usize],
) -> Result<(), E::Error> {
    let leader = operands.iter().position(|operand| operand.role.writes()).unwrap_or(0);
    let mut space = Space::new(operands);
    space.cover("inner", operands, shape, u8::MAX, Some(leader));
    let limit = encoder.limits().binding_bytes;
    space.in_pieces(&["inner"], limit, &mut |piece| dispatch(encoder, program, piece.clone(), leader))
}

/// Gives the axis that an input is contiguous along a walk of its own, if that is not the output's.
fn cross(space: &mut Space) -> bool {
    let is_transposed = |member: usize| space.members[member].strides[0].unsigned_abs() > 1;
    let inputs = (0..space.members.len()).filter(|&member| space.members[member].is_in_memory());
    let densest =
        inputs.filter(|&member| is_transposed(member)).filter_map(|member| space.densest_axis(member));
    let Some(crossing) = densest.filter(|&axis| axis > 0).min() else { return false };
    for (position, axis) in space.axes.iter_mut().enumerate().skip(1) {
        axis.walk = if position == crossing { "crossing" } else { "outer" };
    }
    if space.axes_of("outer").next().is_none() {
        space.set_walk("outer", 1, &[]);
    }
    true
}

fn dispatch<E: Encoder>(
    encoder: &mut E,
    program: &Program,
    mut space: Space,
    leader: usize,
) -> Result<(), E::Error> {
    let operations: usize = program.ir.functions.iter().map(|function| function.expressions.len()).sum();
    let is_long = operations > MOST_UNROLLED_OPERATIONS;
    let is_unrolled = space.count("inner") >= LEAST_UNROLLED && !is_long;
    let is_tiled = cross(&mut space);

    let output = &space.members[leader];
    let shift = match output.source {
        Source::Memory(start) if output.strides == [1] => {
            start as usize / output.dtype.size() % output.per_word()
        }
        _ => 0,
    };
    let mut narrow = Lanes::filling(&space, &space.members, "inner");
    narrow.is_ragged |= shift > 0;
    let suits_all =
        |wide: &Lanes| is_unrolled && space.members.iter().all(|member| wide.suit(&space, member));
    let lanes = narrow.widened(&space).filter(suits_all).unwrap_or(narrow);
    let most_unroll = if lanes.words == 1 { UNROLL } else { QUAD_UNROLL };
    let mut unroll = if is_unrolled { most_unroll } else { 1 };
    let vectors = (space.count("inner") + shift).div_ceil(lanes.count);

    let tile = is_tiled.then(|| {
        let rows = space.count("crossing").next_power_of_two().min(TILE_ROWS);
        unroll = unroll.min(rows);
        let columns = (THREADS * unroll / rows).min(vectors.next_power_of_two());
        let threads = if is_unrolled { (rows * columns / unroll).max(WARP_SIZE) } else { THREADS };
        let patch_columns = (WARP_SIZE * columns / threads).max(SECTOR_WORDS).min(columns);
        Tile { threads, columns, patch_columns }
    });
    let threads = tile.map_or(THREADS, |tile| tile.threads);
    let groups = match tile {
        Some(Tile { columns, .. }) => {
            let down = space.count("crossing").div_ceil(threads / columns * unroll);
            vectors.div_ceil(columns) * down * space.count("outer")
        }
        None => vectors.div_ceil(THREADS * unroll),
    };

    let mut access = Access::new(&space, lanes)?;
    access.keeps_nan_bits = program.sees_nan_bits;
    access.interface.word("shift", shift);
    let write = || {
        let written = (0..program.slots.len()).filter(|&slot| program.slots[slot].role.writes());
        let variables = json!({
            "unroll": unroll,
            "written": written.collect::<Vec<_>>(),
            "copied": program.copies,
            "is_long": is_long,
            "is_tiled": is_tiled,
            "tile_columns": tile.map(|tile| tile.columns),
            "patch_columns": tile.map(|tile| tile.patch_columns),
        });
        Ok(Ops::of(Some(program))? + &access.render(&[wgsl::ELEMENTWISE], variables)?)
    };
    let tiling = tile.map_or(String::new(), |tile| format!(".tiles{}-{}", tile.columns, tile.patch_columns));
    let name = format!("elementwise:{program}:{access}{tiling}.x{unroll}");
    Shader { name, programs: &[program], interface: &access.interface, groups, threads, write: &write }
        .dispatch(encoder)
}
