//! R in the host's memory.

use kernsmith_codegen::linalg::sparse::{DISPLACED, STRIP};
use kernsmith_codegen::value::Exact;
use kernsmith_runtime::memory::check_host_room;

use super::compressed::Lists;
use super::elimination::inverse;
use super::item::{Item, Vector};
use crate::{Complex64, Element, Error, Result};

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

impl Item {
    pub(super) fn upper<T: Element + Default>(&self) -> Result<Upper<T>> {
        let symbolic = self.symbolic();
        let tables = &symbolic.tree.tables;
        let [m, n] = symbolic.shape;
        let pivot_rows = self.pivot_rows()?;
        let pivot_row = |column: &u32| usize::try_from(pivot_rows[*column as usize]).ok();

        let mut row_order: Vec<usize> = symbolic.tree.order.iter().filter_map(pivot_row).collect();
        let rank = row_order.len();
        let mut column_order = symbolic.tree.order.clone();
        column_order.sort_by_key(|column| pivot_row(column).is_none());
        let places = inverse(&column_order);

        let displaced: Vec<usize> = (0..n).filter(|&column| pivot_rows[column] == DISPLACED).collect();
        let most_entries = tables.r + rank * displaced.len();
        if u32::try_from(most_entries).is_err() {
            return Err(Error::unsupported("R is too large to copy out"));
        }
        check_host_room(most_entries * 2 * size_of::<(usize, Complex64)>())?;
        let stored = self.stored_r()?;
        let completed = self.reflected_columns(&displaced, &row_order)?;

        // The front of each column, and which of its pivots it is.
        let mut homes = vec![(0, 0); n];
        for (number, front) in tables.fronts.iter().enumerate() {
            let pivots = &tables.columns[front.columns.range()][..front.pivots as usize];
            pivots.iter().enumerate().for_each(|(pivot, &column)| homes[column as usize] = (number, pivot));
        }
        let stored = &stored;
        // The rows are taken in order, so each column's come out ascending.
        let kept = column_order[..rank].iter().enumerate().flat_map(|(row, &column)| {
            let (number, pivot) = homes[column as usize];
            let front = &tables.fronts[number];
            let columns = tables.columns[front.columns.range()].iter().enumerate().skip(pivot);
            columns.map(move |(j, &column)| {
                let strip = &tables.strips[front.strips.range().start + j / STRIP];
                let [height, _] = front.r_shape(strip.left as usize);
                let value = stored[strip.r as usize + j % STRIP * height + pivot];
                (row, column as usize, value.unscale(self.device_scale(column as usize)))
            })
        });
        let kept = kept.filter(|&(_, column, _)| pivot_rows[column] != DISPLACED);
        let completed = displaced.iter().zip(&completed).flat_map(|(&column, values): (_, &Vector)| {
            values.iter().enumerate().map(move |(row, value)| (row, column, value / self.overall_scale))
        });
        let entries = kept.chain(completed).filter_map(|(row, column, value)| {
            let value = T::from_exact_value(Exact::Complex(value.re, value.im));
            (value != T::default()).then_some((places[column], (row, value)))
        });
        let columns = Lists::dealt(n, entries);

        let mut is_used = vec![false; m];
        row_order.iter().for_each(|&row| is_used[row] = true);
        row_order.extend((0..m).filter(|&row| !is_used[row]));
        let (rows, values) = columns.items.into_iter().unzip();
        let widened = |numbers: Vec<u32>| numbers.into_iter().map(|number| number as usize).collect();
        Ok(Upper {
            rank,
            pointers: widened(columns.starts),
            rows,
            values,
            row_order,
            column_order: widened(column_order),
        })
    }
}
