//! Pairing an op's slots with a call's arguments.

use arrayvec::ArrayVec;
use kernsmith_codegen::layout::MAX_OPERANDS;
use kernsmith_codegen::op::Slot;

use crate::family::{Operand, Place, Role};
use crate::{Arg, DType, OpError, Result};

/// One for each slot of a kernel.
pub(crate) type Slots<'a> = ArrayVec<Operand<'a>, MAX_OPERANDS>;

#[inline]
pub(crate) fn dtypes(op: &str, args: &[Arg]) -> Result<ArrayVec<DType, MAX_OPERANDS>> {
    check_operand_count(op, args.len())?;
    Ok(args.iter().map(Arg::dtype).collect())
}

#[inline]
pub(crate) fn check_operand_count(op: &str, count: usize) -> Result<()> {
    if count <= MAX_OPERANDS { Ok(()) } else { Err(OpError::too_many_operands(op).into()) }
}

/// Pairs each slot with the next argument. An index takes none, and counts over all axes.
#[inline]
pub(crate) fn bind<'a>(slots: &'a [Slot], args: &'a [Arg<'a>], operands: &mut Slots<'a>) {
    let mut args = args.iter();
    operands.extend(slots.iter().map_while(|slot| {
        let place =
            if slot.role == Role::Index { Place::Index { axes: u8::MAX } } else { args.next()?.place() };
        Some(Operand { name: &slot.name, dtype: slot.dtype, role: slot.role, place })
    }));
}
