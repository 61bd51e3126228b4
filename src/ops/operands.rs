//! Pairing an op's slots with a call's arguments.

use arrayvec::ArrayVec;
use kernsmith_codegen::layout::{MAX_OPERANDS, Shape, broadcast_shape};
use kernsmith_codegen::op::Program;
use kernsmith_codegen::op::signature::{Form, SlotSet};

use crate::family::{Operand, Place, Role};
use crate::{Arg, DType, Layout, Op, OpError, Result};

/// One for each slot of a kernel.
pub(crate) type Slots<'a> = ArrayVec<Operand<'a>, MAX_OPERANDS>;

pub(crate) fn dtypes(op: &str, args: &[Arg]) -> Result<ArrayVec<DType, MAX_OPERANDS>> {
    check_operand_count(op, args.len())?;
    Ok(args.iter().map(Arg::dtype).collect())
}

impl Op {
    /// The op, of either kind, for these arguments. There is an output for each result, or for none.
    #[inline]
    pub(crate) fn program_for(&self, inputs: &[Arg], outputs: &[Arg]) -> Result<&Program> {
        check_operand_count(self.name(), inputs.len().max(outputs.len()))?;
        let mut dtypes = [[DType::F32; MAX_OPERANDS]; 2];
        let [of_inputs, of_outputs] = &mut dtypes;
        let mut plain = SlotSet::default();
        for (position, (dtype, arg)) in of_inputs.iter_mut().zip(inputs).enumerate() {
            *dtype = arg.dtype();
            if arg.layout().is_none() && *dtype == DType::F32 {
                plain.insert(position);
            }
        }
        of_outputs.iter_mut().zip(outputs).for_each(|(dtype, arg)| *dtype = arg.dtype());
        Ok(self.0.any_program(&of_inputs[..inputs.len()], plain, &of_outputs[..outputs.len()])?)
    }

    /// The same for an op that is fused into another kernel, and so must be elementwise.
    pub(crate) fn fused_program(&self, inputs: &[Arg]) -> Result<&Program> {
        self.1.check(self)?;
        self.0.check_elementwise()?;
        self.program_for(inputs, &[])
    }
}

#[inline]
pub(crate) fn check_operand_count(op: &str, count: usize) -> Result<()> {
    if count <= MAX_OPERANDS { Ok(()) } else { Err(OpError::too_many_operands(op).into()) }
}

/// The shape that an elementwise op's operands broadcast to. Tables take no part.
#[inline(always)]
pub(crate) fn common_shape(program: &Program, args: &[Arg]) -> Result<Shape> {
    let slots = program.slots.iter().filter(|slot| slot.role != Role::Index);
    let numbers = slots.zip(args).filter(|(slot, _)| slot.form.is_number());
    Ok(broadcast_shape(numbers.filter_map(|(_, arg)| arg.layout()))?)
}

/// Makes an operand for each slot of an elementwise op over `rank` axes. If `args` have no outputs, results get none.
#[inline]
pub(crate) fn bind<'a>(
    program: &'a Program,
    args: impl IntoIterator<Item = &'a Arg<'a>>,
    rank: usize,
    operands: &mut Slots<'a>,
) -> Result<()> {
    let mut args = args.into_iter();
    for (position, slot) in program.slots.iter().enumerate() {
        let arg = if slot.role == Role::Index { None } else { args.next() };
        if arg.is_none() && slot.role != Role::Index {
            break;
        }
        match arg {
            Some(arg) if slot.form == Form::Element => {
                operands.push(Operand { dtype: slot.dtype, ..arg.operand(&slot.name, slot.role) })
            }
            _ => operands.push(program.operand(position, arg.map(Arg::place), u8::MAX, rank)?),
        }
    }
    Ok(())
}

/// An argument as an operand that has `layout` in place of its own.
pub(crate) fn placed<'a>(arg: &'a Arg, name: &'a str, role: Role, layout: &'a Option<Layout>) -> Operand<'a> {
    let mut operand = arg.operand(name, role);
    if let (Place::Memory { address, .. }, Some(layout)) = (operand.place, layout) {
        operand.place = Place::Memory { address, layout };
    }
    operand
}

/// A plain number has no axis.
#[inline]
pub(crate) fn shape_of<'a>(arg: &'a Arg) -> &'a [usize] {
    arg.layout().map_or(&[], Layout::shape)
}
