//! Choosing a reduction's kernels without launching them.

use std::ops::RangeInclusive;

use kernsmith_codegen::layout::Shape;
use kernsmith_codegen::reduce::Reduction;

use super::{Description, Job, Prepared, Reduce};
use crate::planning::{SkuSet, plan_target, tell_of_launches};
use crate::shapes::for_each_telling_shape;
use crate::{Arg, DType, Layout, OpError, Precision, Result, Sku};

/// A reduction with its operands checked and its kernels chosen.
///
/// It belongs to no stream, so any number of threads and streams can share one, each with its own workspace.
#[derive(Clone, Debug)]
pub struct Plan {
    outline: Outline,
    shape: Shape,
    dtype: DType,
    skus: Vec<Sku>,
    workspace_size: usize,
    precision: Precision,
}

/// What a plan holds a job to: its ops' digests, its axes, and its inputs' dtypes and shape.
type Outline = ([Option<[u8; 16]>; 2], Shape, Vec<DType>, Shape);

fn outline(prepared: &Prepared, args: &[Arg]) -> Outline {
    (
        [prepared.map, Some(prepared.combine)].map(|program| Some(program?.digest)),
        prepared.folded_axes().collect(),
        args.iter().map(Arg::dtype).collect(),
        prepared.input_shape().iter().copied().collect(),
    )
}

impl<T, Outputs> Reduce<'_, T, Outputs> {
    /// Does [`Job::plan`] for a contiguous output that need not exist yet.
    pub fn plan(&self) -> Result<Plan> {
        self.description.plan(&self.args, None)
    }
}

impl Job<'_> {
    /// Checks the operands and chooses the kernels, but neither compiles nor launches them.
    pub fn plan(&self) -> Result<Plan> {
        self.description.plan(&self.args, Some(&self.out))
    }
}

impl Description {
    fn plan(&self, args: &[Arg], out: Option<&Arg>) -> Result<Plan> {
        let mut reached = SkuSet::default();
        let (prepared, workspace_size) = self.survey(args, out, &mut reached)?;
        Ok(Plan {
            outline: outline(&prepared, args),
            shape: prepared.result_shape(),
            dtype: out.map_or(prepared.result_dtype(), Arg::dtype),
            skus: reached.skus,
            workspace_size,
            precision: prepared.precision(),
        })
    }

    /// Adds its kernels to `reached`, and finds the size of its workspace.
    fn survey(&self, args: &[Arg], out: Option<&Arg>, reached: &mut SkuSet) -> Result<(Prepared<'_>, usize)> {
        let (prepared, target) = (Prepared::new(self, args)?, plan_target(args)?);
        let contiguous =
            Arg::described(prepared.result_dtype(), Layout::contiguous(prepared.result_shape())?);
        let out = out.unwrap_or(&contiguous);
        let workspace_size = prepared.with_passes(
            args,
            out,
            |_| Ok(0),
            |passes, bytes| {
                passes
                    .iter()
                    .try_for_each(|(pass, _)| pass.with_kernel(|kernel| reached.add(kernel, target)))?;
                Ok(bytes)
            },
        )?;
        Ok((prepared, workspace_size))
    }
}

/// Every kernel that a reduction can need while some sizes vary over `ranges`, as [`Op::reachable`](crate::Op::reachable)
/// lists an op's. Here a range counts for up to 2^20 sizes.
pub fn reachable<'a, T, Outputs>(
    ranges: impl AsRef<[RangeInclusive<usize>]>,
    mut describe: impl FnMut(&[usize]) -> Result<Reduce<'a, T, Outputs>>,
) -> Result<Vec<Sku>> {
    let mut reached = SkuSet::default();
    for_each_telling_shape(ranges.as_ref(), Reduction::SETTLED_SIZE, |sizes| {
        let Reduce { description, args, .. } = describe(sizes)?;
        description.survey(&args, None, &mut reached).map(drop)
    })?;
    Ok(reached.skus)
}

tell_of_launches! {
    Plan,
    /// How it computes.
}

impl Plan {
    /// The result's shape.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The result's dtype.
    pub fn result_dtype(&self) -> DType {
        self.dtype
    }

    /// Runs a job of the planned ops, axes, dtypes and shape.
    pub fn run(&self, job: Job) -> Result<()> {
        let prepared = Prepared::new(&job.description, &job.args)?;
        if outline(&prepared, &job.args) != self.outline {
            return Err(OpError::misuse(
                prepared.name(),
                "the plan is for another op, other axes, or another dtype or shape",
            )
            .into());
        }
        job.run()
    }
}
