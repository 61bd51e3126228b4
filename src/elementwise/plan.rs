//! Choosing a kernel without launching it.

use std::ops::RangeInclusive;

use kernsmith_codegen::elementwise::{Elementwise, Kernel};
use kernsmith_codegen::layout::{Shape, check_disjoint};
use kernsmith_codegen::op::Program;
use kernsmith_codegen::op::signature::Role;

use super::{Op, launch};
use crate::planning::{Operands, SkuSet, bind, plan_target};
use crate::shapes::for_each_telling_shape;
use crate::{Arg, Compiler, Config, DType, Layout, LayoutError, OpError, Precision, Result, Sku, Target};

/// An elementwise op with its operands checked and its kernel chosen by the default rules.
///
/// It belongs to no stream, so any number of threads and streams can share one.
#[derive(Clone, Debug)]
pub struct Plan {
    op: Op,
    sku: Sku,
    shape: Shape,
    /// Of the arguments, then of the results.
    dtypes: Vec<DType>,
    precision: Precision,
}

impl Op {
    /// Checks the arguments and chooses the kernel, but neither compiles nor launches it.
    ///
    /// Outputs may follow the arguments; otherwise they are taken to be new tensors. With [`Arg::described`]
    /// no device is needed, and the plan's target is the host.
    pub fn plan<'a>(&self, args: impl AsRef<[Arg<'a>]>) -> Result<Plan> {
        self.with_kernel(args.as_ref(), |kernel, target, program, shape| {
            Ok(Plan {
                op: self.clone(),
                sku: Sku::new(kernel, target)?,
                shape,
                dtypes: program.arguments().chain(program.results()).map(|slot| slot.dtype).collect(),
                precision: Precision { math: program.compute_dtype(), accumulator: None, repeatable: true },
            })
        })
    }

    /// Every kernel that this op can need while some sizes vary over `ranges`, so that warming or bundling
    /// them is known to be complete. `describe` gives the arguments for one size from each range.
    ///
    /// Up to 2^26 combinations are tried, where a range counts for at most 4,130 sizes. Axes that are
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
        let mut reached = SkuSet::default();
        for_each_telling_shape(ranges.as_ref(), Elementwise::SETTLED_SIZE, |sizes| {
            self.with_kernel(describe(sizes)?.as_ref(), |kernel, target, _, shape| match shape.contains(&0) {
                true => Ok(()),
                false => reached.add(kernel, target),
            })
        })?;
        Ok(reached.skus)
    }

    fn with_kernel<R>(
        &self,
        args: &[Arg],
        then: impl FnOnce(&Kernel, Target, &Program, Shape) -> Result<R>,
    ) -> Result<R> {
        let with_outputs = args.len() > self.parameters().count();
        let ((program, shape), target) = (launch::check(&self.0, args, with_outputs)?, plan_target(args)?);
        let layout = Layout::contiguous(&shape)?;
        let outputs: Vec<Arg> = program
            .results()
            .filter(|_| !with_outputs)
            .map(|slot| Arg::described(slot.dtype, layout))
            .collect();
        let mut operands = Operands::new();
        bind(&program.slots, args.iter().chain(&outputs), &mut operands);

        let given = operands.iter().filter(|operand| operand.role != Role::Index).zip(args);
        let real: Operands =
            given.filter(|(_, arg)| !arg.is_described()).map(|(operand, _)| *operand).collect();
        check_disjoint(&real, true)?;
        Elementwise::with(program, &operands, &shape, |planned| {
            planned.with_kernel(|kernel| then(kernel, target, program, shape.clone()))
        })
    }
}

impl Plan {
    /// The kernel.
    pub fn sku(&self) -> &Sku {
        &self.sku
    }

    /// The kernel, as every family's plan lists them.
    pub fn skus(&self) -> &[Sku] {
        std::slice::from_ref(&self.sku)
    }

    /// The shape that the operands broadcast to.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The dtype of each result.
    pub fn result_dtypes(&self) -> &[DType] {
        &self.dtypes[self.op.parameters().count()..]
    }

    /// How it computes.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// The kernel's PTX, for sm_90 if the plan is for the host. It finds NVRTC as [`Config::new`] does;
    /// [`Compiler::inspect`] takes other settings, and tells more.
    pub fn ptx(&self) -> Result<String> {
        let target = Target::sm(self.sku.target().capability().unwrap_or(90));
        Ok(Compiler::new(&Config::new()).inspect(&self.sku.for_target(target))?.ptx().to_owned())
    }

    /// Runs the op as [`Op::run`] does, on operands of the planned dtypes and shape. They get the planned
    /// kernel if they also lie in memory as the planned ones did, unless the tuner finds a faster one.
    pub fn run<'a>(&self, mut args: impl AsMut<[Arg<'a>]>) -> Result<()> {
        let args = args.as_mut();
        let (program, shape) = launch::check(&self.op.0, args, true)?;
        LayoutError::check_shape(&self.shape, &shape)?;
        for (slot, &planned) in program.arguments().chain(program.results()).zip(&self.dtypes) {
            OpError::check_dtype(self.op.name(), &slot.name, planned, slot.dtype)?;
        }
        self.op.run(args)
    }
}
