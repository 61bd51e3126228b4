//! The structs that several kernels have as members. The headers explain the fields of the same names.
#![allow(missing_docs)]

use crate::kernel::{Address, passed_as};
use crate::linalg::Batch;
use crate::parameters;

/// Of tree.cuh.
pub const DISPLACED: i32 = -2;

parameters! {
    /// Of tree.cuh.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Tree {
        pub fronts: Address,
        pub strips: Address,
        pub columns: Address,
        pub sources: Address,
        pub links: Address,
        pub entries: Address,
    }

    /// Of values.cuh.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Pattern {
        pub column_starts: Address,
        pub entry_rows: Address,
        pub row_starts: Address,
        pub terms: Address,
        pub origin_starts: Address,
        pub origins: Address,
        pub rows: i32,
        pub is_adjoint: i32,
        pub fullest_row: i64,
    }
}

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

parameters! {
    /// Of tree.cuh: an array for each item, with no shape.
    pub(super) struct Arrays { first: Address, stride_in_bytes: i64 }

    struct FactorsMembers {
        reflectors: Arrays,
        r: Arrays,
        outcomes: Arrays,
        panels: Arrays,
        rows: Arrays,
        pivot_rows: Arrays,
    }

    struct ValuesMembers {
        entries: Batch,
        lengths: Batch,
        scales: Batch,
        roots: Batch,
        longest: Arrays,
        damping: f64,
    }

    struct ThresholdMembers { fraction: f64, is_of_longest: i64 }

    struct VerdictsMembers { rank: Arrays, status: Arrays, condition: Arrays }
}

impl From<Batch> for Arrays {
    fn from(batch: Batch) -> Arrays {
        Arrays {
            first: Address(batch.address),
            stride_in_bytes: batch.strides[0] * batch.dtype.size() as i64,
        }
    }
}

passed_as!(Factors => FactorsMembers, |factors| FactorsMembers {
    reflectors: factors.reflectors.into(),
    r: factors.r.into(),
    outcomes: factors.outcomes.into(),
    panels: factors.panels.into(),
    rows: factors.rows.into(),
    pivot_rows: factors.pivot_rows.into(),
});

passed_as!(Values => ValuesMembers, |values| {
    let Values { entries, lengths, scales, roots, longest, damping } = *values;
    ValuesMembers { entries, lengths, scales, roots, longest: longest.into(), damping }
});

passed_as!(Threshold => ThresholdMembers, |threshold| ThresholdMembers {
    fraction: threshold.fraction,
    is_of_longest: threshold.is_of_longest.into(),
});

passed_as!(Verdicts => VerdictsMembers, |verdicts| VerdictsMembers {
    rank: verdicts.rank.into(),
    status: verdicts.status.into(),
    condition: verdicts.condition.into(),
});
