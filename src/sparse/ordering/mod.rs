//! The order of the columns, and the tree of fronts that follows from it.

mod colamd;
mod cost;
mod dissection;
mod halving;

use super::compressed::Compressed;
use super::elimination::EliminationTree;
use super::fronts::Fronts;
use super::pattern::{check_length, indices};
use super::schedule::Schedule;
use super::tables::Tables;
use crate::{OpError, Result};

/// The order in which columns are eliminated. It decides the fill, and which of some dependent columns are dead.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ordering {
    /// COLAMD's order, or a dissection if that is predicted to be faster by more than it takes to find. It depends
    /// on the pattern alone.
    #[default]
    Automatic,
    /// Column approximate minimum degree, which keeps the fill low.
    Colamd,
    /// Nested dissection of the graph of `M^H M`. It takes far longer to find than COLAMD's order, and is faster to
    /// factor for large meshes.
    NestedDissection,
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
        let stated = match &options.ordering {
            Ordering::Natural => Some((0..columns as u32).collect()),
            Ordering::Given(order) => Some(permutation(order, columns)?),
            _ => None,
        };
        let fronts = match (&stated, &options.ordering) {
            (Some(order), _) => fronts_of(matrix, order),
            (None, Ordering::Colamd) => Fronts::new(matrix, colamd::tree(matrix)),
            (None, Ordering::NestedDissection) => fronts_of(matrix, &dissection::order(matrix)?),
            (None, _) => fastest(matrix),
        };
        let tables = Tables::new(matrix, &fronts)?;
        let schedule = Schedule::new(&fronts, &tables);
        Ok(Tree { order: stated.unwrap_or(fronts.columns), tables, schedule })
    }
}

fn fronts_of(matrix: &Compressed, order: &[u32]) -> Fronts {
    Fronts::new(matrix, EliminationTree::new(matrix, order))
}

/// Starts from COLAMD's order, and tries each other one that may save more in one factoring than it takes to find.
fn fastest(matrix: &Compressed) -> Fronts {
    let mut best = Fronts::new(matrix, colamd::tree(matrix));
    if cost::halving_may_repay(matrix, &best) {
        let halved = fronts_of(matrix, &halving::order(matrix, &best));
        best = cost::faster(best, halved);
    }
    // If there is no room for the graph, the order in hand still serves.
    if cost::dissection_may_repay(matrix, &best)
        && let Ok(order) = dissection::order(matrix)
    {
        best = cost::faster(best, fronts_of(matrix, &order));
    }
    best
}

/// The most entries that a line of this length can have and not be dense, by COLAMD's rule.
fn dense_limit(length: usize) -> usize {
    (100 * length).isqrt().max(16)
}

fn permutation(order: &[usize], columns: usize) -> Result<Vec<u32>, OpError> {
    check_length("ordering", order.len(), columns, "one for each column of the factored matrix")?;
    let order = indices("ordering", order, columns)?;
    let mut is_taken = vec![false; columns];
    match order.iter().position(|&column| std::mem::replace(&mut is_taken[column as usize], true)) {
        Some(at) => {
            Err(OpError::bad_index("ordering", at, order[at], "not repeat an earlier one".to_owned()))
        }
        None => Ok(order),
    }
}
