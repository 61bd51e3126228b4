//! The structs that several kernels have as members. The headers explain the fields of the same names.
#![allow(missing_docs)]

use crate::linalg::{Batch, Kernel};

/// Of tree.cuh.
pub const DISPLACED: i32 = -2;

/// The addresses of the tables of tree.cuh, in its order.
#[derive(Clone, Copy, Debug)]
pub struct Tree(pub [u64; 6]);

/// Of tree.cuh.
#[derive(Clone, Copy, Debug)]
pub struct Factors {
    pub reflectors: Batch,
    pub r: Batch,
    pub outcomes: Batch,
    pub panels: Batch,
    pub rows: Batch,
    pub pivot_rows: Batch,
}

/// Of values.cuh.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    /// The addresses of its tables, in its order.
    pub tables: [u64; 6],
    pub rows: usize,
    pub is_adjoint: bool,
    pub fullest_row: usize,
}

/// Of values.cuh.
#[derive(Clone, Copy, Debug)]
pub struct Values {
    pub entries: Batch,
    pub lengths: Batch,
    pub scales: Batch,
    pub roots: Batch,
    pub longest: Batch,
    pub damping: f64,
}

/// Of values.cuh.
#[derive(Clone, Copy, Debug)]
pub struct Threshold {
    pub fraction: f64,
    pub is_of_longest: bool,
}

/// Of assess.cuh.
#[derive(Clone, Copy, Debug)]
pub struct Verdicts {
    pub rank: Batch,
    pub status: Batch,
    pub condition: Batch,
}

impl Factors {
    pub fn map(self, change: impl Fn(Batch) -> Batch) -> Factors {
        Factors {
            reflectors: change(self.reflectors),
            r: change(self.r),
            outcomes: change(self.outcomes),
            panels: change(self.panels),
            rows: change(self.rows),
            pivot_rows: change(self.pivot_rows),
        }
    }
}

impl Values {
    pub fn map(self, change: impl Fn(Batch) -> Batch) -> Values {
        Values {
            entries: change(self.entries),
            lengths: change(self.lengths),
            scales: change(self.scales),
            roots: change(self.roots),
            longest: change(self.longest),
            damping: self.damping,
        }
    }
}

impl Verdicts {
    pub fn map(self, change: impl Fn(Batch) -> Batch) -> Verdicts {
        Verdicts { rank: change(self.rank), status: change(self.status), condition: change(self.condition) }
    }
}

impl Kernel {
    /// Adds members that are `Arrays` of tree.cuh.
    pub(super) fn arrays(self, arrays: &[Batch]) -> Kernel {
        let words = |array: &Batch| [array.address, array.strides[0] as u64 * array.dtype.size() as u64];
        self.words(arrays.iter().flat_map(words))
    }

    pub(super) fn factors(self, tree: Tree, factors: &Factors) -> Kernel {
        let Factors { reflectors, r, outcomes, panels, rows, pivot_rows } = *factors;
        self.words(tree.0).arrays(&[reflectors, r, outcomes, panels, rows, pivot_rows])
    }

    pub(super) fn pattern(self, pattern: Pattern) -> Kernel {
        self.words(pattern.tables)
            .halves(pattern.rows as u32, pattern.is_adjoint)
            .words([pattern.fullest_row as u64])
    }

    pub(super) fn values(self, values: &Values) -> Kernel {
        let Values { entries, lengths, scales, roots, longest, damping } = *values;
        self.batches(&[entries, lengths, scales, roots]).arrays(&[longest]).words([damping.to_bits()])
    }

    pub(super) fn threshold(self, threshold: Threshold) -> Kernel {
        self.words([threshold.fraction.to_bits(), threshold.is_of_longest.into()])
    }

    pub(super) fn verdicts(self, verdicts: &Verdicts) -> Kernel {
        self.arrays(&[verdicts.rank, verdicts.status, verdicts.condition])
    }
}
