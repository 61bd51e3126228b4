//! Orthogonal projections on a matrix's row space or range, which make a solution the shortest.

use std::sync::Arc;

use super::Item;
use super::basis::Basis;
use super::inverse::Inverse;
use super::null_space::null_space;
use super::vector::{Vector, add_multiple, dot, zeros};
use crate::sparse::symbolic::{DenseRows, Symbolic};
use crate::sparse::{Options, Pattern, Upper};
use crate::{Complex64, Error, Result};

/// A basis of up to this length times the square of its size takes the host a fraction of a second.
const SMALL_BASIS_WORK: usize = 1 << 26;
/// So few null vectors are worth forming at any length, as the other way may fill in far more than A did.
const FEW_NULL_VECTORS: usize = 32;

pub(super) enum Projection {
    /// Away from the span of a basis.
    Off(Basis),
    /// On to it.
    Onto(Basis),
    /// On to the span of some factored columns.
    Range(Arc<Inverse>),
}

fn is_small(length: usize, vectors: usize) -> bool {
    length.saturating_mul(vectors).saturating_mul(vectors) <= SMALL_BASIS_WORK
}

impl Projection {
    /// On to the span of M's columns.
    pub fn range(inverse: &Arc<Inverse>) -> Projection {
        let [rows, _] = inverse.item.symbolic().shape;
        // A basis holds up where the rows differ in size by more than the factors' precision.
        if !is_small(rows, inverse.live_columns().count()) {
            return Projection::Range(inverse.clone());
        }
        Projection::Onto(Basis::of(
            rows,
            inverse.live_columns().map(|column| inverse.item.column(column)).collect(),
        ))
    }

    /// On to the span of M's rows, which is away from its null space.
    pub fn row_space(inverse: &Inverse) -> Result<Projection> {
        let dead: Vec<usize> = inverse.dead_columns().collect();
        if dead.len() > FEW_NULL_VECTORS && !is_small(inverse.item.lengths.len(), dead.len()) {
            match factor_row_space(&inverse.item) {
                Err(Error::OutOfMemory { .. }) => {}
                other => return other.map(|inverse| Projection::Range(Arc::new(inverse))),
            }
        }
        null_space(inverse, &dead).map(Projection::Off)
    }

    pub fn apply(&self, mut vectors: Vec<Vector>) -> Result<Vec<Vector>> {
        match self {
            Projection::Off(basis) => vectors.iter_mut().for_each(|vector| basis.remove_from(vector)),
            Projection::Onto(basis) => {
                for vector in &mut vectors {
                    let mut part = zeros(vector.len());
                    basis.vectors.iter().for_each(|own| add_multiple(&mut part, dot(own, vector), own));
                    *vector = part;
                }
            }
            Projection::Range(inverse) => {
                let products = vectors.iter().map(|vector| inverse.item.adjoint_times(vector));
                vectors = inverse.solve_adjoint(products.collect())?;
            }
        }
        Ok(vectors)
    }
}

/// Factors the matrix whose columns are the adjoints of R's rows and of the dense rows.
fn factor_row_space(item: &Item) -> Result<Inverse> {
    let symbolic = item.symbolic();
    let r: Upper<Complex64> = item.upper()?;
    let mut rows = vec![];
    let mut columns = vec![];
    let mut values = vec![];
    let mut add = |row: usize, column: usize, value: Complex64| {
        rows.push(column);
        columns.push(row);
        values.push(value.conj());
    };
    for (&column, ends) in r.column_order.iter().zip(r.pointers.windows(2)) {
        (ends[0]..ends[1]).for_each(|at| add(r.rows[at], column, r.values[at]));
    }
    for (&dense_row, row) in symbolic.dense_rows.iter().zip(r.rank..) {
        item.row_entries(dense_row).for_each(|(column, entry)| add(row, column, entry));
    }

    let pattern =
        Pattern::triplets([symbolic.shape[1], r.rank + symbolic.dense_rows.len()], &rows, &columns)?;
    let second = Symbolic::new(&symbolic.device, &pattern, &Options::new(), false, DenseRows::SetAside)?;
    let entries: Vector = second.origins.items.iter().map(|&origin| values[origin as usize]).collect();
    // The caller checks what comes of the projection, whatever the status.
    let (inverse, _) =
        Inverse::settle(Item::factor(Arc::new(second), &entries, item.factors.dtype(), None)?)?;
    Ok(inverse)
}
