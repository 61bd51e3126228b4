//! A call with all its operands named: running it, and planning it.

use kernsmith_codegen::layout::{Operand, check_disjoint};
use kernsmith_codegen::linalg::{MAX_BLOCK_SIZE, Operands};
use kernsmith_codegen::op::signature::Role;
use kernsmith_runtime::memory::uninitialized;
use smallvec::SmallVec;

use super::launches::Launches;
use super::routine::Routine;
use crate::planning::{SkuSet, check_output, launch_device, plan_target, tell_of_launches};
use crate::sequence::Sequence;
use crate::{Arg, DType, Layout, OpError, Output, Precision, Result, Sku, Target, Tensor};

/// A routine with all its operands, which has not run yet.
#[derive(Debug)]
#[must_use = "a job does nothing until it is run"]
pub struct Job<'a> {
    routine: Routine,
    block_size: Option<usize>,
    /// An option that was given twice, which checking refuses.
    pub(super) repeated: Option<&'static str>,
    /// The routine's operands, and then any workspace.
    args: Vec<Arg<'a>>,
}

/// What describing a job finds out.
struct Needs {
    workspace_size: usize,
    math: DType,
}

impl<'a> Job<'a> {
    /// Lends scratch memory of at least [`Plan::workspace_size`] bytes. [`Job::run`] then neither allocates on
    /// the device nor waits, so it can be captured in a graph.
    pub fn workspace(mut self, workspace: impl Output<'a, u8>) -> Self {
        if self.args.len() > self.routine.operands().len() {
            self.repeated = Some("workspace");
        }
        self.args.push(workspace.into());
        self
    }

    /// Makes [`geqrf`](super::geqrf), [`ormqr`](super::ormqr) or [`orgqr`](super::orgqr) work in blocks of 1 to 32
    /// reflectors. By default blocks have 32, and shapes that are faster without them go without.
    pub fn block_size(self, reflectors: usize) -> Self {
        let repeated = self.block_size.and(Some("block_size")).or(self.repeated);
        Job { block_size: Some(reflectors), repeated, ..self }
    }

    /// Runs it. Without a workspace it allocates one if it must.
    pub fn run(self) -> Result<()> {
        let device = launch_device(self.routine.name(), &self.args)?;
        self.check()?;
        let needed = self.describe(Sequence::loading(device), device.target())?.workspace_size;
        let (mut own_workspace, count) = (None::<Tensor<u8>>, self.routine.operands().len());
        let mut job: Job = self;
        if needed > 0 && job.args.len() == count {
            // SAFETY: each launch reads only what an earlier one wrote there, and nothing else sees it.
            job =
                job.workspace(own_workspace.insert(unsafe { uninitialized(device, DType::U8, &[needed])? }));
        }
        let address = job.args.get(count).map_or(Ok(0), |workspace| workspace.as_workspace(needed))?;
        // SAFETY: the routine checks each operand's dtype and shape, and its kernels keep within those shapes.
        // Outputs are writable, and apart from all else.
        job.describe(unsafe { Sequence::launching(device, &job.args, address) }, device.target()).map(drop)
    }

    /// Checks the operands and chooses the kernels for their device, but neither compiles nor launches them.
    pub fn plan(&self) -> Result<Plan> {
        self.plan_for(plan_target(&self.args)?)
    }

    /// Does [`Job::plan`] for any target. Kernels differ with a GPU's shared memory and its rate in `f64`.
    pub fn plan_for(&self, target: Target) -> Result<Plan> {
        self.check()?;
        let mut listed = SkuSet::default();
        let Needs { workspace_size, math } = self.describe(Sequence::listing(&mut listed, target), target)?;
        let precision = Precision { math, accumulator: Some(self.args[0].dtype()), repeatable: true };
        Ok(Plan { outline: self.outline(target), skus: listed.skus, workspace_size, precision })
    }

    /// [`Plan::workspace_size`] without rendering any kernel. It loads them instead.
    #[cfg(feature = "solver")]
    pub(crate) fn workspace_size(&self) -> Result<usize> {
        let device = launch_device(self.routine.name(), &self.args)?;
        Ok(self.describe(Sequence::loading(device), device.target())?.workspace_size)
    }

    pub(super) fn new(routine: Routine, args: impl Into<Vec<Arg<'a>>>) -> Job<'a> {
        Job { routine, block_size: None, repeated: None, args: args.into() }
    }

    fn outline(&self, target: Target) -> Outline {
        let axes = |layout: &Layout| layout.shape().iter().copied().zip(layout.strides().to_vec()).collect();
        let outline = |arg: &Arg| (arg.dtype(), arg.layout().map_or(vec![], axes));
        let operands = self.args[..self.routine.operands().len()].iter().map(outline).collect();
        Outline { routine: self.routine, block_size: self.block_size, operands, target }
    }

    fn check(&self) -> Result<()> {
        let call = self.routine.name();
        if let Some(option) = self.repeated {
            return Err(OpError::repeated(call, option).into());
        }
        let operands = self.routine.bind(&self.args);
        match self.block_size {
            Some(_) if !self.routine.has_block_size() => {
                Err(OpError::misuse(call, "it takes no block size"))?
            }
            Some(size) if !(1..=MAX_BLOCK_SIZE).contains(&size) => Err(OpError::misuse(
                call,
                format!("a block has 1 to {MAX_BLOCK_SIZE} reflectors, not {size}"),
            ))?,
            _ => {}
        }
        let mut in_memory = SmallVec::<[Operand; 8]>::new();
        for (operand, arg) in operands.into_iter().zip(&self.args).filter(|(_, arg)| !arg.is_described()) {
            if operand.role == Role::Write {
                check_output(call, operand.name, arg)?;
            }
            in_memory.push(operand);
        }
        Ok(check_disjoint(&in_memory, false)?)
    }

    fn describe(&self, sequence: Sequence, target: Target) -> Result<Needs> {
        let operands = Operands { call: self.routine.name(), operands: &self.routine.bind(&self.args) };
        let mut launches = Launches::new(sequence, target, operands.dtype()?, self.block_size);
        self.routine.describe(&operands, &mut launches)?;
        Ok(Needs { workspace_size: launches.sequence.workspace_size(), math: launches.math })
    }
}

/// What a plan holds a job to.
#[derive(Clone, Debug, PartialEq)]
struct Outline {
    routine: Routine,
    block_size: Option<usize>,
    /// Each one's dtype, and each axis's size and stride.
    operands: Vec<(DType, Vec<(usize, isize)>)>,
    target: Target,
}

/// A job with its operands checked and its kernels chosen.
///
/// It belongs to no stream, so any number of threads and streams can share one, each with its own workspace.
#[derive(Clone, Debug)]
pub struct Plan {
    outline: Outline,
    skus: Vec<Sku>,
    workspace_size: usize,
    precision: Precision,
}

tell_of_launches! {
    Plan,
    /// How it computes. Steps on tensor cores widen 32-bit types, and the others sum in the operands' dtype.
}

impl Plan {
    /// Runs a job of the planned routine, options, dtypes, shapes and strides, on the planned target.
    pub fn run(&self, job: Job) -> Result<()> {
        let call = job.routine.name();
        let target = launch_device(call, &job.args)?.target();
        if job.outline(target) != self.outline {
            let reason =
                format!("the plan is for another routine, option, dtype or layout, or not for {target}");
            return Err(OpError::misuse(call, reason).into());
        }
        job.run()
    }
}
