//! A call with all its operands named.

use std::ops::Deref;

use kernsmith_codegen::layout::Shape;
use kernsmith_runtime::memory::uninitialized;
use smallvec::SmallVec;

use super::checks::launch_device;
use super::definition::Family;
use super::recorder::record_and_run;
use super::specializing::{self, Reason};
use super::workspace::Args;
use crate::ops::counted;
use crate::{Arg, DType, OpError, Output, Result, Tensor};

/// A call of any family with all its operands, which has not run yet.
#[derive(Debug)]
#[must_use = "a job does nothing until it is run"]
pub struct Job<'a, F> {
    /// Its options.
    pub family: F,
    /// Outputs included.
    // A `SmallVec` would keep the job's lifetime from shrinking to a later argument's.
    pub operands: Vec<Arg<'a>>,
    workspace: Option<Arg<'a>>,
    repeats_workspace: bool,
}

impl<'a, F: Family> Job<'a, F> {
    /// The call that has these options and these operands, outputs included.
    pub fn new(family: F, operands: impl Into<Vec<Arg<'a>>>) -> Job<'a, F> {
        Job { family, operands: operands.into(), workspace: None, repeats_workspace: false }
    }

    /// Lends scratch memory of at least [`Plan::workspace_size`](super::Plan::workspace_size) bytes, aligned to 16.
    /// [`Job::run`] then neither allocates on the device nor waits, unless it tunes, so anyone's graph can capture it.
    pub fn workspace(mut self, workspace: impl Output<'a, u8>) -> Self {
        self.repeats_workspace |= self.workspace.replace(workspace.into()).is_some();
        self
    }

    /// Runs it. Without a workspace it allocates one if it must.
    pub fn run(self) -> Result<()> {
        self.lend(|family, args| run_args(&family, args))
    }

    /// What a plan would say, without rendering any kernel. It loads them instead.
    #[cfg(feature = "solver")]
    pub(crate) fn workspace_size_on(&self, device: &crate::Device) -> Result<usize> {
        let tape =
            super::record_tape(device, |recorder| self.family.record(&self.operands, recorder).map(drop))?;
        Ok(tape.workspace_size)
    }

    pub(super) fn check_options(&self) -> Result<()> {
        if self.repeats_workspace {
            Err(OpError::repeated(self.family.name(), "workspace").into())
        } else {
            Ok(())
        }
    }

    pub(super) fn lend(self, then: impl FnOnce(F, Args) -> Result<()>) -> Result<()> {
        self.check_options()?;
        let Job { family, operands: mut all, workspace, .. } = self;
        let has_workspace = workspace.is_some();
        all.extend(workspace);
        then(family, Args { all: &mut all, has_workspace })
    }
}

/// Does [`Job::run`] on borrowed operands, so that a call of one launch allocates nothing on the host.
#[inline]
pub fn run(family: &impl Family, operands: &mut [Arg]) -> Result<()> {
    run_args(family, Args::without_workspace(operands))
}

/// Runs a call on its inputs and a new tensor for each of its `COUNT` results.
///
/// # Safety
/// The call must write every element of those.
pub(crate) unsafe fn run_into_new<const COUNT: usize>(
    family: &impl Family,
    inputs: Vec<Arg>,
    results: &[(DType, Shape)],
) -> Result<[Tensor; COUNT]> {
    let device = launch_device(family.name(), &inputs)?;
    // SAFETY: the caller vouches for it, and if the call fails the tensors are dropped unread.
    let tensors = results.iter().map(|(dtype, shape)| unsafe { uninitialized(device, *dtype, shape) });
    let mut tensors = tensors.collect::<Result<Vec<Tensor>>>()?;
    let mut operands = inputs;
    operands.extend(tensors.iter_mut().map(Arg::from));
    run(family, &mut operands)?;
    counted(Ok(tensors))
}

/// The same arguments again, for one family to record another's call with.
pub(crate) fn copies<'s, 'a: 's>(args: impl IntoIterator<Item = &'s Arg<'a>>) -> Recorded<'a> {
    // SAFETY: a `Recorded` lends them only as shared, so they cannot be launched with.
    Recorded(args.into_iter().map(|arg| unsafe { arg.duplicate() }).collect())
}

/// Arguments that can be recorded with, and no more.
pub(crate) struct Recorded<'a>(SmallVec<[Arg<'a>; 4]>);

impl<'a> Deref for Recorded<'a> {
    type Target = [Arg<'a>];

    fn deref(&self) -> &[Arg<'a>] {
        &self.0
    }
}

#[inline]
fn run_args(family: &impl Family, args: Args) -> Result<()> {
    let device = launch_device(family.name(), args.all)?;
    if let Some(reason) = Reason::of(family, device, args.operands()) {
        return specializing::run(family, device, args, reason);
    }
    // SAFETY: the family vouches for its launches, and the arguments share the device's memory.
    unsafe { record_and_run(device, args, |operands, recorder| family.record(operands, recorder).map(drop)) }
}
