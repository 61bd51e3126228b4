//! The way of an elementwise call: settle the dtypes, check the operands, choose a variant, launch.

use kernsmith_codegen::elementwise::{Blocking, Elementwise};
use kernsmith_codegen::layout::{Shape, check_disjoint};
use kernsmith_codegen::op::Program;
use kernsmith_codegen::wgsl;

use crate::family::{Operand, Planned, Recorder, Role, check_apart, check_output};
use crate::ops::operands::{Slots, bind, common_shape};
use crate::{Arg, LayoutError, Op, OpError, Precision, Result};

/// The program for `args`, which end with an output for each result or with none, and their common shape.
#[inline(always)]
pub fn check<'p>(op: &'p Op, args: &[Arg], with_outputs: bool) -> Result<(&'p Program, Shape)> {
    let inputs = op.check_arity(args, with_outputs)?;
    op.0.check_elementwise()?;
    let program = op.program_for(&args[..inputs], &args[inputs..])?;

    let shape = common_shape(program, args)?;
    for (slot, arg) in program.slots.iter().filter(|slot| slot.role != Role::Index).zip(args) {
        if slot.role.writes() {
            check_output(op.name(), &slot.name, arg)?;
            LayoutError::check_shape(&shape, arg.layout().map_or(&[], |layout| layout.shape()))?;
        }
    }
    Ok((program, shape))
}

#[inline]
pub fn record(op: &Op, args: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
    let (program, shape) = check(op, args, true)?;
    let mut operands = Slots::new();
    bind(program, args, shape.len(), &mut operands)?;
    if args.iter().any(Arg::is_described) {
        check_apart(
            args.iter().zip(operands.iter().copied().filter(|operand| operand.role != Role::Index)),
            true,
        )?;
    } else {
        check_disjoint(&operands, true)?;
    }
    let precision = Precision::of(program.compute_dtype());
    if recorder.is_for_webgpu() {
        return launch(program, &operands, &shape, recorder).map(|()| precision);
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
    Ok(precision)
}

/// Records an op on operands that have been checked, with no tuning.
pub fn launch(
    program: &Program,
    operands: &[Operand],
    shape: &[usize],
    recorder: &mut Recorder,
) -> Result<()> {
    if recorder.is_for_webgpu() {
        return wgsl::elementwise(recorder, program, operands, shape);
    }
    Elementwise::with(program, operands, shape, |kernel| {
        if kernel.count() == 0 { recorder.list(kernel) } else { recorder.launch(kernel) }
    })
}

/// The operands must have the planned dtypes, and broadcast to the planned shape.
pub fn follow(op: &Op, args: &[Arg], planned: &Planned<Op>) -> Result<()> {
    let (program, shape) = check(op, args, true)?;
    LayoutError::check_shape(&common_shape(program, &planned.operands)?, &shape)?;
    for (slot, planned) in program.arguments().chain(program.results()).zip(&planned.operands) {
        OpError::check_dtype(op.name(), &slot.name, planned.dtype(), slot.dtype)?;
    }
    Ok(())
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
        bind(program, stand_ins, shape.len(), &mut operands)?;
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
