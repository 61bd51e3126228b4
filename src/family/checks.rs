//! The checks of operands that every family needs.

use kernsmith_codegen::layout::{Operand, Shape, check_disjoint};
use kernsmith_codegen::op::signature::Role;
use kernsmith_runtime::memory::{common_device, sole_device};
use smallvec::SmallVec;

use crate::ops::operands::shape_of;
use crate::{Arg, DType, Device, LayoutError, Limits, OpError, Result, Target};

/// Operands with their names and roles.
pub type Operands<'a> = SmallVec<[Operand<'a>; 8]>;

/// Gives each operand its name and role. It refuses another number of operands, and an output that cannot be written
/// or that might overlap any other operand.
pub fn check_operands<'a>(call: &str, args: &'a [Arg], roles: &[(&'a str, Role)]) -> Result<Operands<'a>> {
    OpError::check_arity(call, roles.len(), args.len())?;
    let operands: Operands =
        args.iter().zip(roles).map(|(arg, &(name, role))| arg.operand(name, role)).collect();
    for (arg, operand) in args.iter().zip(&operands).filter(|(_, operand)| operand.role.writes()) {
        check_output(call, operand.name, arg)?;
    }
    check_apart(args.iter().zip(operands.iter().copied()), false)?;
    Ok(operands)
}

/// Refuses outputs that are not one of each dtype and shape of `results`, that cannot be written, or that might overlap
/// any other operand.
pub(crate) fn check_outputs(
    call: &str,
    inputs: &[Arg],
    outputs: &[Arg],
    results: &[(DType, Shape)],
) -> Result<()> {
    OpError::check_arity(call, inputs.len() + results.len(), inputs.len() + outputs.len())?;
    for (output, (dtype, shape)) in outputs.iter().zip(results) {
        OpError::check_dtype(call, "out", *dtype, output.dtype())?;
        check_output(call, "out", output)?;
        LayoutError::check_shape(shape, shape_of(output))?;
    }
    let read = inputs.iter().map(|arg| (arg, arg.operand("an input", Role::Read)));
    check_apart(read.chain(outputs.iter().map(|arg| (arg, arg.operand("out", Role::Write)))), false)
}

/// Refuses an argument that cannot be written, in a place that is.
#[inline]
pub fn check_output(call: &str, name: &str, arg: &Arg) -> Result<()> {
    if arg.is_writable() || arg.is_described() {
        return Ok(());
    }
    Err(OpError::misuse(call, format!("`{name}` is written, so pass a `&mut Tensor` or a `ViewMut`")).into())
}

/// Refuses an output that might share memory with another of these operands. With `in_place`, an output may be
/// exactly an input, element for element. Described operands overlap nothing.
#[inline]
pub fn check_apart<'a>(
    operands: impl IntoIterator<Item = (&'a Arg<'a>, Operand<'a>)>,
    in_place: bool,
) -> Result<()> {
    let mut real = Operands::new();
    real.extend(operands.into_iter().filter(|(arg, _)| !arg.is_described()).map(|(_, operand)| operand));
    Ok(check_disjoint(&real, in_place)?)
}

/// The device that a call on `args` runs on: that of its first output, or else of its first input in memory.
///
/// It reports a bad index that an earlier call has met there.
#[inline]
pub fn launch_device<'a>(call: &str, args: &[Arg<'a>]) -> Result<&'a Device> {
    match sole_device(args) {
        Some(device) => device.check_alarms(&[]).map(|()| device),
        None => launch_device_among_several(call, args),
    }
}

#[cold]
fn launch_device_among_several<'a>(call: &str, args: &[Arg<'a>]) -> Result<&'a Device> {
    if args.iter().any(Arg::is_described) {
        let reason = "a described operand has no memory, so it can only be planned with";
        return Err(OpError::misuse(call, reason).into());
    }
    let no_device = || OpError::misuse(call, "no operand is on a device; pass a tensor, or write `into` one");
    let device = common_device(args)?.ok_or_else(no_device)?;
    device.check_alarms(args)?;
    Ok(device)
}

/// The limits of the device of `args`, or the host's if they have none.
pub(super) fn limits_of(args: &[Arg]) -> Result<Limits> {
    Ok(common_device(args)?.map_or(Target::HOST.into(), Device::limits))
}

pub(super) fn check_like_planned(call: &str, has_options: bool, args: &[Arg], planned: &[Arg]) -> Result<()> {
    let is_alike = |(arg, planned): (&Arg, &Arg)| {
        let [shape, planned_shape] =
            [arg.layout(), planned.layout()].map(|layout| layout.map(|layout| layout.shape()));
        arg.dtype() == planned.dtype() && shape == planned_shape
    };
    if has_options && args.len() == planned.len() && args.iter().zip(planned).all(is_alike) {
        return Ok(());
    }
    Err(OpError::misuse(call, "the plan is for other options, or another dtype or shape").into())
}
