//! The kernels of `templates/sparse/`.

mod fronts;
mod items;
mod members;

pub use fronts::{
    Factoring, Group, Height, STRIP, back_substitute, factor_fronts, forward_substitute, reflect_fronts,
};
pub use items::{
    Criteria, Given, PROBES, assess, confirm, gather_values, residual, scale_sides, sum_dead,
    unscale_solutions,
};
pub use members::{DISPLACED, Factors, Pattern, Threshold, Tree, Values, Verdicts};

use super::LinalgKernel;
use crate::dtype::DType;
use crate::kernel::Target;

/// Every kernel that any pattern can need, with no operands.
pub fn kernels(dtype: DType, target: Target) -> impl Iterator<Item = LinalgKernel> {
    items::kernels(dtype).chain(fronts::kernels(dtype, target))
}
