//! The host's share of the work, for the few items that Heath's method alone cannot serve.
//!
//! It takes one item at a time. The passes over the tree stay on the device, and the host works on a few dense vectors.

mod basis;
mod inverse;
mod null_space;
mod passes;
mod projection;
mod repair;
mod solver;
mod vector;

use std::sync::Arc;

use kernsmith_codegen::linalg::sparse::{Given, Threshold};
pub(super) use solver::{Goal, Solver};
pub(super) use vector::{Vector, read_columns, to_bytes};
use vector::{write_columns, zeros};

use super::arena::{Arrays, Items};
use super::factors::Factors;
use super::rule::Rule;
use super::symbolic::Symbolic;
use crate::{Complex64, DType, Result};

/// About the most elements that go through the device at once.
const ELEMENTS_A_PASS: usize = 1 << 22;
/// A limit of zero is as good as this fraction, and cannot be divided by.
const LEAST_FRACTION: f64 = 1e-60;

/// One item's M, times its overall scale, and its factors.
pub(super) struct Item {
    factors: Arc<Factors>,
    pub index: usize,
    /// The power of two that brings the longest column near 1.
    pub overall_scale: f64,
    entries: Vector,
    lengths: Vec<f64>,
    /// What each column is further multiplied by in the factors.
    scales: Vec<f64>,
}

impl Item {
    pub fn new(factors: &Arc<Factors>, index: usize) -> Result<Item> {
        let read = |array| {
            read_columns(&factors.values, Items::One(index).of(array)).map(|columns| columns.concat())
        };
        let read_real = |array| read(array).map(|all| all.iter().map(|x| x.re).collect::<Vec<f64>>());
        let lengths = read_real(factors.values.lengths)?;
        let scales = read_real(factors.values.scales)?;

        let overall_scale = scales.iter().copied().fold(f64::MAX, f64::min);
        let relative =
            |(scale, length): (&f64, &f64)| if *length == 0.0 { 1.0 } else { scale / overall_scale };
        Ok(Item {
            factors: factors.clone(),
            index,
            overall_scale,
            entries: read(factors.values.entries)?.into_iter().map(|x| x * overall_scale).collect(),
            scales: scales.iter().zip(&lengths).map(relative).collect(),
            lengths: lengths.iter().map(|length| length * overall_scale).collect(),
        })
    }

    /// Factors the M that has these entries, column by column.
    fn factor(
        symbolic: Arc<Symbolic>,
        entries: &[Complex64],
        dtype: DType,
        tolerance: Option<f64>,
    ) -> Result<Item> {
        let mut given = zeros(symbolic.origins.items.len());
        for (number, entry) in entries.iter().enumerate() {
            given[symbolic.origins[number][0] as usize] =
                if symbolic.is_adjoint { entry.conj() } else { *entry };
        }
        let mut arrays = Arrays::zeroed(&symbolic.device, 1, |arena| arena.vector(dtype, given.len()))?;
        let values = *arrays;
        write_columns(&mut arrays, values, &[given])?;

        let given = Given { values, weights: values.submatrix(..0, ..0), damping: 0.0 };
        // SAFETY: the values lie in that memory.
        let factors = unsafe { Factors::new(symbolic, &given, vec![(&arrays.memory).into()], tolerance)? };
        Item::new(&Arc::new(factors), 0)
    }

    pub fn symbolic(&self) -> &Symbolic {
        &self.factors.symbolic
    }

    fn rule(&self) -> &Rule {
        &self.factors.rule
    }

    /// What a column of the caller's M is multiplied by in the factors.
    pub fn device_scale(&self, column: usize) -> f64 {
        self.scales[column] * self.overall_scale
    }

    fn longest(&self) -> f64 {
        self.lengths.iter().copied().fold(0.0, f64::max)
    }

    fn is_damped(&self) -> bool {
        self.factors.values.damping > 0.0
    }

    /// Whether there is a damping, and it is too small beside the longest column to add to the rank.
    fn is_damping_swamped(&self) -> bool {
        let least = self.rule().criteria.least_damping * self.longest();
        self.is_damped() && self.factors.values.damping * self.overall_scale <= least
    }

    /// A threshold as a length of each column.
    fn limits(&self, threshold: Threshold) -> Vec<f64> {
        let longest = self.longest();
        let unit = |&length: &f64| if threshold.is_of_longest { longest } else { length };
        self.lengths.iter().map(|length| threshold.fraction.max(LEAST_FRACTION) * unit(length)).collect()
    }

    /// Each entry of a column, with its row.
    fn column_entries(&self, column: usize) -> impl Iterator<Item = (usize, Complex64)> {
        let columns = &self.symbolic().columns;
        columns.range(column).map(|number| (columns.items[number] as usize, self.entries[number]))
    }

    /// Each entry of a row, with its column.
    fn row_entries(&self, row: usize) -> impl Iterator<Item = (usize, Complex64)> {
        self.symbolic().rows[row]
            .iter()
            .map(|&[number, column]| (column as usize, self.entries[number as usize]))
    }

    fn column(&self, column: usize) -> Vector {
        let mut dense = zeros(self.symbolic().shape[0]);
        self.column_entries(column).for_each(|(row, entry)| dense[row] = entry);
        dense
    }

    fn row_times(&self, row: usize, x: &[Complex64]) -> Complex64 {
        self.row_entries(row).map(|(column, entry)| entry * x[column]).sum()
    }

    /// An element of `M^H y`.
    fn column_dot(&self, column: usize, y: &[Complex64]) -> Complex64 {
        self.column_entries(column).map(|(row, entry)| entry.conj() * y[row]).sum()
    }

    fn times(&self, x: &[Complex64]) -> Vector {
        (0..self.symbolic().shape[0]).map(|row| self.row_times(row, x)).collect()
    }

    fn adjoint_times(&self, y: &[Complex64]) -> Vector {
        (0..self.symbolic().shape[1]).map(|column| self.column_dot(column, y)).collect()
    }

    /// Applies `change` to some columns of M, a few at a time.
    fn map_columns(
        &self,
        columns: &[usize],
        change: impl Fn(Vec<Vector>) -> Result<Vec<Vector>>,
    ) -> Result<Vec<Vector>> {
        let mut changed = vec![];
        for few in columns.chunks(self.vectors_a_pass()) {
            changed.extend(change(few.iter().map(|&column| self.column(column)).collect())?);
        }
        Ok(changed)
    }

    fn vectors_a_pass(&self) -> usize {
        (ELEMENTS_A_PASS / self.symbolic().shape.into_iter().fold(1, usize::max)).max(1)
    }
}
