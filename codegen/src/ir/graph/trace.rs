//! Makes a graph by running a row op's statements on values that stand for its operands.
//!
//! Both sides of a branch run, each under a guard: a bool that says whether the op would really be there.
//!
//! A derivative needs such a graph of any op. For that one, elementwise functions are written out too, and nothing
//! depends on how a kernel spreads a row.

use super::builder::Builder;
use super::{Action, Combiner, Graph, MAX_STEPS, ValueId, stages};
use crate::dtype::DType;
use crate::ir::{
    Body, ExpressionId, Function, FunctionId, Intrinsic, Module, Operation, Primitive, Range, Statement,
    Sweep, VariableId, passes,
};
use crate::op::OpError;
use crate::op::signature::SlotSet;
use crate::value::Exact;

/// An elementwise function with a longer loop is derived as it stands.
const MOST_UNROLLED_ROUNDS: i128 = 16;

impl Graph {
    /// The graph of a widened module, whose op is called `name` and has `rows` among its slots.
    pub fn trace(name: &str, module: Module, rows: SlotSet) -> Result<Graph, OpError> {
        let id = FunctionId(module.functions.len() - 1);
        let main = &module[id];
        let parameters = main.parameters.len();
        let updated = (0..parameters).filter(|&slot| main.parameters[slot].by_reference);
        let written: Vec<usize> = updated.chain(parameters..parameters + main.results.len()).collect();

        let writes_rows = written.iter().any(|&slot| rows.contains(slot));
        let mut builder = Builder::new(rows);
        let mut tracer = Tracer {
            name,
            module: &module,
            builder: &mut builder,
            are_total: &passes::total_functions(&module),
            purpose: Purpose::Kernel { writes_rows },
            work: 0,
        };
        let operands = main.parameters.iter().enumerate().map(|(slot, parameter)| {
            tracer.builder.value(Action::Operand(slot), &[], main[parameter.variable].dtype)
        });
        let operands: Vec<ValueId> = operands.collect();
        let always = tracer.builder.boolean(true);
        let values = tracer.call(id, &operands, always)?;

        let mut graph = builder.graph;
        graph.module = module;
        graph.outputs = written.into_iter().zip(values).collect();
        let scalars = graph.outputs.iter().filter(|&&(slot, _)| !rows.contains(slot));
        if scalars.map(|&(_, value)| value).chain(graph.indices()).any(|value| graph[value].is_partial) {
            let reason = "a scalar result or an index comes from a `partial_fold`; `merge` the pieces first";
            return Err(OpError::misuse(name, reason));
        }
        let mut merges =
            graph.steps.iter().filter(|step| matches!(step.action, Action::Sweep(Sweep::Merge, _)));
        if merges.any(|step| step.inputs.iter().all(|&input| !graph[input].is_partial)) {
            return Err(OpError::misuse(
                name,
                "`merge` takes the states of pieces, which come from a `partial_fold`",
            ));
        }
        graph.stages = stages::cut(&graph);
        Ok(graph)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Kernel { writes_rows: bool },
    Derivative,
}

pub(in crate::ir) struct Tracer<'a> {
    name: &'a str,
    module: &'a Module,
    builder: &'a mut Builder,
    are_total: &'a [bool],
    purpose: Purpose,
    /// The statements and rounds of loops that have run.
    work: usize,
}

/// One call that is written out.
struct Frame<'a> {
    function: &'a Function,
    /// What each variable holds, and the guard that it was declared under.
    variables: Vec<(ValueId, ValueId)>,
    guard: ValueId,
    results: Option<Vec<ValueId>>,
    /// Whether the innermost loop has been left by `break`, and its present round by `continue`.
    has_broken: ValueId,
    has_continued: ValueId,
}

impl<'a> Tracer<'a> {
    /// One that adds to the graph of a derivative.
    pub fn deriving(
        name: &'a str,
        module: &'a Module,
        are_total: &'a [bool],
        builder: &'a mut Builder,
    ) -> Self {
        Tracer { name, module, builder, are_total, purpose: Purpose::Derivative, work: 0 }
    }

    /// Gives what an [`Action::Call`] does.
    pub fn call(
        &mut self,
        callee: FunctionId,
        arguments: &[ValueId],
        guard: ValueId,
    ) -> Result<Vec<ValueId>, OpError> {
        let function = &self.module[callee];
        match &function.derivative {
            _ if !function.is_rowwise => Ok(self.elementwise_call(callee, arguments, guard)),
            None => self.write_out(function, arguments, guard),
            Some(own) => {
                let outputs = self.call_step(callee, arguments, guard);
                for (output, port) in outputs.iter().zip(&own.outputs) {
                    self.builder.graph.values[output.0].varies = port.is_row;
                }
                Ok(outputs)
            }
        }
    }

    fn elementwise_call(
        &mut self,
        callee: FunctionId,
        arguments: &[ValueId],
        guard: ValueId,
    ) -> Vec<ValueId> {
        if self.purpose != Purpose::Derivative {
            let guard = self.guard_for(callee, guard);
            return self.call_step(callee, arguments, guard);
        }
        let function = &self.module[callee];
        let has_floats = function.outputs().into_iter().any(DType::is_inexact);
        let work = self.work;
        // One that is too long for that stays a call.
        if has_floats
            && function.derivative.is_none()
            && let Ok(outputs) = self.write_out(function, arguments, guard)
        {
            return outputs;
        }
        self.work = work;
        self.call_step(callee, arguments, guard)
    }

    fn call_step(&mut self, callee: FunctionId, arguments: &[ValueId], guard: ValueId) -> Vec<ValueId> {
        let inputs = [&[guard], arguments].concat();
        self.builder.step(Action::Call(callee), &inputs, &self.module[callee].outputs())
    }

    fn write_out(
        &mut self,
        function: &'a Function,
        arguments: &[ValueId],
        guard: ValueId,
    ) -> Result<Vec<ValueId>, OpError> {
        let Body::Statements(statements) = &function.body else {
            return Err(OpError::misuse(self.name, "C++ text cannot be traced"));
        };
        let updated = function.parameters.iter().filter(|parameter| parameter.by_reference);
        let never = self.builder.boolean(false);
        let variables = vec![(never, never); function.variables.len()];
        let mut frame =
            Frame { function, variables, guard, results: None, has_broken: never, has_continued: never };
        for (parameter, &argument) in function.parameters.iter().zip(arguments) {
            frame.declare(parameter.variable, argument);
        }
        self.statements(&mut frame, statements)?;
        let updated: Vec<ValueId> = updated.map(|parameter| frame.read(parameter.variable)).collect();
        let unreached = || function.results.iter().map(|&dtype| self.builder.zero(dtype)).collect();
        Ok([updated, frame.results.unwrap_or_else(unreached)].concat())
    }

    /// A function that may loop, run C++ or report an index must see only the values that the op would give it. Any other always runs.
    fn guard_for(&mut self, callee: FunctionId, guard: ValueId) -> ValueId {
        if self.are_total[callee.0] { self.builder.boolean(true) } else { self.if_real(guard) }
    }

    fn if_real(&mut self, guard: ValueId) -> ValueId {
        if self.purpose == Purpose::Derivative {
            return guard;
        }
        let is_real = self.builder.value(Action::IsReal, &[], DType::Bool);
        self.builder.and(is_real, guard)
    }

    fn statements(&mut self, frame: &mut Frame<'a>, statements: &[Statement]) -> Result<(), OpError> {
        self.work += 1 + statements.len();
        if self.work.max(self.builder.graph.steps.len()) > MAX_STEPS {
            let reason = format!(
                "with its loops unrolled it has more than {MAX_STEPS} steps; move a loop to an elementwise op"
            );
            return Err(OpError::misuse(self.name, reason));
        }
        for statement in statements {
            if self.builder.graph.integer(frame.guard) == Some(0) {
                break;
            }
            self.statement(frame, statement)?;
        }
        Ok(())
    }

    fn statement(&mut self, frame: &mut Frame<'a>, statement: &Statement) -> Result<(), OpError> {
        match statement {
            Statement::Declare { variable, value } => {
                let value = match value {
                    Some(value) => self.expression(frame, *value, frame.guard),
                    None => self.builder.zero(frame.function[*variable].dtype),
                };
                frame.declare(*variable, value);
            }
            Statement::Assign { variable, value } => {
                let value = self.expression(frame, *value, frame.guard);
                self.assign(frame, *variable, value);
            }
            Statement::Call { callee, arguments, results } => {
                let values = self.expressions(frame, arguments, frame.guard);
                let mut given = self.call(*callee, &values, frame.guard)?.into_iter();
                for (parameter, &argument) in self.module[*callee].parameters.iter().zip(arguments) {
                    if parameter.by_reference
                        && let Some(value) = given.next()
                        && let Operation::Variable(variable) = frame.function[argument].operation
                    {
                        self.assign(frame, variable, value);
                    }
                }
                results.iter().zip(given).for_each(|(&variable, value)| frame.declare(variable, value));
            }
            Statement::Row { primitive, arguments, results } => {
                let arguments = self.expressions(frame, arguments, frame.guard);
                let given = self.primitive(*primitive, &arguments, frame.guard);
                results.iter().zip(given).for_each(|(&variable, value)| frame.declare(variable, value));
            }
            Statement::If { condition, then, otherwise } => {
                self.branch(frame, *condition, [then, otherwise])?
            }
            Statement::For { counter, range, body } => self.unroll(frame, *counter, *range, body)?,
            Statement::Break => frame.has_broken = self.jump(frame, frame.has_broken),
            Statement::Continue => frame.has_continued = self.jump(frame, frame.has_continued),
            Statement::Return(values) => {
                let mut values = self.expressions(frame, values, frame.guard);
                for (value, earlier) in values.iter_mut().zip(frame.results.take().unwrap_or_default()) {
                    *value = self.builder.select(frame.guard, *value, earlier);
                }
                frame.results = Some(values);
                frame.guard = self.builder.boolean(false);
            }
        }
        Ok(())
    }

    fn assign(&mut self, frame: &mut Frame, variable: VariableId, value: ValueId) {
        let (held, declared_under) = &mut frame.variables[variable.0];
        *held = if *declared_under == frame.guard {
            value
        } else {
            self.builder.select(frame.guard, value, *held)
        };
    }

    /// Ends the present path. Returns whether this jump or an `earlier` one to the same place is taken.
    fn jump(&mut self, frame: &mut Frame, earlier: ValueId) -> ValueId {
        let taken = std::mem::replace(&mut frame.guard, self.builder.boolean(false));
        self.builder.or(earlier, taken)
    }

    fn branch(
        &mut self,
        frame: &mut Frame<'a>,
        condition: ExpressionId,
        sides: [&[Statement]; 2],
    ) -> Result<(), OpError> {
        let before = frame.guard;
        let condition = self.expression(frame, condition, before);
        let entries = self.guards_of_sides(before, condition);
        let mut exits = entries;
        for (guard, side) in exits.iter_mut().zip(sides) {
            frame.guard = *guard;
            self.statements(frame, side)?;
            *guard = frame.guard;
        }
        frame.guard = if exits == entries { before } else { self.builder.or(exits[0], exits[1]) };
        Ok(())
    }

    fn guards_of_sides(&mut self, guard: ValueId, condition: ValueId) -> [ValueId; 2] {
        [condition, self.builder.not(condition)].map(|side| self.builder.and(guard, side))
    }

    fn unroll(
        &mut self,
        frame: &mut Frame<'a>,
        counter: VariableId,
        range: Range,
        body: &[Statement],
    ) -> Result<(), OpError> {
        let [Some(start), Some(end)] =
            [range.start, range.end].map(|end| self.builder.graph.integer(frame.read(end)))
        else {
            return Err(OpError::misuse(self.name, "a loop in a row op must have constant ends"));
        };
        let end = end + i128::from(range.inclusive);
        if !frame.function.is_rowwise && end - start > MOST_UNROLLED_ROUNDS {
            return Err(OpError::misuse(self.name, "a loop is too long to unroll"));
        }
        let enclosing = (frame.has_broken, frame.has_continued);
        let never = self.builder.boolean(false);
        frame.has_broken = never;
        for round in start..end {
            let count = if range.reversed { start + end - 1 - round } else { round };
            let count = self.builder.constant(Exact::Integer(count), frame.function[counter].dtype);
            frame.declare(counter, count);
            frame.has_continued = never;
            self.statements(frame, body)?;
            frame.guard = self.builder.or(frame.guard, frame.has_continued);
        }
        frame.guard = self.builder.or(frame.guard, frame.has_broken);
        (frame.has_broken, frame.has_continued) = enclosing;
        Ok(())
    }

    fn primitive(&mut self, primitive: Primitive, arguments: &[ValueId], guard: ValueId) -> Vec<ValueId> {
        match primitive {
            Primitive::Length => self.builder.step(Action::Length, &[], &[DType::U64]),
            Primitive::Positions => self.builder.step(Action::Position, &[], &[DType::U64]),
            Primitive::Element => vec![self.element(arguments[0], arguments[1], guard)],
            // No result depends on the pieces, so a derivative takes the whole row for one.
            Primitive::Sweep(Sweep::PartialFold, combine) if self.purpose == Purpose::Derivative => {
                self.primitive(Primitive::Sweep(Sweep::Fold, combine), arguments, guard)
            }
            Primitive::Sweep(Sweep::Merge, _) if self.purpose == Purpose::Derivative => {
                arguments[..arguments.len() / 2].to_vec()
            }
            Primitive::Sweep(sweep, combine) => {
                // Every thread must take part, so one that is not really here brings identities.
                let guard = self.guard_for(combine, guard);
                let (states, identity) = arguments.split_at(arguments.len() / 2);
                let states = states
                    .iter()
                    .zip(identity)
                    .map(|(&state, &identity)| self.builder.select(guard, state, identity));
                let inputs: Vec<ValueId> = states.chain(identity.iter().copied()).collect();
                let action = Action::Sweep(sweep, Combiner::Function(combine));
                self.builder.step(action, &inputs, &self.module[combine].results)
            }
        }
    }

    /// It is zero if the index is bad.
    fn element(&mut self, row: ValueId, index: ValueId, guard: ValueId) -> ValueId {
        let builder = &mut self.builder;
        let dtype = builder.graph[row].dtype;
        let Purpose::Kernel { writes_rows } = self.purpose else {
            return builder.value(Action::Element, &[guard, row, index], dtype);
        };
        let position = builder.convert(index, DType::U64);
        let length = builder.value(Action::Length, &[], DType::U64);
        let is_inside = builder.compare(Intrinsic::Lt, position, length);
        let [is_good, is_bad] = self.guards_of_sides(guard, is_inside);

        let builder = &mut self.builder;
        let reported = builder.convert(index, DType::I64);
        builder.step(Action::Alarm, &[is_bad, reported], &[]);
        // A row that is written may be the same memory, and another thread may have got there already.
        if let (Action::Operand(slot), false) = (builder.graph.action(row), writes_rows) {
            return builder.value(Action::Fetch(slot), &[is_good, position], dtype);
        }
        let positions = builder.value(Action::Position, &[], DType::U64);
        let is_wanted = builder.compare(Intrinsic::Eq, positions, position);
        let zero = builder.zero(dtype);
        let state = builder.select(is_wanted, row, zero);
        builder.value(Action::Sweep(Sweep::Fold, Combiner::Union), &[state, zero], dtype)
    }

    fn expressions(&mut self, frame: &Frame, ids: &[ExpressionId], guard: ValueId) -> Vec<ValueId> {
        ids.iter().map(|&id| self.expression(frame, id, guard)).collect()
    }

    fn expression(&mut self, frame: &Frame, id: ExpressionId, guard: ValueId) -> ValueId {
        let dtype = frame.function[id].dtype;
        let (action, inputs) = match &frame.function[id].operation {
            Operation::Constant(value) => return self.builder.constant(*value, dtype),
            Operation::Variable(variable) => return frame.read(*variable),
            Operation::Unreachable => return self.builder.zero(dtype),
            Operation::Retype(operand) => return self.expression(frame, *operand, guard),
            Operation::Select { condition, then, otherwise } => {
                let condition = self.expression(frame, *condition, guard);
                let [if_true, if_false] = self.guards_of_sides(guard, condition);
                let then = self.expression(frame, *then, if_true);
                let otherwise = self.expression(frame, *otherwise, if_false);
                return self.builder.select(condition, then, otherwise);
            }
            Operation::Cast { to, operand } => {
                (Action::Cast(*to), self.expressions(frame, &[*operand], guard))
            }
            Operation::Intrinsic { intrinsic, own, operands } => {
                (Action::Intrinsic(*intrinsic, *own), self.expressions(frame, operands, guard))
            }
            Operation::Array { array, alarm } => {
                (Action::Array(*array), self.expressions(frame, alarm.as_slice(), guard))
            }
            Operation::Size { table, axis } => {
                (Action::Size(*axis), self.expressions(frame, &[*table], guard))
            }
            Operation::Lookup { table, indices } => {
                let operands = self.expressions(frame, &[&[*table], &indices[..]].concat(), guard);
                (Action::Lookup, [vec![self.if_real(guard)], operands].concat())
            }
            Operation::Call { callee, arguments } => {
                let arguments = self.expressions(frame, arguments, guard);
                return self.elementwise_call(*callee, &arguments, guard)[0];
            }
        };
        self.builder.value(action, &inputs, dtype)
    }
}

impl Frame<'_> {
    fn declare(&mut self, variable: VariableId, value: ValueId) {
        self.variables[variable.0] = (value, self.guard);
    }

    fn read(&self, variable: VariableId) -> ValueId {
        self.variables[variable.0].0
    }
}
