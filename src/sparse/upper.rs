//! R in the host's memory.

use kernsmith_codegen::linalg::sparse::STRIP;

use super::analysis::Symbolic;
use super::compressed::Lists;
use super::elimination::inverse;
use crate::Element;

/// One item's R in compressed columns, with the permutations that tie it to the factored matrix.
///
/// Row `i` and column `j` of R are row `row_order[i]` and column `column_order[j]` of Q^H times that matrix. R is
/// upper triangular, with a real diagonal, and zero from row `rank` on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Upper<T> {
    /// The number of live columns.
    pub rank: usize,
    /// The entries of column `j` are those from `pointers[j]` up to `pointers[j + 1]`.
    pub pointers: Vec<usize>,
    /// Each entry's row, ascending in each column.
    pub rows: Vec<usize>,
    /// Each entry's value. None is zero.
    pub values: Vec<T>,
    /// The rows of the live columns, and then the rest, ascending.
    pub row_order: Vec<usize>,
    /// The live columns and then the dead ones, each in the order that the analysis chose or was given.
    pub column_order: Vec<usize>,
}

impl<T: Element + Default> Upper<T> {
    /// `stored` and `pivot_rows` are as `Factors` in tree.cuh has them.
    pub(super) fn new(symbolic: &Symbolic, stored: &[T], pivot_rows: &[i32]) -> Upper<T> {
        let Symbolic { tables, shape: [m, n], order, .. } = symbolic;
        let pivot_row = |column: &u32| usize::try_from(pivot_rows[*column as usize]).ok();
        let mut row_order: Vec<usize> = order.iter().filter_map(pivot_row).collect();
        let (rank, mut is_used) = (row_order.len(), vec![false; *m]);
        row_order.iter().for_each(|&row| is_used[row] = true);
        row_order.extend((0..*m).filter(|&row| !is_used[row]));
        let mut column_order = order.clone();
        column_order.sort_by_key(|column| pivot_row(column).is_none());
        let places = inverse(&column_order);

        // The rows are taken in order, so each column's come out ascending.
        let mut homes = vec![(0, 0); *n];
        for (number, front) in tables.fronts.iter().enumerate() {
            let pivots = &tables.columns[front.columns.range()][..front.pivots as usize];
            pivots.iter().enumerate().for_each(|(pivot, &column)| homes[column as usize] = (number, pivot));
        }
        let entries = column_order[..rank].iter().enumerate().flat_map(|(row, &column)| {
            let (number, pivot) = homes[column as usize];
            let front = &tables.fronts[number];
            let columns = tables.columns[front.columns.range()].iter().enumerate().skip(pivot);
            let places = &places;
            columns.filter_map(move |(j, &column)| {
                let strip = &tables.strips[front.strips.range().start + j / STRIP];
                let [height, _] = front.r_shape(strip.left as usize);
                let value = stored[strip.r as usize + j % STRIP * height + pivot];
                (value != T::default()).then_some((places[column as usize], (row, value)))
            })
        });

        let columns = Lists::dealt(*n, entries);
        let (rows, values) = columns.items.into_iter().unzip();
        let widened = |numbers: Vec<u32>| numbers.into_iter().map(|number| number as usize).collect();
        Upper {
            rank,
            pointers: widened(columns.starts),
            rows,
            values,
            row_order,
            column_order: widened(column_order),
        }
    }
}
