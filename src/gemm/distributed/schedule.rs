//! Which rows of a GEMM are made in which chunk.
//!
//! Ranks go round a ring in steps, so that every link is busy at each. Kernels make whole units of rows, which
//! need not end where a rank's shard does.

use std::ops::Range;

use kernsmith_codegen::gemm::ROW_UNIT;

use crate::gemm::multiply::Chunk;

/// One rank's place among them all.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ring {
    pub rank: usize,
    pub size: usize,
}

impl Ring {
    pub fn ahead(self, distance: usize) -> usize {
        (self.rank + distance) % self.size
    }

    pub fn behind(self, distance: usize) -> usize {
        (self.rank + self.size - distance) % self.size
    }

    /// How far ahead each rank is whose shard has some of these rows.
    pub fn distances(self, rows: Range<usize>, shard_rows: usize) -> impl Iterator<Item = usize> {
        (rows.start / shard_rows..rows.end.div_ceil(shard_rows))
            .map(move |owner| (owner + self.size - self.rank) % self.size)
    }

    /// The chunk, of `count`, that a step is in.
    pub fn chunk_of(self, step: usize, count: usize) -> usize {
        step * count / self.size
    }

    pub fn steps_of(self, chunk: usize, count: usize) -> impl Iterator<Item = usize> + Clone {
        (0..self.size).filter(move |&step| self.chunk_of(step, count) == chunk)
    }
}

/// As many chunks as are wanted, if each can have a unit.
pub(super) fn chunk_count(rows: usize, wanted: usize) -> usize {
    (rows / ROW_UNIT).clamp(1, wanted)
}

/// Deals each unit of rows to its chunk. Each but the one that runs `alone` leaves some multiprocessors `spared`.
pub(super) fn cut(
    rows: usize,
    count: usize,
    alone: usize,
    spared: usize,
    chunk_of: impl Fn(Range<usize>) -> usize,
) -> Vec<Chunk> {
    let empty = |number| Chunk { rows: vec![], spared: if number == alone { 0 } else { spared } };
    let mut chunks: Vec<Chunk> = (0..count).map(empty).collect();
    for unit in (0..rows).step_by(ROW_UNIT).map(|first| first..rows.min(first + ROW_UNIT)) {
        let ranges = &mut chunks[chunk_of(unit.clone())].rows;
        match ranges.last_mut() {
            Some(last) if last.end == unit.start => last.end = unit.end,
            _ => ranges.push(unit),
        }
    }
    chunks
}
