//! Lowers constants, and checks that they fit their dtypes.

use super::builder::Fragment;
use super::node::{Lowered, Lowering};
use crate::dtype::Kind;
use crate::ir::{Intrinsic, Operation};
use crate::op::OpError;
use crate::op::tree::{Literal, Node, NodeId};
use crate::value::{Exact, overflows};

/// The largest power of two that an `i128` holds.
const MAX_SHIFT: i128 = i128::BITS as i128 - 2;

impl Lowering<'_> {
    pub fn constant(&mut self, id: NodeId) -> Lowered {
        let dtype = self.dtype(id)?;
        match self.value_of(id)? {
            Exact::Integer(value) if overflows(value, dtype) => Err(OpError::OutOfRange { value, dtype }),
            value => {
                let constant = Operation::Constant(value.converted(dtype.compute()));
                Ok(Fragment::of_values(vec![self.builder.function.push(dtype, constant)]))
            }
        }
    }

    /// The value of a callee's const parameter.
    pub fn const_argument(&self, id: NodeId) -> Result<i128, OpError> {
        if let Exact::Integer(value) = self.value_of(id)? { Ok(value) } else { Err(self.unit.untyped()) }
    }

    /// The value of plain arithmetic on integer constants, if that is what a node is. Like a literal, it must fit.
    pub fn checked_arithmetic(&self, id: NodeId) -> Result<Option<i128>, OpError> {
        let Node::Intrinsic(intrinsic, operands) = &self.unit.function.nodes[id] else {
            return Ok(self.const_argument(id).ok());
        };
        let dtype = self.dtype(id)?;
        let [left, right] = operands[..] else { return Ok(None) };
        if dtype.kind() >= Kind::Float {
            return Ok(None);
        }
        let Some(right) = self.checked_arithmetic(right)? else { return Ok(None) };
        let Some(left) = self.checked_arithmetic(left)? else { return Ok(None) };
        let width = i128::from(u8::BITS) * dtype.size() as i128;
        let value = match intrinsic {
            Intrinsic::Add => left.checked_add(right),
            Intrinsic::Sub => left.checked_sub(right),
            Intrinsic::Mul => left.checked_mul(right),
            // As in Rust, a shift within the type's width may drop bits.
            Intrinsic::Shl if right >= width => Some(left.saturating_mul(1 << right.min(MAX_SHIFT))),
            _ => None,
        };
        match value {
            Some(value) if overflows(value, dtype) => Err(OpError::OutOfRange { value, dtype }),
            value => Ok(value),
        }
    }

    fn value_of(&self, id: NodeId) -> Result<Exact, OpError> {
        match self.unit.function.nodes[id] {
            Node::Literal(literal @ Literal::Float { .. }) => Ok(literal.value(self.dtype(id)?)),
            Node::Literal(Literal::Integer(n)) => Ok(Exact::Integer(n)),
            Node::Constant(position) => Ok(self.unit.constants[position].1),
            Node::ConstGeneric(position) => Ok(Exact::Integer(self.unit.consts[position])),
            Node::Limit(limit, ty) => Ok(limit.of(self.unit.resolve(ty)?)),
            Node::Ascribe(value, _) => self.value_of(value),
            _ => Err(self.unit.untyped()),
        }
    }
}
