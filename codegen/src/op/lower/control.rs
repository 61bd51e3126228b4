//! Lowers blocks, bindings, branches and loops.

use super::builder::Fragment;
use super::node::{Lowered, Lowering};
use crate::ir::{Operation, Range, Statement, VariableId};
use crate::op::tree::{NodeId, Pattern};

impl Lowering<'_> {
    /// Every local has a variable of its own, so a block needs no scope.
    pub fn block(&mut self, statements: &[NodeId], tail: Option<NodeId>) -> Lowered {
        let mut block = Fragment::default();
        for &statement in statements {
            block.statements.append(&mut self.node(statement)?.statements);
        }
        if let Some(tail) = tail {
            let mut tail = self.node(tail)?;
            block.statements.append(&mut tail.statements);
            block.values = tail.values;
        }
        Ok(block)
    }

    pub fn declare(&mut self, pattern: &Pattern, value: Option<NodeId>) -> Lowered {
        let (mut statements, shares) = match (value, pattern) {
            (Some(value), _) => {
                let Fragment { statements, values } = self.node(value)?;
                (statements, self.types.distribute(pattern, value, &values))
            }
            (None, Pattern::Local(local)) => (vec![], vec![(*local, vec![])]),
            (None, _) => return Err(self.unit.untyped()),
        };
        for (local, values) in shares {
            for (scalar, &variable) in self.locals[local].iter().enumerate() {
                statements.push(Statement::Declare { variable, value: values.get(scalar).copied() });
            }
        }
        Ok(Fragment::of_statements(statements))
    }

    pub fn assign(&mut self, pattern: &Pattern, value: NodeId) -> Lowered {
        let mut fragment = self.node(value)?;
        // In `(a, b) = (b, a)`, both are read before either is written.
        if fragment.values.len() > 1 {
            self.builder.pin(&mut fragment);
        }
        let mut statements = fragment.statements;
        for (local, values) in self.types.distribute(pattern, value, &fragment.values) {
            statements.extend(Fragment::of_values(values).assigned_to(&self.locals[local]));
        }
        Ok(Fragment::of_statements(statements))
    }

    pub fn branch(
        &mut self,
        id: NodeId,
        condition: NodeId,
        then: NodeId,
        otherwise: Option<NodeId>,
    ) -> Lowered {
        let Fragment { mut statements, values } = self.node(condition)?;
        let [condition] = values[..] else { return Err(self.unit.untyped()) };
        let then = self.node(then)?;
        let otherwise = otherwise.map_or(Ok(Fragment::default()), |otherwise| self.node(otherwise))?;
        if then.statements.is_empty()
            && otherwise.statements.is_empty()
            && let (&[then], &[otherwise]) = (&then.values[..], &otherwise.values[..])
        {
            let dtype = self.dtype(id)?;
            let select = self.builder.function.push(dtype, Operation::Select { condition, then, otherwise });
            return Ok(Fragment { statements, values: vec![select] });
        }
        let results: Vec<VariableId> =
            self.types.of_node(id).into_iter().map(|dtype| self.builder.mutable_temporary(dtype)).collect();
        statements.extend(results.iter().map(|&variable| Statement::Declare { variable, value: None }));
        statements.push(Statement::If {
            condition,
            then: then.assigned_to(&results),
            otherwise: otherwise.assigned_to(&results),
        });
        Ok(Fragment { statements, values: self.builder.read_all(&results) })
    }

    pub fn repeat(
        &mut self,
        pattern: &Pattern,
        bounds: [NodeId; 2],
        inclusive: bool,
        reversed: bool,
        body: NodeId,
    ) -> Lowered {
        let mut bounds = self.in_order(&bounds, &[])?;
        let [start, end] = self.builder.pin(&mut bounds)[..] else { return Err(self.unit.untyped()) };
        let counter = self.builder.mutable_temporary(self.builder.function[start].dtype);

        // The body gets a copy of the counter, which it is free to change.
        let mut inner = vec![];
        if let Pattern::Local(local) = pattern {
            let [variable] = self.locals[*local][..] else { return Err(self.unit.untyped()) };
            inner.push(Statement::Declare { variable, value: Some(self.builder.read(counter)) });
        }
        inner.append(&mut self.node(body)?.statements);

        let mut statements = bounds.statements;
        statements.push(Statement::For {
            counter,
            range: Range { start, end, inclusive, reversed },
            body: inner,
        });
        Ok(Fragment::of_statements(statements))
    }

    pub fn leave(&mut self, value: Option<NodeId>) -> Lowered {
        let Fragment { mut statements, values } =
            value.map_or(Ok(Fragment::default()), |value| self.node(value))?;
        statements.push(Statement::Return(values));
        Ok(Fragment::of_statements(statements))
    }
}
