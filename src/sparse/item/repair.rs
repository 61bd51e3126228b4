//! Changes which columns are live until they reveal the rank.
//!
//! Heath's method sees only what the earlier columns leave of each one. It misses a dependence that passes through a
//! small pivot, and may keep a poor choice among dependent columns. Random sketches show both, as the inverse
//! iteration of Foster and Davis's spqr_rank does. Each change raises the volume of the live columns, as in a strong
//! rank-revealing QR, so the changes end. Factoring again, in place of deflating, keeps R and Q those of M.

use std::collections::BTreeMap;

use fastrand::Rng;
use kernsmith_codegen::linalg::Application;

use super::Item;
use super::basis::pick_independent;
use super::vector::{Vector, largest, norm, random, zeros};
use crate::linalg::Status;
use crate::sparse::rule::{EXCHANGE_GAIN, REVIVAL_MARGIN};
use crate::{Complex64, Result};

const MOST_ROUNDS: usize = 100;
/// Exchanges only improve an answer that is right already.
const MOST_EXCHANGES: usize = 16;
/// The vectors of a sketch. Half as many columns of a component can change in a round.
const LEAST_SKETCH: usize = 8;
const MOST_SKETCH: usize = 256;
/// Where substitute.cuh stops a probe's solution.
const SATURATED: f64 = (1u128 << 100) as f64;
/// It stands for any such solution, and outweighs every other.
const BEYOND_MEASURE: f64 = 1e200;

/// Factors the item again as often as it must. The status says whether that came to an end.
pub(super) fn repair(item: &Item) -> Result<Status> {
    let mut search = Search::new(item)?;
    let mut exchanges = 0;
    for _ in 0..MOST_ROUNDS {
        let mut changes = search.dependent()?;
        if changes.is_empty() {
            changes = search.missed()?;
        }
        if changes.is_empty() && exchanges < MOST_EXCHANGES {
            exchanges += 1;
            // They only die now. The next round finds the best columns to take their places.
            changes = search.replaceable()?;
        }
        if changes.is_empty() || !search.change(&changes)? {
            return Ok(Status::Ok);
        }
    }
    Ok(Status::NotConverged)
}

struct Search<'a> {
    item: &'a Item,
    is_live: Vec<bool>,
    /// For each column, one that stands for all those that share rows with it, directly or not.
    components: Vec<u32>,
    sketch_size: usize,
    rng: Rng,
}

impl Search<'_> {
    fn new(item: &Item) -> Result<Search<'_>> {
        let tables = &item.symbolic().tree.tables;
        let mut components: Vec<u32> = (0..item.lengths.len() as u32).collect();
        // A front's last column is a pivot of its own or of an ancestor, and ancestors come later.
        for front in tables.fronts.iter().rev() {
            let columns = &tables.columns[front.columns.range()];
            let component = components[columns[columns.len() - 1] as usize];
            columns[..front.pivots as usize]
                .iter()
                .for_each(|&column| components[column as usize] = component);
        }
        Ok(Search {
            item,
            is_live: item.live()?,
            components,
            sketch_size: LEAST_SKETCH,
            rng: Rng::with_seed(0),
        })
    }

    /// Turns live columns dead and dead ones live, and says whether that had any effect.
    fn change(&mut self, columns: &[usize]) -> Result<bool> {
        let mut wanted = self.is_live.clone();
        columns.iter().for_each(|&column| wanted[column] = !wanted[column]);
        self.item.refactor(&wanted)?;
        if 2 * columns.len() >= self.sketch_size {
            let most = self.item.vectors_a_pass().clamp(LEAST_SKETCH, MOST_SKETCH);
            self.sketch_size = most.min(2 * self.sketch_size);
        }
        let before = std::mem::replace(&mut self.is_live, self.item.live()?);
        Ok(self.is_live != before)
    }

    /// The live columns that are too near the others. Row j of R's inverse has the length 1 / d.
    fn dependent(&self) -> Result<Vec<usize>> {
        let probes = self.item.probe(self.sketch_size)?;
        let limits = self.item.limits(self.item.rule().dependent);
        Ok(self.pick(true, |column| {
            let row = row_of(&probes, column, 1.0);
            if largest(&row) >= SATURATED && self.item.rule().dependent.fraction > 0.0 {
                return vec![BEYOND_MEASURE.into(); row.len()];
            }
            row_of(&probes, column, limits[column] * self.item.scales[column])
        }))
    }

    /// The dead columns of which the live ones leave too much. It shows in their products with random vectors that
    /// are orthogonal to the live ones.
    fn missed(&mut self) -> Result<Vec<usize>> {
        if self.dead_columns().next().is_none() {
            return Ok(vec![]);
        }
        let mut sketch = self.random_vectors(self.item.symbolic().shape[0]);
        let pivot_rows = self.item.pivot_rows()?.into_iter().filter_map(|row| usize::try_from(row).ok());
        for row in pivot_rows.chain(self.item.symbolic().dense_rows.iter().copied()) {
            sketch.iter_mut().for_each(|vector| vector[row] = Complex64::ZERO);
        }
        let orthogonal = self.item.reflect(sketch, Application::PLAIN)?;
        let limits = self.item.limits(self.item.rule().dead);
        Ok(self.pick(false, |column| {
            let limit = REVIVAL_MARGIN * limits[column];
            orthogonal.iter().map(|vector| self.item.column_dot(column, vector).unscale(limit)).collect()
        }))
    }

    /// The live columns of which some dead one has too large a multiple. Random sums of the dead ones show them.
    fn replaceable(&mut self) -> Result<Vec<usize>> {
        let dead: Vec<usize> = self.dead_columns().collect();
        if dead.is_empty() {
            return Ok(dead);
        }
        let limits = self.item.limits(self.item.rule().dead);
        let factors = self.random_vectors(dead.len());
        let sum = |factors: Vector| {
            let mut x = zeros(limits.len());
            dead.iter().zip(factors).for_each(|(&column, factor)| x[column] = factor.unscale(limits[column]));
            self.item.times(&x)
        };
        let multiples = self.item.solve(factors.into_iter().map(sum).collect())?;

        let mut dead_counts = vec![0f64; limits.len()];
        dead.iter().for_each(|&column| dead_counts[self.components[column] as usize] += 1.0);
        Ok(self.pick(true, |column| {
            // Past this length, at least one of the multiples is past the gain.
            let bound = EXCHANGE_GAIN * dead_counts[self.components[column] as usize].max(1.0).sqrt();
            row_of(&multiples, column, limits[column] / bound)
        }))
    }

    fn dead_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.is_live.len()).filter(|&column| !self.is_live[column] && self.item.lengths[column] > 0.0)
    }

    fn random_vectors(&mut self, length: usize) -> Vec<Vector> {
        (0..self.sketch_size).map(|_| random(&mut self.rng, length)).collect()
    }

    /// Picks among the live or the dead columns those whose rows of a sketch are independent, with elements over 1.
    fn pick(&self, among_live: bool, row: impl Fn(usize) -> Vector) -> Vec<usize> {
        let root = (self.sketch_size as f64).sqrt();
        let mut candidates: BTreeMap<u32, Vec<(usize, Vector)>> = BTreeMap::new();
        // Of equals, the earliest is picked, as substitution reaches it last.
        let columns = self.item.symbolic().tree.order.iter().map(|&column| column as usize);
        for column in columns.filter(|&column| self.is_live[column] == among_live) {
            let row: Vector = row(column).into_iter().map(|x| x.unscale(root)).collect();
            if norm(&row) > 1.0 {
                candidates.entry(self.components[column]).or_default().push((column, row));
            }
        }
        let noise = self.item.rule().epsilon.sqrt();
        candidates
            .into_values()
            .flat_map(|rows| pick_independent(rows, self.sketch_size / 2, noise))
            .collect()
    }
}

fn row_of(vectors: &[Vector], row: usize, factor: f64) -> Vector {
    vectors.iter().map(|vector| vector[row] * factor).collect()
}
