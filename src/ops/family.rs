//! Ops as a family, and the ways to launch one.

use arrayvec::ArrayVec;
use kernsmith_codegen::elementwise::Elementwise;
use kernsmith_codegen::layout::{MAX_OPERANDS, Shape};
use kernsmith_codegen::rows::Rows;
use smallvec::SmallVec;

use super::Op;
use super::operands::check_operand_count;
use crate::family::{self, Family, Planned, Recorder, Specializing, launch_device, uninitialized};
use crate::{Arg, DType, Layout, Limits, OpError, Precision, Result, Tensor, elementwise, rows};

/// With fewer elements than this, the launch takes longer than the kernel.
const LEAST_SPECIALIZED: usize = 1 << 16;

type Borrowed<'a> = ArrayVec<Arg<'a>, MAX_OPERANDS>;

/// The dtype and shape of each result.
pub(crate) type Results = SmallVec<[(DType, Shape); 2]>;

// SAFETY: a kernel visits only elements of its operands' layouts, and writes each element of an output once. An index or
// a length from memory is checked first, and the workspace is read only where an earlier launch wrote. The op language
// is total, and whoever got hold of an op with C++ text has vouched for it.
unsafe impl Family for Op {
    const READS_NUMBERS: bool = false;

    fn name(&self) -> &str {
        self.0.name()
    }

    #[inline]
    fn record(&self, args: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        if self.is_plain() {
            elementwise::record(self, args, recorder)
        } else {
            rows::record(self, args, recorder)
        }
    }

    #[inline]
    fn specializing(&self, args: &[Arg], _: Limits) -> Specializing {
        // Constants spare a kernel only the arithmetic of strides.
        let Some(out) = args.last().and_then(Arg::layout).filter(|out| out.len() >= LEAST_SPECIALIZED) else {
            return Specializing::WhenFixed;
        };
        let is_flat = |layout: &Layout| layout.is_contiguous() && layout.len() == out.len();
        match self.is_plain() && !args.iter().filter_map(Arg::layout).all(is_flat) {
            true => Specializing::WhenRecurring,
            false => Specializing::WhenFixed,
        }
    }

    fn follow(&mut self, args: &[Arg], _: Limits, planned: &Planned<Op>) -> Result<()> {
        match *self == planned.family {
            false => Err(OpError::misuse(self.name(), "the plan is for another op").into()),
            true if self.is_plain() => elementwise::follow(self, args, planned),
            true => planned.check_alike(self, args),
        }
    }

    fn settled_size(&self, _: usize) -> usize {
        if self.is_plain() { Elementwise::SETTLED_SIZE } else { Rows::SETTLED_SIZE }
    }
}

impl Op {
    /// Whether its kernels follow from a schedule, and not from one program.
    #[inline]
    pub(crate) fn is_scheduled(&self) -> bool {
        self.0.as_derivative().is_some() || (self.is_rowwise() && self.0.is_text())
    }

    /// Whether it is one elementwise kernel, with none of a row op's options. Such an op never needs a workspace.
    #[inline]
    pub fn is_plain(&self) -> bool {
        !self.is_rowwise() && self.1.are_default() && self.0.as_derivative().is_none()
    }

    /// What it gives for these arguments.
    #[inline]
    pub(crate) fn results(&self, args: &[Arg]) -> Result<Results> {
        if !self.is_plain() {
            return rows::results(self, args);
        }
        let (program, shape) = elementwise::check(self, args, false)?;
        Ok(program.results().map(|slot| (slot.dtype, shape.clone())).collect())
    }

    /// Returns the number of its arguments.
    #[inline]
    pub(crate) fn check_arity(&self, args: &[Arg], with_outputs: bool) -> Result<usize> {
        let signature = self.0.signature();
        let inputs = signature.arguments().count() + usize::from(self.1.has_lengths);
        let outputs = if with_outputs { signature.results.len() } else { 0 };
        OpError::check_arity(self.name(), inputs + outputs, args.len())?;
        Ok(inputs)
    }

    pub(super) fn run_borrowed(&self, args: &mut [Arg]) -> Result<()> {
        if args.is_empty() {
            // That says more than that there is no device.
            self.check_arity(args, true)?;
        }
        family::run(self, args)
    }

    pub(super) fn run_assigning(&self, args: &mut [Arg]) -> Result<()> {
        self.check_arity(args, false)?;
        check_operand_count(self.name(), args.len() + 1)?;
        let ([target, rest @ ..], [_]) = (args, &self.0.signature().results[..]) else {
            return Err(OpError::misuse(
                self.name(),
                "only an op with an argument and one result can assign",
            )
            .into());
        };
        let mut all = Borrowed::new();
        // SAFETY: both go to the one launch below.
        all.push(unsafe { target.alias() });
        all.extend(rest.iter_mut().map(Arg::reborrow));
        all.push(target.reborrow());
        self.run_borrowed(&mut all)
    }

    pub(super) fn run_allocating(&self, args: &mut [Arg]) -> Result<Vec<Tensor>> {
        let results = self.results(args)?;
        let device = launch_device(self.name(), args)?;
        // SAFETY: the launch writes every element, and if it fails the tensors are dropped unread.
        let results = results.iter().map(|(dtype, shape)| unsafe { uninitialized(device, *dtype, shape) });
        let mut results = results.collect::<Result<Vec<Tensor>>>()?;
        let mut all: Borrowed =
            args.iter_mut().map(Arg::reborrow).chain(results.iter_mut().map(Arg::from)).collect();
        self.run_borrowed(&mut all)?;
        drop(all);
        Ok(results)
    }
}
