//! Choosing a job's kernels without launching them.

use std::ops::RangeInclusive;

use kernsmith_codegen::gemm::{Choice, Constants, Product};

use super::task::Task;
use super::{Format, Gating, Job};
use crate::planning::{SkuSet, plan_target, tell_of_launches};
use crate::sequence::Sequence;
use crate::shapes::for_each_telling_shape;
use crate::{DType, OpError, Precision, Result, Sku, Target};

/// How far into a range every size is tried.
const TRIED_SIZES: usize = 1 << 16;

impl Job<'_> {
    /// Checks the operands and chooses the kernels for their device, but neither compiles nor launches them.
    ///
    /// On sm_90 a planned product has N and K as constants, so its kernel is not the one that [`Job::run`] takes.
    pub fn plan(&self) -> Result<Plan> {
        self.plan_for(plan_target(&self.args)?)
    }

    /// Does [`Job::plan`] for any target. A product's kernels differ between sm_90 and the rest.
    pub fn plan_for(&self, target: Target) -> Result<Plan> {
        let outline = self.outline()?;
        let choice = self.choose(target, Some(Constants::BOTH))?;
        let unplanned = self.choose(target, None)?;
        let mut skus = SkuSet::default();
        let workspace_size = self.describe(&self.args, choice, Sequence::listing(&mut skus, target))?;
        let math = choice.map(|choice| self.with_product(|product| Ok(product.math(choice)))).transpose()?;
        let precision = Precision {
            math: math.unwrap_or(DType::F32),
            accumulator: math.map(|_| DType::F32),
            repeatable: true,
        };
        Ok(Plan { outline, choice, unplanned, target, skus: skus.skus, workspace_size, precision })
    }

    /// Checks the operands too.
    fn outline(&self) -> Result<Outline> {
        self.check()?;
        if self.task != Task::Product {
            return Ok(Outline::Conversion(self.task));
        }
        self.with_product(|Product { a, b, d, .. }| {
            Ok(Outline::Product {
                formats: [a.format, b.format, d.format],
                n: b.shape[1],
                k: b.shape[2],
                gating: self.gating,
                portable: self.portable,
            })
        })
    }
}

/// What a plan holds a job to.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Outline {
    Conversion(Task),
    Product { formats: [Format; 3], n: usize, k: usize, gating: Option<Gating>, portable: bool },
}

/// A job with its operands checked and its kernels chosen by the default rules.
///
/// It belongs to no stream, so any number of threads and streams can share one, each with its own workspace.
#[derive(Clone, Debug)]
pub struct Plan {
    outline: Outline,
    choice: Option<Choice>,
    /// What [`Job::run`] takes, which a bundle may have in place of `choice`.
    unplanned: Option<Choice>,
    target: Target,
    skus: Vec<Sku>,
    workspace_size: usize,
    precision: Precision,
}

tell_of_launches! {
    Plan,
    /// How it computes. A product's `math` is what tensor cores multiply.
}

impl Plan {
    /// Runs a job of the planned kind on the planned target. A product must have the planned formats, N, K,
    /// gating and [portability](super::Matmul::portable), and gets the planned tiles whatever its M. If its output has a scalar or a
    /// tensor scale, it must have a `d_scale` exactly if the planned one did.
    ///
    /// More rows may need more workspace, and another epilogue or layout needs kernels that the plan does not list.
    pub fn run(&self, job: Job) -> Result<()> {
        let device = job.device()?;
        let target = device.target();
        if job.outline()? != self.outline || target != self.target {
            let reason = format!(
                "the plan is for another kind of job, other formats, N, K or gating, or not for {target}"
            );
            return Err(OpError::misuse(job.task.name(), reason).into());
        }
        let choice = job.or_bundled(device, self.choice, [Ok(self.unplanned)])?;
        job.start(choice, false)
    }
}

/// Every kernel that [`Job::run`] can need on `target` while some sizes vary over `ranges`, as
/// [`Op::reachable`](crate::Op::reachable) lists an op's.
///
/// It tries the first 2^16 sizes of a range and the last few. That covers any range of M, unless there are groups or a
/// bias gradient. Cut other ranges to that length.
///
/// ```
/// use kernsmith::Target;
/// use kernsmith::gemm::{Format, Matrix, matmul, reachable};
///
/// let skus = reachable(Target::sm(90), [1..=4096], |sizes| {
///     let x = Matrix::described(Format::FP8_VEC128, [sizes[0], 7168])?;
///     let w = Matrix::described(Format::FP8_BLOCK128, [2048, 7168])?;
///     Ok(matmul(x, w).to(Matrix::described("bf16".parse()?, [sizes[0], 2048])?))
/// })?;
/// assert!(skus.len() <= 9); // at most one for each power of two from 16 on
/// # Ok::<(), kernsmith::Error>(())
/// ```
pub fn reachable<'a>(
    target: Target,
    ranges: impl AsRef<[RangeInclusive<usize>]>,
    mut describe: impl FnMut(&[usize]) -> Result<Job<'a>>,
) -> Result<Vec<Sku>> {
    let mut reached = SkuSet::default();
    // N and K never settle, so sizes count from the start of their range.
    let (ranges, mut sizes) = (ranges.as_ref(), vec![]);
    let from_zero = |range: &RangeInclusive<usize>| match range.is_empty() {
        true => range.clone(),
        false => 0..=range.end() - range.start(),
    };
    for_each_telling_shape(&ranges.iter().map(from_zero).collect::<Vec<_>>(), TRIED_SIZES, |steps| {
        sizes.clear();
        sizes.extend(ranges.iter().zip(steps).map(|(range, step)| range.start() + step));
        let job = describe(&sizes)?;
        job.describe(&job.args, job.choose(target, None)?, Sequence::listing(&mut reached, target)).map(drop)
    })?;
    Ok(reached.skus)
}
