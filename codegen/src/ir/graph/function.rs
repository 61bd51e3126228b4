//! Turns the graph of a derivative back into a function, which is then an op like any other.

use super::{Action, Combiner, Graph, Step, ValueId};
use crate::dtype::DType;
use crate::ir::{
    Body, ExpressionId, Function, FunctionId, Module, Operation, Parameter, Primitive, Statement, VariableId,
};
use crate::op::signature::Form;
use crate::value::Exact;

impl Graph {
    /// Gives `function`, which has only its parameters so far, a body that computes these outputs.
    pub(in crate::ir) fn fill_in(
        &self,
        function: &mut Function,
        outputs: &[ValueId],
        module: &Module,
        are_total: &[bool],
    ) {
        let mut writer =
            Writer { graph: self, module, are_total, function, statements: vec![], values: vec![] };
        for (step, is_needed) in self.steps.iter().zip(self.needed_steps(outputs)) {
            let values = if is_needed { writer.step(step) } else { vec![] };
            writer.values.extend((0..step.outputs().len()).map(|n| values.get(n).copied()));
        }

        let mut results = writer.expressions(outputs).into_iter();
        let Writer { mut statements, .. } = writer;
        let updated: Vec<&Parameter> = function.parameters.iter().filter(|own| own.by_reference).collect();
        for (parameter, value) in updated.into_iter().zip(results.by_ref()) {
            statements.push(Statement::Assign { variable: parameter.variable, value });
        }
        let results: Vec<ExpressionId> = results.collect();
        function.results = results.iter().map(|&result| function[result].dtype).collect();
        statements.push(Statement::Return(results));
        function.body = Body::Statements(statements);
    }

    /// An element that is not used still reports a bad index.
    fn needed_steps(&self, outputs: &[ValueId]) -> Vec<bool> {
        let mut are_needed: Vec<bool> =
            self.steps.iter().map(|step| step.action == Action::Element).collect();
        outputs.iter().for_each(|&output| are_needed[self[output].step] = true);
        for (id, step) in self.steps.iter().enumerate().rev() {
            if are_needed[id] {
                step.inputs.iter().for_each(|&input| are_needed[self[input].step] = true);
            }
        }
        are_needed
    }
}

struct Writer<'a> {
    graph: &'a Graph,
    module: &'a Module,
    are_total: &'a [bool],
    function: &'a mut Function,
    statements: Vec<Statement>,
    /// For each value so far that is needed.
    values: Vec<Option<ExpressionId>>,
}

impl Writer<'_> {
    fn expressions(&self, values: &[ValueId]) -> Vec<ExpressionId> {
        values.iter().filter_map(|value| self.values[value.0]).collect()
    }

    /// An expression for each of its outputs.
    fn step(&mut self, step: &Step) -> Vec<ExpressionId> {
        let inputs = self.expressions(&step.inputs);
        let dtypes: Vec<DType> = step.outputs().map(|output| self.graph[output].dtype).collect();
        let dtype = dtypes[0];
        let operation = match step.action {
            Action::Constant(constant, _) => {
                return vec![self.function.push(dtype, Operation::Constant(constant.0))];
            }
            Action::Array(array) => {
                return vec![
                    self.function.push(dtype, Operation::Array { array, alarm: inputs.first().copied() }),
                ];
            }
            Action::Operand(slot) => {
                let Parameter { variable, by_reference } = self.function.parameters[slot];
                if !by_reference {
                    return vec![self.function.read(variable)];
                }
                Operation::Variable(variable)
            }
            Action::Cast(to) => Operation::Cast { to, operand: inputs[0] },
            Action::Intrinsic(intrinsic, own) => Operation::Intrinsic { intrinsic, own, operands: inputs },
            Action::Select => {
                Operation::Select { condition: inputs[0], then: inputs[1], otherwise: inputs[2] }
            }
            Action::Size(axis) => Operation::Size { table: inputs[0], axis },
            Action::Lookup => {
                let lookup = Operation::Lookup { table: inputs[1], indices: inputs[2..].to_vec() };
                return self.guarded(step, &dtypes, |writer| vec![writer.declare(dtype, lookup)]);
            }
            Action::Call(callee) if self.are_total[callee.0] => return self.call(callee, &inputs[1..]),
            Action::Call(callee) => {
                return self.guarded(step, &dtypes, |writer| writer.call(callee, &inputs[1..]));
            }
            Action::Element => {
                return self
                    .guarded(step, &dtypes, |writer| writer.row(Primitive::Element, &inputs[1..], &dtypes));
            }
            Action::Length => return self.row(Primitive::Length, &[], &dtypes),
            Action::Position => return self.row(Primitive::Positions, &[], &dtypes),
            Action::Sweep(sweep, Combiner::Function(combine)) => {
                return self.row(Primitive::Sweep(sweep, combine), &inputs, &dtypes);
            }
            // Only a kernel's graph has these.
            Action::IsReal | Action::Fetch(_) | Action::Alarm | Action::Sweep(_, Combiner::Union) => {
                Operation::Unreachable
            }
        };
        vec![self.declare(dtype, operation)]
    }

    fn declare(&mut self, dtype: DType, operation: Operation) -> ExpressionId {
        let value = self.function.push(dtype, operation);
        let variable = self.variable(value, false);
        self.function.read(variable)
    }

    fn variable(&mut self, value: ExpressionId, is_mutable: bool) -> VariableId {
        let variable = self.function.add_variable(self.function[value].dtype, Form::Element, is_mutable);
        self.statements.push(Statement::Declare { variable, value: Some(value) });
        variable
    }

    fn results(&mut self, dtypes: &[DType]) -> Vec<VariableId> {
        dtypes.iter().map(|&dtype| self.function.add_variable(dtype, Form::Element, false)).collect()
    }

    fn read(&mut self, variables: &[VariableId]) -> Vec<ExpressionId> {
        variables.iter().map(|&variable| self.function.read(variable)).collect()
    }

    fn row(
        &mut self,
        primitive: Primitive,
        arguments: &[ExpressionId],
        dtypes: &[DType],
    ) -> Vec<ExpressionId> {
        let results = self.results(dtypes);
        let values = self.read(&results);
        self.statements.push(Statement::Row { primitive, arguments: arguments.to_vec(), results });
        values
    }

    fn call(&mut self, callee: FunctionId, arguments: &[ExpressionId]) -> Vec<ExpressionId> {
        let mut arguments = arguments.to_vec();
        let mut values = vec![];
        for (argument, parameter) in arguments.iter_mut().zip(&self.module[callee].parameters) {
            if parameter.by_reference {
                let copy = self.variable(*argument, true);
                *argument = self.function.read(copy);
                values.push(*argument);
            }
        }
        let results = self.results(&self.module[callee].results);
        values.extend(self.read(&results));
        self.statements.push(Statement::Call { callee, arguments, results });
        values
    }

    /// Puts what `write` adds under the step's guard. Its values are zeros where that is false.
    fn guarded(
        &mut self,
        step: &Step,
        dtypes: &[DType],
        write: impl FnOnce(&mut Self) -> Vec<ExpressionId>,
    ) -> Vec<ExpressionId> {
        if self.graph.integer(step.inputs[0]) == Some(1) {
            return write(self);
        }
        let mut variables = vec![];
        for &dtype in dtypes {
            let zero = self.function.push(dtype, Operation::Constant(Exact::Integer(0).converted(dtype)));
            variables.push(self.variable(zero, true));
        }
        let start = self.statements.len();
        let values = write(self);
        let mut then = self.statements.split_off(start);
        then.extend(
            variables.iter().zip(values).map(|(&variable, value)| Statement::Assign { variable, value }),
        );
        let condition = self.expressions(&step.inputs[..1])[0];
        self.statements.push(Statement::If { condition, then, otherwise: vec![] });
        self.read(&variables)
    }
}
