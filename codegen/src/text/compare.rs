//! Exact comparisons of integers that no one dtype holds.

use std::cmp::Ordering;

use super::Rule;
use super::lower::{Lowered, Lowering};
use crate::dtype::{DType, Kind};
use crate::ir::Intrinsic;
use crate::op::OpError;
use crate::op::signature::Type;
use crate::op::tree::{LocalId, Node, NodeId, Pattern};
use crate::value::{Exact, overflows};

impl Lowering<'_> {
    /// The answer of the comparison `callee`, unless promotion gives the right one.
    pub(super) fn compare_integers(
        &mut self,
        callee: usize,
        holds: fn(Ordering) -> bool,
        arguments: &[Lowered],
    ) -> Result<Option<NodeId>, OpError> {
        let &[a, b] = arguments else { return Ok(None) };
        let is_signed = |term: Lowered| term.typed.dtype.kind() == Kind::Signed;
        // Every dtype has 0, so a number out of range is on the same side of all its values.
        let order = match (a.integer(), b.integer()) {
            (Some(a), Some(b)) => a.cmp(&b),
            (Some(a), None) if overflows(a, b.typed.dtype) => a.cmp(&0),
            (None, Some(b)) if overflows(b, a.typed.dtype) => 0.cmp(&b),
            (None, None) if is_signed(a) && b.typed.dtype == DType::U64 => {
                return self.compare_with_u64(callee, [a, b], 0, holds(Ordering::Less)).map(Some);
            }
            (None, None) if a.typed.dtype == DType::U64 && is_signed(b) => {
                return self.compare_with_u64(callee, [a, b], 1, holds(Ordering::Greater)).map(Some);
            }
            _ => return Ok(None),
        };
        Ok(Some(self.boolean(holds(order))))
    }

    /// The argument at position `signed` either decides by being negative, or is a u64 like the other.
    fn compare_with_u64(
        &mut self,
        callee: usize,
        mut arguments: [Lowered; 2],
        signed: usize,
        if_negative: bool,
    ) -> Result<NodeId, OpError> {
        // Both are kept in variables, so that each is written once and outside the branch.
        let dtype = arguments[signed].typed.dtype;
        let mut statements = vec![];
        let mut locals = vec![];
        for argument in &mut arguments {
            let value = self.convert(*argument, argument.typed.dtype)?;
            let local = self.new_local();
            statements.push(self.function.push(Node::Let(Pattern::Local(local), Some(value))));
            locals.push(local);
            let read = self.function.push(Node::Local(local));
            let unsigned = self.function.push(Node::Cast(read, Type::Known(DType::U64)));
            *argument = Lowered::strong(unsigned, DType::U64);
        }
        let read = self.function.push(Node::Local(locals[signed]));
        let zero = self.constant(dtype, Exact::Integer(0));
        let condition = self.function.push(Node::Intrinsic(Intrinsic::Lt, vec![read, zero]));
        let then = self.boolean(if_negative);
        let as_unsigned = self.call(callee, Rule::Plain, &arguments)?;
        let otherwise = Some(self.convert(as_unsigned, DType::Bool)?);
        let answer = self.function.push(Node::If { condition, then, otherwise });
        Ok(self.function.push(Node::Block { statements, tail: Some(answer) }))
    }

    fn new_local(&mut self) -> LocalId {
        self.function.locals.push("compared".to_owned());
        self.function.locals.len() - 1
    }
}
