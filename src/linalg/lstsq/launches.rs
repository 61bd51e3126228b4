//! Least squares as launches. A plain QR does the bulk of the work, and only its triangle is ever pivoted.

use kernsmith_codegen::linalg::lstsq::{self, Balanced, Decomposition, Outputs, RankRule, Source, Teams};
use kernsmith_codegen::linalg::{Application, Batch, Tile};
use kernsmith_codegen::wgsl::linalg::{LeastSquares, least_squares};

use crate::linalg::launches::Launches;
use crate::{DType, Result};

/// A batch of problems, checked. Each operand has all the items, and there is at least one.
#[derive(Clone, Copy)]
pub(super) struct Problem {
    pub a: Batch,
    pub b: Batch,
    pub weights: Option<Batch>,
    /// Zero for none.
    pub damping: f64,
    pub tolerance: Option<f64>,
}

impl Problem {
    /// How many matrices there are to factor: one if all items share it.
    fn matrices(&self) -> usize {
        let is_shared = self.a.strides[0] == 0 && self.weights.is_none_or(|weights| weights.strides[0] == 0);
        if is_shared { 1 } else { self.a.items }
    }

    fn damped_rows(&self) -> usize {
        if self.damping > 0.0 { self.a.columns } else { 0 }
    }

    /// With those of the damping.
    pub fn rows(&self) -> usize {
        self.damped_rows() + self.a.rows
    }

    /// The rows of R.
    fn kept_rows(&self) -> usize {
        self.rows().min(self.a.columns)
    }

    fn rule(&self) -> RankRule {
        RankRule::new(self.tolerance, self.a.dtype, self.rows(), self.a.columns)
    }

    fn weighted(&self, given: Batch) -> Source {
        Source { given, weights: self.weights, damping: 0.0, damped_rows: 0 }
    }
}

/// A level of TSQR: matrices and their right-hand sides, each cut into leaves of equal height.
struct Level {
    a: Batch,
    b: Batch,
    leaves: usize,
}

impl Level {
    /// With an item for each leaf.
    fn cut(&self, whole: Batch) -> Batch {
        if self.leaves == 1 {
            return whole;
        }
        let rows = whole.rows / self.leaves;
        Batch { items: whole.items * self.leaves, rows, strides: [rows as i64, 1, whole.strides[2]], ..whole }
    }
}

/// Under one matrix, the right-hand sides of all items are the columns of one batch entry. This regroups such
/// column-major matrices as `items`.
fn regrouped(sides: Batch, items: usize) -> Batch {
    if sides.items == items {
        return sides;
    }
    let columns = sides.items * sides.columns / items;
    let [_, row, column] = sides.strides;
    Batch { items, columns, strides: [columns as i64 * column, row, column], ..sides }
}

impl Launches<'_, '_> {
    pub(super) fn least_squares(&mut self, problem: Problem, outputs: Outputs) -> Result<()> {
        let Problem { a, b, weights, damping, .. } = problem;
        if self.recorder.is_for_webgpu() {
            let whole = LeastSquares {
                a,
                b,
                weights,
                damping,
                rows: problem.rows(),
                matrices: problem.matrices(),
                rule: problem.rule(),
            };
            return least_squares(self.recorder, whole, outputs);
        }
        let is_plain = problem.weights.is_none() && problem.damping == 0.0 && problem.matrices() == a.items;
        let reduced = match Tile::holding(a.dtype, a.rows, a.columns + b.columns) {
            Some(tile) if is_plain && a.rows > 0 => self.reduce_in_registers(problem, tile)?,
            _ => self.reduce_by_levels(problem)?,
        };
        self.solve_reduced(problem, reduced, Teams::Wide, outputs)
    }

    /// Weights, damps and balances the problems, for a QR to follow. `to` may have rows to spare.
    pub(super) fn balance(&mut self, problem: Problem, to: Balanced) -> Result<()> {
        let damped_rows = problem.damped_rows();
        let a = Batch { items: to.a.items, ..problem.a };
        let a = Source { damping: problem.damping, damped_rows, ..problem.weighted(a) };
        let b = Source { damped_rows, ..problem.weighted(problem.b) };
        for (source, exponents, out) in [(a, to.a_exponents, to.a), (b, to.b_exponents, to.b)] {
            self.clear(exponents)?;
            self.recorder.launch(&lstsq::measure_columns(source, exponents))?;
            self.recorder.launch(&lstsq::balance_columns(source, exponents, out))?;
        }
        Ok(())
    }

    /// Goes on from balanced problems whose `a` has been factored, and whose `b` has been multiplied by Q's adjoint.
    #[cfg(feature = "solver")]
    pub(super) fn solve_factored(
        &mut self,
        problem: Problem,
        factored: Balanced,
        outputs: Outputs,
    ) -> Result<()> {
        let teams = if self.target == crate::Target::HOST { Teams::Single } else { Teams::Wide };
        let reduced = self.keep_triangles(problem, factored)?;
        self.solve_reduced(problem, reduced, teams, outputs)
    }

    fn reduce_in_registers(&mut self, problem: Problem, tile: Tile) -> Result<Balanced> {
        let Problem { a, b, .. } = problem;
        let reduced = Balanced {
            a: self.part(problem, a.dtype, [a.items, problem.kept_rows(), a.columns])?,
            b: self.part(problem, a.dtype, [b.items, problem.kept_rows() + 1, b.columns])?,
            a_exponents: self.part(problem, DType::I32, [a.items, a.columns, 1])?,
            b_exponents: self.part(problem, DType::I32, [b.items, b.columns, 1])?,
        };
        self.recorder.launch(&tile.reduce(a, b, &reduced))?;
        Ok(reduced)
    }

    /// TSQR. The leaves of a level are factored as one batch, and their triangles are stacked to make the next.
    fn reduce_by_levels(&mut self, problem: Problem) -> Result<Balanced> {
        let Problem { a, b, .. } = problem;
        let kept = problem.kept_rows();
        let a_exponents = self.part(problem, DType::I32, [problem.matrices(), a.columns, 1])?;
        let b_exponents = self.part(problem, DType::I32, [b.items, b.columns, 1])?;
        let balanced =
            |level: &Level| Balanced { a: level.a, b: regrouped(level.b, b.items), a_exponents, b_exponents };
        let mut level = self.level(problem, problem.rows())?;
        self.balance(problem, balanced(&level))?;
        loop {
            let factors = level.cut(level.a);
            let sides = level.cut(level.b);
            let tau = self.scratch(Batch { rows: kept, columns: 1, ..factors })?;
            self.factor(factors, tau)?;
            self.reflect(factors.submatrix(.., ..kept), tau, sides, Application::ADJOINT)?;
            if level.leaves == 1 {
                return self.keep_triangles(problem, balanced(&level));
            }
            level = self.level(problem, level.leaves * (kept + 1))?;
            self.recorder.launch(&lstsq::stack_leaves(factors, level.a, kept, true))?;
            self.recorder.launch(&lstsq::stack_leaves(sides, level.b, kept, false))?;
        }
    }

    /// Room for this many rows of each problem, in whole leaves.
    fn level(&mut self, problem: Problem, rows: usize) -> Result<Level> {
        let Problem { a, b, .. } = problem;
        let items = problem.matrices();
        let leaf_rows = lstsq::leaf_rows(a.dtype, rows, a.columns);
        let leaves = if leaf_rows == rows { 1 } else { rows.div_ceil(leaf_rows) };
        let rows = leaves * leaf_rows;
        let mut room = |columns| {
            let packed = self.scratch(Batch { items, rows, columns, ..a })?;
            // Each column runs on through all the items, so that one stride leads from leaf to leaf.
            let joined = Batch { strides: [rows as i64, 1, (items * rows) as i64], ..packed };
            Ok::<_, crate::Error>(if leaves == 1 { packed } else { joined })
        };
        Ok(Level { a: room(a.columns)?, b: room(b.items / items * b.columns)?, leaves })
    }

    fn keep_triangles(&mut self, problem: Problem, factored: Balanced) -> Result<Balanced> {
        let Balanced { a, b, .. } = factored;
        let kept = problem.kept_rows();
        let r = self.part(problem, a.dtype, [a.items, kept, a.columns])?;
        let c = self.part(problem, b.dtype, [b.items, kept + 1, b.columns])?;
        self.recorder.launch(&lstsq::stack_leaves(a, r, kept, true))?;
        self.recorder.launch(&lstsq::stack_leaves(b, c, kept, false))?;
        Ok(Balanced { a: r, b: c, ..factored })
    }

    fn solve_reduced(
        &mut self,
        problem: Problem,
        reduced: Balanced,
        teams: Teams,
        outputs: Outputs,
    ) -> Result<()> {
        let Problem { a, b, .. } = problem;
        let decomposition =
            Decomposition::new(reduced, problem.rule(), teams, |bytes| self.recorder.allocate(bytes))?;
        if !decomposition.boards.is_empty() {
            self.clear(decomposition.boards)?;
        }
        if b.columns > 1 {
            self.clear(outputs.status)?;
        }
        self.recorder.launch(&decomposition.screen())?;
        self.recorder.launch(&decomposition.pivot())?;
        self.recorder.launch(&decomposition.solve(outputs))?;
        if problem.damping == 0.0 {
            return Ok(());
        }

        // The damping's share could be subtracted from the residual, but may be nearly all of it.
        let misfit = self.scratch(b)?;
        let Balanced { a_exponents, b_exponents, .. } = reduced;
        let a_exponents = if a_exponents.items == 1 { a_exponents.repeated(a.items) } else { a_exponents };
        let operands = [a_exponents, b_exponents, decomposition.y, misfit];
        self.recorder.launch(&lstsq::find_misfit(problem.weighted(a), problem.weighted(b), operands))?;
        self.recorder.launch(&lstsq::measure_misfit(misfit, b_exponents, outputs.residual))
    }

    fn part(&mut self, problem: Problem, dtype: DType, shape: [usize; 3]) -> Result<Batch> {
        Ok(lstsq::scratch(problem.a.columns, dtype, shape, |bytes| self.recorder.allocate(bytes))?)
    }
}
