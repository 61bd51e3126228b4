//! The order of the columns, and the tree of fronts that follows from it.

use super::compressed::Compressed;
use super::elimination::{EliminationTree, colamd};
use super::fronts::Fronts;
use super::pattern::{check_length, indices};
use super::schedule::Schedule;
use super::tables::Tables;
use crate::{OpError, Result};

/// The order in which columns are eliminated. It decides the fill, and which of some dependent columns are dead.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ordering {
    /// Column approximate minimum degree, which keeps the fill low.
    #[default]
    Colamd,
    /// As they stand.
    Natural,
    /// These columns of the factored matrix, first to last.
    Given(Vec<usize>),
}

/// How to analyse a pattern.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    ordering: Ordering,
}

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// Orders the columns in this way.
    pub fn ordering(self, ordering: Ordering) -> Options {
        Options { ordering }
    }
}

/// The fronts of a pattern, and their launches.
pub(super) struct Tree {
    /// The columns as they were asked for. The fronts have an order that gives the same R.
    pub order: Vec<u32>,
    pub tables: Tables,
    pub schedule: Schedule,
}

impl Tree {
    pub fn new(matrix: &Compressed, options: &Options) -> Result<Tree> {
        let [_, columns] = matrix.shape();
        let order = match &options.ordering {
            Ordering::Colamd => colamd(matrix)?,
            Ordering::Natural => (0..columns as u32).collect(),
            Ordering::Given(order) => permutation(order, columns)?,
        };
        let tree = EliminationTree::new(matrix, &order);
        let fronts = Fronts::new(matrix, &tree);
        let tables = Tables::new(matrix, &tree, &fronts)?;
        let schedule = Schedule::new(&fronts.outlines, &tables);
        Ok(Tree { order, tables, schedule })
    }
}

fn permutation(order: &[usize], columns: usize) -> Result<Vec<u32>, OpError> {
    check_length("ordering", order.len(), columns, "one for each column of the factored matrix")?;
    let (order, mut is_taken) = (indices("ordering", order, columns)?, vec![false; columns]);
    match order.iter().position(|&column| std::mem::replace(&mut is_taken[column as usize], true)) {
        Some(at) => {
            Err(OpError::bad_index("ordering", at, order[at], "not repeat an earlier one".to_owned()))
        }
        None => Ok(order),
    }
}
