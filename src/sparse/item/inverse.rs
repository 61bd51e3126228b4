//! The pseudo-inverse of an item's live columns, with the dense rows brought back by an update.
//!
//! The factors fit the sparse rows alone. Each dense row adds one vector to what the live columns cannot reach, and
//! without its parts along those vectors, b has a solution that the sparse rows determine. A dense row may also set
//! one dead column apart from the live ones, and that column is then fitted to what they leave.

use fastrand::Rng;
use kernsmith_runtime::memory::check_host_room;

use super::Item;
use super::basis::{Basis, pick_independent};
use super::repair::repair;
use super::vector::{Vector, add_multiple, difference, dot, largest, random, times_each, unit, zeros};
use crate::linalg::Status;
use crate::sparse::rule::REVIVAL_MARGIN;
use crate::{Complex64, Result};

/// The sparse rows alone may be far worse conditioned than M. This many corrections make up for it.
const CORRECTIONS: usize = 2;
/// The update holds about this many vectors of each length for each dense row.
const VECTORS_A_ROW: usize = 4;

pub(super) struct Inverse {
    pub item: Item,
    /// Whether each column is live in the factors.
    pub is_factored: Vec<bool>,
    /// The columns that are live only by the dense rows.
    pub revived: Vec<usize>,
    /// What the dense rows add to the vectors that are orthogonal to the factored columns.
    conflicts: Basis,
    /// The factored columns' solution for a 1 in each dense row.
    responses: Vec<Vector>,
    /// What the factored columns leave of the revived ones, each followed by the x that gives it.
    remainders: Basis,
}

impl Inverse {
    /// Repairs the item's rank first.
    pub fn settle(item: Item) -> Result<(Inverse, Status)> {
        let status = repair(&item)?;
        let mut inverse = Inverse::new(item)?;
        let limits = inverse.item.limits(inverse.item.rule().dependent);
        // The x of a remainder is a column of the inverse, so it shows a column that only rounding set apart.
        let is_independent = |x: &[Complex64]| largest(&times_each(x.to_vec(), &limits)) <= 1.0;
        inverse.revive(&inverse.set_apart(), is_independent)?;
        Ok((inverse, status))
    }

    /// Gives an item the live columns of another.
    pub fn like(item: Item, model: &Inverse) -> Result<Inverse> {
        item.refactor(&model.is_factored)?;
        let mut inverse = Inverse::new(item)?;
        inverse.revive(&model.revived, |_| true)?;
        Ok(inverse)
    }

    /// With the columns that are live in the factors.
    pub fn new(item: Item) -> Result<Inverse> {
        let [m, n] = item.symbolic().shape;
        let dense_rows = &item.symbolic().dense_rows;
        check_host_room(VECTORS_A_ROW * dense_rows.len() * (m + n) * size_of::<Complex64>())?;
        let ones: Vec<Vector> = dense_rows.iter().map(|&row| unit(m, row)).collect();
        // Each is the combination of the sparse rows that agrees with a dense one in the live columns.
        let combinations = item.solve_adjoint(ones.iter().map(|one| item.adjoint_times(one)).collect())?;
        let conflicts =
            Basis::of(m, ones.iter().zip(&combinations).map(|(one, sum)| difference(one, sum)).collect());
        let responses = item.solve(ones.into_iter().map(|one| without(&conflicts, one)).collect())?;
        let is_factored = item.live()?;
        Ok(Inverse { item, is_factored, revived: vec![], conflicts, responses, remainders: Basis::empty(m) })
    }

    /// The dead columns of which the dense rows make the live ones leave too much.
    fn set_apart(&self) -> Vec<usize> {
        let limits = self.item.limits(self.item.rule().dead);
        let remainder = |column: usize| {
            let limit = REVIVAL_MARGIN * limits[column];
            let parts = self
                .conflicts
                .vectors
                .iter()
                .map(|vector| self.item.column_dot(column, vector).unscale(limit));
            (column, parts.collect())
        };
        pick_independent(self.dead_columns().map(remainder).collect(), self.conflicts.vectors.len(), 0.0)
    }

    fn revive(&mut self, columns: &[usize], accepts: impl Fn(&[Complex64]) -> bool) -> Result<()> {
        let [m, n] = self.item.symbolic().shape;
        let multiples = self.item.map_columns(columns, |dense| self.solve_factored(dense))?;
        for (&column, multiples) in columns.iter().zip(multiples) {
            let x = difference(&unit(n, column), &multiples);
            let remainder = self.remainders.normalized([self.item.times(&x), x].concat());
            if let Some(remainder) = remainder.filter(|remainder| accepts(&remainder[m..])) {
                self.remainders.vectors.push(remainder);
                self.revived.push(column);
            }
        }
        Ok(())
    }

    pub fn live_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.is_factored.len())
            .filter(|&column| self.is_factored[column])
            .chain(self.revived.iter().copied())
    }

    /// Leaving out those that are empty.
    pub fn dead_columns(&self) -> impl Iterator<Item = usize> {
        let is_dead = |column: &usize| !self.is_factored[*column] && !self.revived.contains(column);
        (0..self.is_factored.len()).filter(is_dead).filter(|&column| self.item.lengths[column] > 0.0)
    }

    /// The least-squares solutions that are zero for each dead column.
    pub fn solve(&self, b: Vec<Vector>) -> Result<Vec<Vector>> {
        let [m, n] = self.item.symbolic().shape;
        let mut of_revived = vec![zeros(n); b.len()];
        for (x, b) in of_revived.iter_mut().zip(&b) {
            self.remainders
                .vectors
                .iter()
                .for_each(|remainder| add_multiple(x, dot(remainder, b), &remainder[m..]));
        }
        let mut solutions = self.solve_factored(b)?;
        solutions.iter_mut().zip(of_revived).for_each(|(x, more)| add_multiple(x, Complex64::ONE, &more));
        Ok(solutions)
    }

    /// The adjoint of [`Inverse::solve`].
    pub fn solve_adjoint(&self, y: Vec<Vector>) -> Result<Vec<Vector>> {
        let [m, _] = self.item.symbolic().shape;
        let mut solutions = self.item.solve_adjoint(y.clone())?;
        for (x, y) in solutions.iter_mut().zip(&y) {
            self.conflicts.remove_from(x);
            self.remainders
                .vectors
                .iter()
                .for_each(|remainder| add_multiple(x, dot(&remainder[m..], y), remainder));
        }
        Ok(solutions)
    }

    /// The solutions for `count` random right-hand sides.
    pub fn probe(&self, count: usize) -> Result<Vec<Vector>> {
        let mut rng = Rng::with_seed(0);
        self.solve((0..count).map(|_| random(&mut rng, self.item.symbolic().shape[0])).collect())
    }

    fn solve_factored(&self, b: Vec<Vector>) -> Result<Vec<Vector>> {
        let dense_rows = &self.item.symbolic().dense_rows;
        let reachable: Vec<Vector> = b.into_iter().map(|b| without(&self.conflicts, b)).collect();
        let targets: Vec<Vector> =
            reachable.iter().map(|b| dense_rows.iter().map(|&row| b[row]).collect()).collect();
        let mut solutions = self.item.solve(reachable)?;
        for (x, targets) in solutions.iter_mut().zip(targets) {
            for _ in 0..CORRECTIONS {
                let found: Vector = dense_rows.iter().map(|&row| self.item.row_times(row, x)).collect();
                let misses = difference(&targets, &found);
                misses
                    .into_iter()
                    .zip(&self.responses)
                    .for_each(|(miss, response)| add_multiple(x, miss, response));
            }
        }
        Ok(solutions)
    }
}

fn without(basis: &Basis, mut vector: Vector) -> Vector {
    basis.remove_from(&mut vector);
    vector
}
