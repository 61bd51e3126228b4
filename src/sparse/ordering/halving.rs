//! Nested dissection of a tall tree by its own levels, as cyclic reduction does for a band.
//!
//! The columns that one level passes up to the next separate all below them from all above. So those of the middle
//! level go last, those of the middle of each half before them, and so on. It needs no graph, and one pass over the
//! entries.

use crate::sparse::compressed::{Compressed, Lists};
use crate::sparse::fronts::Fronts;

/// So many levels stay together, as cutting a short chain saves little and makes its fronts wider.
const UNCUT_LEVELS: u32 = 2;

pub(super) fn order(matrix: &Compressed, fronts: &Fronts) -> Vec<u32> {
    let layer = |front: u32| fronts.outlines[front as usize].depth / UNCUT_LEVELS;
    let round = |(&column, &home): (&u32, &u32)| {
        // Fronts go by falling depth, so the first is the deepest.
        let starts = matrix.columns[column as usize].iter().map(|&row| fronts.row_fronts[row as usize]);
        let deepest = starts.fold(home, u32::min);
        // It crosses every cut between these two. The highest bit in which they differ is the main cut's round.
        u32::BITS - (layer(deepest) ^ layer(home)).leading_zeros()
    };
    let rounds: Vec<u32> = fronts.columns.iter().zip(&fronts.column_fronts).map(round).collect();
    Lists::dealt(u32::BITS as usize, rounds.iter().copied().zip(fronts.columns.iter().copied())).items
}
