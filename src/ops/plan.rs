//! Choosing a kernel without launching it.

use std::ops::RangeInclusive;

use super::Op;
use crate::family::{self, Job, Role, Runnable, reachable_on};
use crate::{Arg, Compiler, Config, DType, Layout, Result, Sku, Target};

/// An op with its operands checked and its kernel chosen.
///
/// Its [`run`](family::Plan::run) takes arguments and outputs as [`Op::run`] does, of the planned dtypes and shapes.
/// They get the planned kernel if they also lie in memory as the planned ones did, unless the tuner finds a faster one.
pub type Plan = family::Plan<Op>;

impl Op {
    /// Checks the arguments and chooses the kernel, but neither compiles nor launches it.
    ///
    /// Outputs may follow the arguments; otherwise they are taken to be new tensors. With [`Arg::described`]
    /// no device is needed, and the plan's target is the host.
    pub fn plan<'a>(&self, args: impl AsRef<[Arg<'a>]>) -> Result<Plan> {
        self.to_plan_with(args.as_ref())?.plan()
    }

    /// Every kernel that this op can need while some sizes vary over `ranges`, so that warming or bundling
    /// them is known to be complete. `describe` gives the arguments for one size from each range.
    ///
    /// Up to 2^26 combinations are tried, where a range counts for at most 4,130 sizes, or 131,110 for a row op. Axes that are
    /// [fixed](Layout::fix) must not vary.
    ///
    /// ```
    /// use kernsmith::{Arg, DType, Layout, catalog::add};
    ///
    /// let skus = add::op().reachable([1..=4096], |sizes| {
    ///     let operand = |shape: &[usize]| Ok::<_, kernsmith::Error>(Arg::described(DType::F16, Layout::contiguous(shape)?));
    ///     Ok([operand(&[sizes[0], 512])?, operand(&[512])?])
    /// })?;
    /// assert_eq!(skus.len(), 2); // one row needs no broadcast
    /// # Ok::<(), kernsmith::Error>(())
    /// ```
    pub fn reachable<'a, A: AsRef<[Arg<'a>]>>(
        &self,
        ranges: impl AsRef<[RangeInclusive<usize>]>,
        mut describe: impl FnMut(&[usize]) -> Result<A>,
    ) -> Result<Vec<Sku>> {
        reachable_on(None, ranges.as_ref(), |sizes| self.to_plan_with(describe(sizes)?.as_ref()))
    }

    /// A job that is never run. Its outputs are described, if `args` have none.
    fn to_plan_with<'a>(&self, args: &[Arg<'a>]) -> Result<Job<'a, Op>> {
        // SAFETY: nothing is launched with them.
        let mut operands: Vec<Arg> = args.iter().map(|arg| unsafe { arg.duplicate() }).collect();
        if args.len() <= self.parameters().count() {
            for (dtype, shape) in self.results(args)? {
                operands.push(Arg::described(dtype, Layout::contiguous(shape)?));
            }
        }
        Ok(self.job(operands))
    }
}

impl Plan {
    /// The kernel. An expression that calls row ops may have several, and [`skus`](family::Plan::skus) has them all.
    pub fn sku(&self) -> &Sku {
        &self.skus()[0]
    }

    /// The shape of the first operand that is written. An elementwise op's operands all broadcast to it.
    pub fn shape(&self) -> &[usize] {
        let planned = self.planned();
        let mut roles = planned.family.0.signature().arguments().map(|parameter| parameter.role);
        let first_result = planned.family.parameters().count();
        let first_written = roles.position(Role::writes).unwrap_or(first_result);
        planned.operands.get(first_written).and_then(Arg::layout).map_or(&[], Layout::shape)
    }

    /// The dtype of each result.
    pub fn result_dtypes(&self) -> &[DType] {
        &self.dtypes()[self.planned().family.parameters().count()..]
    }

    /// The kernel's PTX, for sm_90 if the plan is for the host. It finds NVRTC as [`Config::new`] does;
    /// [`Compiler::inspect`] takes other settings, and tells more.
    pub fn ptx(&self) -> Result<String> {
        let target = Target::sm(self.sku().target().capability().unwrap_or(90));
        Ok(Compiler::new(&Config::new()).inspect(&self.sku().for_target(target))?.ptx().to_owned())
    }
}

impl<'a, A: AsMut<[Arg<'a>]>> Runnable<'a, Op> for A {
    #[inline]
    fn run_by(mut self, plan: &Plan) -> Result<()> {
        plan.run_with(&plan.planned().family, self.as_mut())
    }
}
