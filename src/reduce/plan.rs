//! Choosing a reduction's kernels without launching them.

use std::ops::RangeInclusive;

use kernsmith_codegen::layout::Shape;
use kernsmith_codegen::reduce::Reduction;

use super::{Description, Prepared, Reduce};
use crate::planning::{SkuSet, for_each_telling_shape, plan_target};
use crate::{Arg, DType, Layout, LayoutError, OpError, Precision, Result, Sku};

/// A reduction with its operands checked and its kernels chosen.
///
/// It belongs to no stream, so any number of threads and streams can share one, each with its own workspace.
#[derive(Clone, Debug)]
pub struct Plan {
    description: Description,
    input_shape: Shape,
    input_dtypes: Vec<DType>,
    shape: Shape,
    dtype: DType,
    skus: Vec<Sku>,
    workspace_size: usize,
    precision: Precision,
}

impl<T> Reduce<'_, T> {
    /// Checks the operands and chooses the kernels for a contiguous result, but neither compiles nor launches them.
    pub fn plan(&self) -> Result<Plan> {
        let mut reached = SkuSet::default();
        let (prepared, workspace_size) = self.survey(&mut reached)?;
        Ok(Plan {
            description: self.description.clone(),
            input_shape: prepared.input_shape().iter().copied().collect(),
            input_dtypes: self.args.iter().map(Arg::dtype).collect(),
            shape: prepared.result_shape(),
            dtype: prepared.result_dtype(),
            skus: reached.skus,
            workspace_size,
            precision: prepared.precision(),
        })
    }

    /// Adds its kernels to `reached`, and finds the size of its workspace.
    fn survey(&self, reached: &mut SkuSet) -> Result<(Prepared<'_>, usize)> {
        let (prepared, target) = (Prepared::new(&self.description, &self.args)?, plan_target(&self.args)?);
        let out = Arg::described(prepared.result_dtype(), Layout::contiguous(prepared.result_shape())?);
        let workspace_size = prepared.with_passes(
            &self.args,
            &out,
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
pub fn reachable<'a, T>(
    ranges: impl AsRef<[RangeInclusive<usize>]>,
    mut describe: impl FnMut(&[usize]) -> Result<Reduce<'a, T>>,
) -> Result<Vec<Sku>> {
    let mut reached = SkuSet::default();
    for_each_telling_shape(ranges.as_ref(), Reduction::SETTLED_SIZE, |sizes| {
        describe(sizes)?.survey(&mut reached).map(drop)
    })?;
    Ok(reached.skus)
}

impl Plan {
    /// The kernels, in the order of their launches.
    pub fn skus(&self) -> &[Sku] {
        &self.skus
    }

    /// The result's shape.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The result's dtype.
    pub fn result_dtype(&self) -> DType {
        self.dtype
    }

    /// The bytes of scratch memory that a run needs.
    pub fn workspace_size(&self) -> usize {
        self.workspace_size
    }

    /// How it computes.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// Runs it on inputs of the planned dtypes and shape. Without a workspace it allocates one if it must.
    pub fn run<'a>(
        &self,
        mut inputs: impl AsMut<[Arg<'a>]>,
        out: Arg<'a>,
        workspace: Option<Arg<'a>>,
    ) -> Result<()> {
        let (inputs, name) = (inputs.as_mut(), self.description.combine.name());
        OpError::check_arity(name, self.input_dtypes.len(), inputs.len())?;
        inputs.iter().zip(&self.input_dtypes).try_for_each(|(input, &planned)| {
            OpError::check_dtype(name, "an input", planned, input.dtype())
        })?;
        let prepared = Prepared::new(&self.description, inputs)?;
        LayoutError::check_shape(&self.input_shape, prepared.input_shape())?;
        prepared.run(inputs, out, workspace)
    }
}
