//! The tree of which columns must be eliminated before which. faer finds it.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::perm::PermRef;
use faer::sparse::SymbolicSparseColMatRef;
use faer::sparse::linalg::qr;

use super::compressed::{Compressed, Lists};

/// The parent of a root, and the leader of an empty row. As a signed index, it is faer's too.
pub(super) const NONE: u32 = u32::MAX;

/// Columns in postorder: each node comes straight after its descendants.
pub(super) struct EliminationTree {
    /// The matrix's number for each node.
    pub columns: Vec<u32>,
    pub parents: Vec<u32>,
    /// The length of each node's row of R.
    pub counts: Vec<u32>,
    /// The first node of each row. Its others are all ancestors of that.
    pub leaders: Vec<u32>,
}

/// Where each number stands in `order`.
pub(super) fn inverse(order: &[u32]) -> Vec<u32> {
    let mut places = vec![0; order.len()];
    order.iter().zip(0..).for_each(|(&number, place)| places[number as usize] = place);
    places
}

/// Leaves [`NONE`] as it is.
pub(super) fn look_up(table: &[u32], index: u32) -> u32 {
    if index == NONE { NONE } else { table[index as usize] }
}

impl EliminationTree {
    pub fn new(matrix: &Compressed, order: &[u32]) -> EliminationTree {
        EliminationTree::counted(matrix, order, None)
    }

    /// The same, but sooner if the ordering has found the `counts` on its way.
    pub fn counted(matrix: &Compressed, order: &[u32], counts: Option<Vec<u32>>) -> EliminationTree {
        let [m, n] = matrix.shape();
        let places = inverse(order);
        let permutation = Some(PermRef::new_checked(order, &places, n));
        let needs = qr::col_etree_scratch::<u32>(m, n)
            .or(qr::postorder_scratch::<u32>(n))
            .or(qr::column_counts_aat_scratch::<u32>(n, m));
        let mut scratch = MemBuffer::new(needs);
        let stack = MemStack::new(&mut scratch);
        let mut parents = vec![0; n];
        let mut postorder = vec![0; n];
        let tree = qr::col_etree(for_faer(&matrix.columns, m), permutation, &mut parents, stack);
        qr::postorder(&mut postorder, tree, stack);
        let counts = counts.unwrap_or_else(|| {
            let mut counts = vec![0; n];
            let transpose = for_faer(&matrix.rows, n);
            qr::column_counts_ata(
                &mut counts,
                &mut vec![0; m],
                transpose,
                permutation,
                tree,
                &postorder,
                stack,
            );
            counts
        });

        let nodes = inverse(&postorder);
        let leader =
            |row| matrix.rows[row].iter().map(|&column| places[column as usize]).fold(NONE, u32::min);
        let visits = || postorder.iter().map(|&place| place as usize);
        EliminationTree {
            columns: visits().map(|place| order[place]).collect(),
            parents: visits().map(|place| look_up(&nodes, parents[place])).collect(),
            counts: visits().map(|place| counts[place]).collect(),
            leaders: (0..m).map(|row| look_up(&nodes, leader(row))).collect(),
        }
    }
}

fn for_faer(lines: &Lists<u32>, length: usize) -> SymbolicSparseColMatRef<'_, u32> {
    SymbolicSparseColMatRef::new_checked(length, lines.count(), &lines.starts, None, &lines.items)
}
