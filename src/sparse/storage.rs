//! The arrays that factoring fills, and those that it needs meanwhile.

use kernsmith_codegen::linalg::Batch;
use kernsmith_codegen::linalg::sparse::{self, Factoring, Values};

use super::arena::Arena;
use super::pass::Pass;
use super::rule::Rule;
use super::symbolic::Symbolic;
use crate::DType;

/// What factoring needs until it is done.
pub(super) struct Scratch {
    work: Batch,
    counts: Batch,
    places: Batch,
}

pub(super) fn values_in(
    arena: &mut Arena,
    symbolic: &Symbolic,
    dtype: DType,
    weights: usize,
    damping: f64,
) -> Values {
    let [_, columns] = symbolic.shape;
    Values {
        entries: arena.vector(dtype, symbolic.origins.count()),
        lengths: arena.vector(dtype.real_part(), columns),
        scales: arena.vector(dtype.real_part(), columns),
        roots: arena.vector(dtype.real_part(), weights),
        longest: arena.vector(DType::F64, 1),
        damping,
    }
}

pub(super) fn factors_in(arena: &mut Arena, symbolic: &Symbolic, dtype: DType) -> sparse::Factors {
    /// The `i32`s of an `Outcome` and of a `Panel` of tree.cuh.
    const OUTCOME: usize = 2;
    const PANEL: usize = 3;
    let tables = &symbolic.tree.tables;
    sparse::Factors {
        reflectors: arena.vector(dtype, tables.reflectors),
        r: arena.vector(dtype, tables.r),
        outcomes: arena.matrix(DType::I32, OUTCOME, tables.fronts.len()),
        panels: arena.matrix(DType::I32, PANEL, tables.strips.len()),
        rows: arena.vector(DType::I32, tables.sources.len()),
        pivot_rows: arena.vector(DType::I32, symbolic.shape[1]),
    }
}

pub(super) fn scratch_in(arena: &mut Arena, symbolic: &Symbolic, dtype: DType) -> Scratch {
    let tables = &symbolic.tree.tables;
    Scratch {
        work: arena.vector(dtype, tables.work),
        counts: arena.vector(DType::I32, tables.sources.len()),
        places: arena.vector(DType::I32, tables.columns.len()),
    }
}

/// Each front's progress, and then each launch's tickets.
pub(super) fn progress_in(arena: &mut Arena, symbolic: &Symbolic) -> Batch {
    let most_launches: usize = symbolic.tree.schedule.levels.iter().map(Vec::len).sum();
    arena.vector(DType::I32, symbolic.tree.tables.fronts.len() + most_launches)
}

impl Scratch {
    /// Factors every item by Heath's method. The `progress` must start as zeros.
    pub fn factoring(&self, pass: &Pass, rule: &Rule, progress: Batch) -> Factoring {
        let none = progress.submatrix(..0, ..0);
        Factoring {
            values: pass.kernels.values,
            dead: rule.dead,
            dead_if_chosen: rule.dead_if_chosen(),
            chosen: none,
            is_wanted: none,
            work: self.work,
            counts: self.counts,
            places: self.places,
            progress,
            tasks: pass.kernels.tables.tasks,
        }
    }
}
