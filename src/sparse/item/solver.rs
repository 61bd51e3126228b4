//! Solves for one item on the host, refines each solution, and checks that it fits best.

use std::sync::{Arc, OnceLock};

use kernsmith_codegen::linalg::sparse::PROBES;

use super::Item;
use super::inverse::Inverse;
use super::passes::Verdict;
use super::projection::Projection;
use super::vector::{Vector, add_multiple, difference, norm, times_each};
use crate::linalg::Status;
use crate::{Complex64, Result};

const MOST_REFINEMENTS: usize = 12;

/// What a solution must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sparse) enum Goal {
    Fit,
    Shortest,
}

pub(in crate::sparse) struct Solver {
    inverse: Arc<Inverse>,
    wide: Option<Wide>,
    /// On to the span of A's rows, where the shortest solution lies.
    row_space: OnceLock<Projection>,
}

/// A wide A with its columns at one length, by which its rank is judged. Its adjoint is what is factored.
struct Wide {
    inverse: Inverse,
    /// The length of each column of A, and what it is multiplied by.
    lengths: Vec<f64>,
    scales: Vec<f64>,
    /// On to A's range. Only that part of b can be fitted.
    range: Projection,
}

/// A solution, and the length of the part of its residual that another could remove.
struct Fit {
    x: Vector,
    misfit: f64,
}

impl Solver {
    /// Repairs the item's rank. The status says whether that came to an end.
    pub fn settle(item: Item) -> Result<(Solver, Status)> {
        if !item.symbolic().is_adjoint {
            let (inverse, status) = Inverse::settle(item)?;
            return Ok((Solver::new(inverse, None), status));
        }
        let (wide, status) = Wide::settle(&item)?;
        Ok((Solver::new(Inverse::like(item, &wide.inverse)?, Some(wide)), status))
    }

    /// For a tall item with no dense rows, whose rank has been checked.
    pub fn of_settled(item: Item) -> Result<Solver> {
        Ok(Solver::new(Inverse::new(item)?, None))
    }

    fn new(inverse: Inverse, wide: Option<Wide>) -> Solver {
        Solver { inverse: Arc::new(inverse), wide, row_space: OnceLock::new() }
    }

    fn item(&self) -> &Item {
        &self.inverse.item
    }

    /// Whether the factors alone would not give a least-squares solution.
    pub fn is_needed(&self) -> bool {
        self.wide.is_some() || !self.item().symbolic().dense_rows.is_empty()
    }

    /// Solutions are for A times this.
    pub fn overall_scale(&self) -> f64 {
        self.item().overall_scale
    }

    /// The condition number is that of A over its rank if x is the shortest, and otherwise that of the live columns.
    pub fn assess(&self, goal: Goal) -> Result<Verdict> {
        let probes = self.inverse.probe(PROBES)?;
        let probes = match (&self.wide, goal) {
            (Some(wide), _) => wide.range.apply(probes)?,
            (None, Goal::Shortest) => self.row_space()?.apply(probes)?,
            (None, Goal::Fit) => probes,
        };
        let rank = self.wide.as_ref().map_or(&*self.inverse, |wide| &wide.inverse).live_columns().count();
        let factored = self.inverse.is_factored.iter().filter(|&&is_live| is_live).count();
        self.item().assess(probes, rank - factored)
    }

    /// `b` is as sides.cuh leaves it. The status says whether every solution reached the goal.
    pub fn solve(&self, mut b: Vec<Vector>, goal: Goal) -> Result<(Vec<Vector>, Status)> {
        if self.wide.is_some() {
            b = b.into_iter().map(|b| self.item().over_scales(b)).collect();
        }
        let mut fits = self.refine(&b, self.solve_any(b.clone())?, Ok)?;
        let allowances: Vec<f64> = b.iter().zip(&fits).map(|(b, fit)| self.allowance(b, &fit.x)).collect();
        let mut is_sure = fits.iter().zip(&allowances).all(|(fit, allowance)| fit.misfit <= *allowance);

        if goal == Goal::Shortest || self.wide.is_some() {
            // A wide matrix's damping acts only through the length of x.
            let must_be_shortest = goal == Goal::Shortest || self.item().is_damped();
            let row_space = self.row_space()?;
            let starts = fits.iter().map(|fit| fit.x.clone()).collect();
            let shortest = self.refine(&b, starts, |x| row_space.apply(x))?;
            for ((fit, short), allowance) in fits.iter_mut().zip(shortest).zip(allowances) {
                // Merely rounding x costs this much, which a lucky residual may hide.
                let rounding = self.item().rule().epsilon * self.terms(&short.x);
                if short.misfit + rounding <= allowance {
                    *fit = short;
                } else if must_be_shortest {
                    is_sure = false;
                }
            }
        }
        let status = if is_sure { Status::Ok } else { Status::NotConverged };
        Ok((fits.into_iter().map(|fit| fit.x).collect(), status))
    }

    /// Some least-squares solutions.
    fn solve_any(&self, b: Vec<Vector>) -> Result<Vec<Vector>> {
        let Some(wide) = &self.wide else { return self.inverse.solve(b) };
        let scaled = wide.inverse.solve_adjoint(wide.range.apply(b)?)?;
        Ok(scaled.into_iter().map(|x| times_each(x, &wide.scales)).collect())
    }

    fn a_times(&self, x: &[Complex64]) -> Vector {
        if self.wide.is_some() { self.item().adjoint_times(x) } else { self.item().times(x) }
    }

    fn row_space(&self) -> Result<&Projection> {
        if let Some(projection) = self.row_space.get() {
            return Ok(projection);
        }
        let projection = match self.wide {
            Some(_) => Projection::range(&self.inverse),
            None => Projection::row_space(&self.inverse)?,
        };
        Ok(self.row_space.get_or_init(|| projection))
    }

    /// Iterative refinement from `starts`, with each step projected. It keeps the best of each solution.
    fn refine(
        &self,
        b: &[Vector],
        starts: Vec<Vector>,
        project: impl Fn(Vec<Vector>) -> Result<Vec<Vector>>,
    ) -> Result<Vec<Fit>> {
        let mut x = project(starts)?;
        let mut best: Vec<Fit> = x.iter().map(|x| Fit { x: x.clone(), misfit: f64::INFINITY }).collect();
        for _ in 0..MOST_REFINEMENTS {
            let steps =
                self.solve_any(b.iter().zip(&x).map(|(b, x)| difference(b, &self.a_times(x))).collect())?;
            let mut is_gaining = false;
            for (side, best) in best.iter_mut().enumerate() {
                let misfit = norm(&self.a_times(&steps[side]));
                is_gaining |=
                    misfit < best.misfit / 2.0 && misfit > self.item().rule().epsilon * norm(&b[side]);
                if misfit < best.misfit {
                    *best = Fit { x: x[side].clone(), misfit };
                }
            }
            if !is_gaining {
                break;
            }
            x.iter_mut().zip(project(steps)?).for_each(|(x, step)| add_multiple(x, Complex64::ONE, &step));
        }
        Ok(best)
    }

    /// The misfit that is as good as none: half of b's digits, and what the rule drops of the terms of `A x`.
    fn allowance(&self, b: &[Complex64], x: &[Complex64]) -> f64 {
        let rule = self.item().rule();
        // An explicit tolerance is of the longest column, whose length is near 1.
        let dropped = rule.tolerance.map_or(0.0, |tolerance| tolerance * norm(x));
        rule.epsilon.sqrt() * norm(b) + rule.rounding * self.terms(x) + dropped
    }

    /// The size of the terms that `A x` is the sum of.
    fn terms(&self, x: &[Complex64]) -> f64 {
        let lengths = self.wide.as_ref().map_or(&self.item().lengths, |wide| &wide.lengths);
        norm(&times_each(x.to_vec(), lengths))
    }
}

impl Wide {
    fn settle(item: &Item) -> Result<(Wide, Status)> {
        let tolerance = item.rule().tolerance;
        // An explicit tolerance is in the caller's units.
        let scale = |length: f64| if tolerance.is_some() || length == 0.0 { 1.0 } else { length.recip() };
        let length = |row: usize| norm(&item.row_entries(row).map(|(_, entry)| entry).collect::<Vector>());
        let lengths: Vec<f64> = (0..item.symbolic().shape[0]).map(length).collect();
        let mut scales: Vec<f64> = lengths.iter().copied().map(scale).collect();
        // At length 1, a damping that rounding swamps would keep A's dependent rows live.
        if item.is_damping_swamped() {
            let [rows, columns] = item.symbolic().shape;
            scales[rows - columns..].fill(0.0);
        }
        let rows = item.symbolic().columns.items.iter();
        let entries: Vector =
            item.entries.iter().zip(rows).map(|(entry, &row)| entry * scales[row as usize]).collect();

        let scaled = Item::factor(item.factors.symbolic.clone(), &entries, item.factors.dtype(), tolerance)?;
        scales.iter_mut().for_each(|scale| *scale *= scaled.overall_scale);
        let (inverse, status) = Inverse::settle(scaled)?;
        let range = Projection::row_space(&inverse)?;
        Ok((Wide { inverse, lengths, scales, range }, status))
    }
}
