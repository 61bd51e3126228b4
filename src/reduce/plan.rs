//! Choosing a reduction's kernels without launching them.

use std::ops::RangeInclusive;

use super::{Call, Job, Prepared, Reduce};
use crate::family::{self, reachable_on};
use crate::{Arg, DType, Layout, Result, Sku};

/// A reduction with its operands checked and its kernels chosen. It runs any job of the planned ops, axes, and dtypes
/// and shape of the inputs.
pub type Plan = family::Plan<Call>;

impl<'a, T, Outputs> Reduce<'a, T, Outputs> {
    /// Does [`Job::plan`] for a contiguous output that need not exist yet.
    pub fn plan(&self) -> Result<Plan> {
        self.to_plan_with()?.plan()
    }

    /// A job that is never run, whose output is described.
    fn to_plan_with(&self) -> Result<Job<'a>> {
        let prepared = Prepared::new(&self.call, &self.args)?;
        let layout = Layout::contiguous(prepared.result_shape())?;
        let outputs = prepared.result_dtypes().iter().map(|&dtype| Arg::described(dtype, layout));
        // SAFETY: nothing is launched with them.
        let inputs = self.args.iter().map(|arg| unsafe { arg.duplicate() });
        Ok(Job::new(self.call.clone(), inputs.chain(outputs).collect::<Vec<_>>()))
    }
}

/// Every kernel that a reduction can need while some sizes vary over `ranges`, as [`Op::reachable`](crate::Op::reachable)
/// lists an op's. Here a range counts for up to 2^20 sizes.
pub fn reachable<'a, T, Outputs>(
    ranges: impl AsRef<[RangeInclusive<usize>]>,
    mut describe: impl FnMut(&[usize]) -> Result<Reduce<'a, T, Outputs>>,
) -> Result<Vec<Sku>> {
    reachable_on(None, ranges.as_ref(), |sizes| describe(sizes)?.to_plan_with())
}

impl Plan {
    /// The result's shape.
    pub fn shape(&self) -> &[usize] {
        self.planned().operands.last().and_then(Arg::layout).map_or(&[], Layout::shape)
    }

    /// The result's dtype, or the last one's if there are several.
    pub fn result_dtype(&self) -> DType {
        self.dtypes()[self.dtypes().len() - 1]
    }
}
