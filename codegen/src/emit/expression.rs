//! Prints expressions.

use super::function::Printer;
use super::spelling::Spelling;
use crate::dtype::DType;
use crate::ir::{Expression, ExpressionId, Intrinsic, Operation};

impl Printer<'_> {
    pub fn expression(&self, id: ExpressionId) -> String {
        let Expression { dtype, operation } = &self.function[id];
        match operation {
            Operation::Constant(value) => value.to_cpp(*dtype),
            Operation::Variable(variable) => self.function[*variable].name.clone(),
            Operation::Unreachable => format!("{dtype}{{}}"),
            Operation::Cast { to, operand } => format!("cast<{to}>({})", self.expression(*operand)),
            Operation::Retype(operand) => self.operand(*operand),
            Operation::Intrinsic { intrinsic, own, operands } => self.intrinsic(*intrinsic, *own, operands),
            Operation::Call { callee, arguments } => {
                format!("{}({})", self.module[*callee].name, self.expressions(arguments).join(", "))
            }
            Operation::Array { array, alarm } => {
                let alarm = alarm.map_or("Alarm{}".to_owned(), |alarm| self.expression(alarm));
                format!("array{array}({alarm})")
            }
            Operation::Lookup { table, indices } => {
                format!("{}({})", self.expression(*table), self.expressions(indices).join(", "))
            }
            Operation::Size { table, axis } => format!("{}.shape[{axis}]", self.expression(*table)),
            Operation::Select { condition, then, otherwise } => {
                format!(
                    "{} ? {} : {}",
                    self.operand(*condition),
                    self.operand(*then),
                    self.operand(*otherwise)
                )
            }
        }
    }

    pub fn expressions(&self, ids: &[ExpressionId]) -> Vec<String> {
        ids.iter().map(|&id| self.expression(id)).collect()
    }

    /// An expression that is safe beside any operator.
    fn operand(&self, id: ExpressionId) -> String {
        let has_operator = match self.function[id].operation {
            Operation::Select { .. } => true,
            Operation::Intrinsic { intrinsic, own, .. } => {
                !matches!(Spelling::of(intrinsic, own), Spelling::Function { .. })
            }
            _ => false,
        };
        let text = self.expression(id);
        if has_operator { format!("({text})") } else { text }
    }

    fn intrinsic(&self, intrinsic: Intrinsic, own: DType, operands: &[ExpressionId]) -> String {
        let beside_operator = || operands.iter().map(|&id| self.operand(id)).collect::<Vec<_>>();
        match Spelling::of(intrinsic, own) {
            Spelling::Infix(operator) => beside_operator().join(&format!(" {operator} ")),
            Spelling::Negation => {
                let operand = beside_operator().concat();
                // Two minus signs together would be a decrement.
                if operand.starts_with('-') { format!("-({operand})") } else { format!("-{operand}") }
            }
            Spelling::Function { namespace, .. } => {
                let storage = if intrinsic.needs_storage_type() { format!("<{own}>") } else { String::new() };
                format!(
                    "{namespace}::{}{storage}({})",
                    intrinsic.name(),
                    self.expressions(operands).join(", ")
                )
            }
        }
    }
}
