//! Lowers tables and constant arrays.

use super::builder::Fragment;
use super::node::{Lowered, Lowering};
use crate::dtype::{DType, Kind};
use crate::ir::{Array, ExpressionId, Operation, Variable};
use crate::op::OpError;
use crate::op::signature::Form;
use crate::op::tree::{Node, NodeId};
use crate::value::Exact;

impl Lowering<'_> {
    /// The function's parameter for reporting a bad index.
    pub fn alarm(&mut self) -> ExpressionId {
        let variable =
            Variable { name: "alarm".to_owned(), dtype: DType::U64, form: Form::Alarm, is_mutable: false };
        let alarm = *self.alarm.get_or_insert_with(|| self.builder.add(variable));
        self.builder.read(alarm)
    }

    pub fn array(&mut self, position: usize, is_checked: bool) -> Lowered {
        let given = &self.unit.arrays[position];
        self.check_array(given)?;
        let arrays = &mut self.instances.module.arrays;
        let array = arrays.iter().position(|known| known.is_same(given)).unwrap_or_else(|| {
            arrays.push(given.clone());
            arrays.len() - 1
        });
        let alarm = is_checked.then(|| self.alarm());
        Ok(Fragment::of_values(vec![
            self.builder.function.push(given.dtype, Operation::Array { array, alarm }),
        ]))
    }

    fn check_array(&self, Array { dtype, shape, values }: &Array) -> Result<(), OpError> {
        let count: usize = shape.iter().product();
        let reason = match dtype.kind() {
            _ if count > Array::MAX_LENGTH => format!("has over {} elements", Array::MAX_LENGTH),
            _ if values.len() != count => "has rows of different lengths".to_owned(),
            Kind::Signed | Kind::Unsigned => return Ok(()),
            Kind::Float if dtype.compute() == *dtype => return Ok(()),
            _ => format!("holds {dtype}, and not integers, f32 or f64"),
        };
        Err(OpError::misuse(self.unit.name, format!("a constant array {reason}; pass a table instead")))
    }

    pub fn lookup(&mut self, id: NodeId, table: NodeId, indices: &[NodeId]) -> Lowered {
        let dtype = self.dtype(id)?;
        let operands = self.in_order(&[&[table], indices].concat(), &[0])?;
        let lookup = |operands: Vec<ExpressionId>| Operation::Lookup {
            table: operands[0],
            indices: operands[1..].to_vec(),
        };
        Ok(self.builder.combine(operands, dtype, lookup))
    }

    pub fn size(&mut self, table: NodeId, axis: usize) -> Lowered {
        // A loop in a row op needs a constant.
        if let Node::Array { position, .. } = self.unit.function.nodes[table] {
            let size = Exact::Integer(self.unit.arrays[position].shape[axis] as i128);
            return Ok(Fragment::of_values(vec![
                self.builder.function.push(DType::U64, Operation::Constant(size)),
            ]));
        }
        let table = self.node(table)?;
        Ok(self.builder.combine(table, DType::U64, |operands| Operation::Size { table: operands[0], axis }))
    }
}
