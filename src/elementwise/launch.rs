//! The way of a call: settle the dtypes, check the operands, choose a variant, launch.

use arrayvec::ArrayVec;
use kernsmith_codegen::elementwise::Elementwise;
use kernsmith_codegen::kernel::Parameters;
use kernsmith_codegen::layout::{MAX_OPERANDS, Shape, broadcast_shape, check_disjoint};
use kernsmith_codegen::op::signature::Role;
use kernsmith_codegen::op::{Op, Program};
use kernsmith_runtime::memory::uninitialized;
use kernsmith_runtime::{launch, tuner};

use crate::planning::{Operands, bind, check_operand_count, check_output, dtypes, launch_device};
use crate::{Arg, Device, LayoutError, OpError, Result, Tensor};

type Args<'a> = ArrayVec<Arg<'a>, MAX_OPERANDS>;

/// The program for `args`, which end with an output for each result or with none, and their common shape.
#[inline]
pub(super) fn check<'p>(op: &'p Op, args: &[Arg], with_outputs: bool) -> Result<(&'p Program, Shape)> {
    let signature = op.signature();
    let inputs = signature.arguments().count();
    OpError::check_arity(
        op.name(),
        inputs + if with_outputs { signature.results.len() } else { 0 },
        args.len(),
    )?;
    let dtypes = dtypes(op.name(), args)?;
    let program = op.program(&dtypes[..inputs], &dtypes[inputs..])?;

    let shape = broadcast_shape(args.iter().filter_map(Arg::layout))?;
    for (slot, arg) in program.slots.iter().filter(|slot| slot.role != Role::Index).zip(args) {
        if slot.role.writes() {
            check_output(op.name(), &slot.name, arg)?;
            LayoutError::check_shape(&shape, arg.layout().map_or(&[], |layout| layout.shape()))?;
        }
    }
    Ok((program, shape))
}

pub(super) fn run(op: &Op, args: &[Arg]) -> Result<()> {
    let (program, shape) = check(op, args, true)?;
    let device = launch_device(op.name(), args)?;
    let mut operands = Operands::new();
    bind(&program.slots, args, &mut operands);
    check_disjoint(&operands, true)?;
    Elementwise::with(program, &operands, &shape, |planned| {
        if tuner::is_on(device) && planned.count() > 0 {
            tune(device, program, &shape, planned, args)?;
        }
        // SAFETY: `planned` was made from `args`, which have just been checked.
        unsafe { start(device, planned, args) }
    })
}

/// # Safety
/// `planned` must be made from `args`, whose dtypes, shapes, devices and overlaps must have been checked.
#[inline]
unsafe fn start(device: &Device, planned: &Elementwise, args: &[Arg]) -> Result<()> {
    let mut parameters = Parameters::default();
    let geometry = planned.launch(&mut parameters);
    // SAFETY: the kernel visits only elements of its operands' layouts, and writes each element of an output
    // once. The op language is total, and whoever got hold of an op with C++ text has vouched for it.
    planned.with_kernel(|kernel| unsafe { launch::launch(device, kernel, &geometry, &mut parameters, args) })
}

#[cold]
fn tune(
    device: &Device,
    program: &Program,
    shape: &[usize],
    planned: &mut Elementwise,
    args: &[Arg],
) -> Result<()> {
    let trial = |blocking, stand_ins: &[Arg]| {
        let mut operands = Operands::new();
        bind(&program.slots, stand_ins, &mut operands);
        Elementwise::with(program, &operands, shape, |rival| {
            rival.set_blocking(blocking);
            // SAFETY: the stand-ins have the checked arguments' layouts, in memory of their own.
            unsafe { start(device, rival, stand_ins) }
        })
    };
    let winner = planned.with_kernel(|kernel| {
        tuner::choose(device, kernel, planned.count(), args, || planned.candidates(), trial)
    })?;
    if let Some(blocking) = winner {
        planned.set_blocking(blocking);
    }
    Ok(())
}

pub(super) fn assign(op: &Op, args: &mut [Arg]) -> Result<()> {
    OpError::check_arity(op.name(), op.signature().arguments().count(), args.len())?;
    check_operand_count(op.name(), args.len() + 1)?;
    let ([target, rest @ ..], [_]) = (args, &op.signature().results[..]) else {
        return Err(
            OpError::misuse(op.name(), "only an op with an argument and one result can assign").into()
        );
    };
    let mut all = Args::new();
    // SAFETY: both go to the one launch below.
    all.push(unsafe { target.alias() });
    all.extend(rest.iter_mut().map(Arg::reborrow));
    all.push(target.reborrow());
    run(op, &all)
}

pub(super) fn allocating(op: &Op, args: &mut [Arg]) -> Result<Vec<Tensor>> {
    let (program, shape) = check(op, args, false)?;
    let device = launch_device(op.name(), args)?;
    // SAFETY: the launch writes every element, and if it fails the tensors are dropped unread.
    let results = program.results().map(|slot| unsafe { uninitialized(device, slot.dtype, &shape) });
    let mut results = results.collect::<Result<Vec<Tensor>>>()?;
    let all: Args = args.iter_mut().map(Arg::reborrow).chain(results.iter_mut().map(Arg::from)).collect();
    run(op, &all)?;
    drop(all);
    Ok(results)
}
