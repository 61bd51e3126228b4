//! The kernels of `templates/linalg/lstsq/`: those that reduce a least-squares problem to a triangle, and those that
//! find its rank and solve it.

mod rank;
mod reduce;

pub use rank::{Decomposition, Outputs, RankRule, Teams, scratch};
pub use reduce::{
    Balanced, Source, balance_columns, find_misfit, leaf_rows, measure_columns, measure_misfit, stack_leaves,
};
