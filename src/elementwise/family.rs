//! The way of a call: settle the dtypes, check the operands, choose a variant, launch.

use arrayvec::ArrayVec;
use kernsmith_codegen::elementwise::{Blocking, Elementwise};
use kernsmith_codegen::layout::{MAX_OPERANDS, Shape, broadcast_shape, check_disjoint};
use kernsmith_codegen::op::Program;

use super::Op;
use super::operands::{Slots, bind, check_operand_count, dtypes};
use crate::family::{
    self, Args, Family, Planned, Recorder, Role, check_apart, check_output, launch_device, uninitialized,
};
use crate::{Arg, LayoutError, Limits, OpError, Precision, Result, Tensor};

type Borrowed<'a> = ArrayVec<Arg<'a>, MAX_OPERANDS>;

// SAFETY: a kernel visits only elements of its operands' layouts, and writes each element of an output once. The op
// language is total, and whoever got hold of an op with C++ text has vouched for it.
unsafe impl Family for Op {
    const READS_NUMBERS: bool = false;

    fn name(&self) -> &str {
        self.0.name()
    }

    #[inline]
    fn record(&self, args: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        let (program, shape) = self.check(args, true)?;
        let mut operands = Slots::new();
        bind(&program.slots, args, &mut operands);
        if args.iter().any(Arg::is_described) {
            check_apart(
                args.iter().zip(operands.iter().copied().filter(|operand| operand.role != Role::Index)),
                true,
            )?;
        } else {
            check_disjoint(&operands, true)?;
        }
        Elementwise::with(program, &operands, &shape, |kernel| {
            if kernel.count() == 0 {
                return recorder.list(kernel);
            }
            if recorder.is_tuning() {
                tune(program, &shape, kernel, args, recorder)?;
            }
            recorder.launch(kernel)
        })?;
        Ok(Precision::of(program.compute_dtype()))
    }

    /// The operands must have the planned dtypes, and broadcast to the planned shape.
    fn follow(&mut self, args: &[Arg], _: Limits, planned: &Planned<Op>) -> Result<()> {
        if *self != planned.family {
            return Err(OpError::misuse(self.name(), "the plan is for another op").into());
        }
        let (program, shape) = self.check(args, true)?;
        LayoutError::check_shape(&broadcast_shape(planned.operands.iter().filter_map(Arg::layout))?, &shape)?;
        for (slot, planned) in program.arguments().chain(program.results()).zip(&planned.operands) {
            OpError::check_dtype(self.name(), &slot.name, planned.dtype(), slot.dtype)?;
        }
        Ok(())
    }

    fn settled_size(_: usize) -> usize {
        Elementwise::SETTLED_SIZE
    }
}

#[cold]
fn tune(
    program: &Program,
    shape: &[usize],
    kernel: &mut Elementwise,
    args: &[Arg],
    recorder: &Recorder,
) -> Result<()> {
    let record = |blocking: Blocking, stand_ins: &[Arg], recorder: &mut Recorder| {
        let mut operands = Slots::new();
        bind(&program.slots, stand_ins, &mut operands);
        Elementwise::with(program, &operands, shape, |rival| {
            rival.set_blocking(blocking);
            recorder.launch(rival)
        })
    };
    if let Some(blocking) = recorder.tune(kernel, kernel.count(), args, &kernel.candidates(), record)? {
        kernel.set_blocking(blocking);
    }
    Ok(())
}

impl Op {
    /// The program for `args`, which end with an output for each result or with none, and their common shape.
    #[inline]
    pub(super) fn check(&self, args: &[Arg], with_outputs: bool) -> Result<(&Program, Shape)> {
        let inputs = self.check_arity(args, with_outputs)?;
        let dtypes = dtypes(self.name(), args)?;
        let program = self.0.program(&dtypes[..inputs], &dtypes[inputs..])?;

        let shape = broadcast_shape(args.iter().filter_map(Arg::layout))?;
        for (slot, arg) in program.slots.iter().filter(|slot| slot.role != Role::Index).zip(args) {
            if slot.role.writes() {
                check_output(self.name(), &slot.name, arg)?;
                LayoutError::check_shape(&shape, arg.layout().map_or(&[], |layout| layout.shape()))?;
            }
        }
        Ok((program, shape))
    }

    /// Returns the number of its arguments.
    #[inline]
    fn check_arity(&self, args: &[Arg], with_outputs: bool) -> Result<usize> {
        let signature = self.0.signature();
        let inputs = signature.arguments().count();
        let outputs = if with_outputs { signature.results.len() } else { 0 };
        OpError::check_arity(self.name(), inputs + outputs, args.len())?;
        Ok(inputs)
    }

    pub(super) fn run_borrowed(&self, args: &mut [Arg]) -> Result<()> {
        if args.is_empty() {
            // That says more than that there is no device.
            self.check_arity(args, true)?;
        }
        family::run(self, Args::without_workspace(args))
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
        let (program, shape) = self.check(args, false)?;
        let device = launch_device(self.name(), args)?;
        // SAFETY: the launch writes every element, and if it fails the tensors are dropped unread.
        let results = program.results().map(|slot| unsafe { uninitialized(device, slot.dtype, &shape) });
        let mut results = results.collect::<Result<Vec<Tensor>>>()?;
        let mut all: Borrowed =
            args.iter_mut().map(Arg::reborrow).chain(results.iter_mut().map(Arg::from)).collect();
        self.run_borrowed(&mut all)?;
        drop(all);
        Ok(results)
    }
}
