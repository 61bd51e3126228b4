//! The order of the columns, and the tree of which must be eliminated before which. faer finds both.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::perm::PermRef;
use faer::sparse::linalg::{colamd, qr};

use super::compressed::Compressed;
use crate::{Error, Result};

/// Columns in postorder: each node comes straight after its descendants.
pub(super) struct EliminationTree {
    /// The matrix's number for each node.
    pub columns: Vec<u32>,
    pub parents: Vec<Option<u32>>,
    /// The length of each node's row of R.
    pub counts: Vec<u32>,
}

/// Where each number stands in `order`.
pub(super) fn inverse(order: &[u32]) -> Vec<u32> {
    let mut places = vec![0; order.len()];
    order.iter().zip(0..).for_each(|(&number, place)| places[number as usize] = place);
    places
}

pub(super) fn colamd(matrix: &Compressed) -> Result<Vec<u32>> {
    let ([rows, columns], [pattern, _]) = (matrix.shape(), matrix.for_faer());
    let (mut order, mut places): (Vec<u32>, _) = ((0..columns as u32).collect(), vec![0; columns]);
    if matrix.columns.items.is_empty() {
        return Ok(order);
    }
    // A line is dense past 10 sqrt(n) entries, as in the original. faer takes a fraction of n.
    let dense = |count: usize| 10.0 / (count as f64).sqrt();
    let control =
        colamd::Control { dense_row: dense(columns), dense_col: dense(rows.min(columns)), aggressive: true };
    let mut scratch = MemBuffer::new(colamd::order_scratch::<u32>(rows, columns, matrix.columns.items.len()));
    colamd::order(&mut order, &mut places, pattern, control, MemStack::new(&mut scratch))
        .map_err(|error| Error::library("COLAMD", error.to_string()))?;
    Ok(order)
}

impl EliminationTree {
    pub fn new(matrix: &Compressed, order: &[u32]) -> EliminationTree {
        let ([m, n], [pattern, transpose], places) = (matrix.shape(), matrix.for_faer(), inverse(order));
        let permutation = Some(PermRef::new_checked(order, &places, n));
        let needs = qr::col_etree_scratch::<u32>(m, n)
            .or(qr::postorder_scratch::<u32>(n))
            .or(qr::column_counts_aat_scratch::<u32>(n, m));
        let mut scratch = MemBuffer::new(needs);
        let stack = MemStack::new(&mut scratch);
        let [mut parents, mut postorder, mut counts, mut first_columns] =
            [n, n, n, m].map(|len| vec![0; len]);
        let tree = qr::col_etree(pattern, permutation, &mut parents, stack);
        qr::postorder(&mut postorder, tree, stack);
        qr::column_counts_ata(
            &mut counts,
            &mut first_columns,
            transpose,
            permutation,
            tree,
            &postorder,
            stack,
        );

        let (nodes, parents) = (inverse(&postorder), tree.into_inner());
        let visits = || postorder.iter().map(|&place| place as usize);
        EliminationTree {
            columns: visits().map(|place| order[place]).collect(),
            parents: visits().map(|place| usize::try_from(parents[place]).ok().map(|up| nodes[up])).collect(),
            counts: visits().map(|place| counts[place]).collect(),
        }
    }
}
