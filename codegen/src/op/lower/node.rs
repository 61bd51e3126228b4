//! Lowers one function, node by node. A tuple becomes its scalars.

use super::builder::{Builder, Fragment};
use super::{Instances, Unit};
use crate::dtype::DType;
use crate::ir::{
    Body, Function, FunctionId, Intrinsic, Operation, Parameter, Primitive, Statement, VariableId,
};
use crate::op::infer::Types;
use crate::op::program::identifier;
use crate::op::signature::Role;
use crate::op::tree::{Callee, LocalId, Node, NodeId};
use crate::op::{COMBINES_NUMBERS, OpError};
use crate::value::Exact;

pub(super) type Lowered = Result<Fragment, OpError>;

pub(super) struct Lowering<'a> {
    pub instances: &'a mut Instances,
    pub unit: &'a Unit<'a>,
    pub types: Types,
    pub builder: Builder,
    /// For each local of the tree, a variable for each of its scalars.
    pub locals: Vec<Vec<VariableId>>,
    /// The parameter that is added once a constant array needs it.
    pub alarm: Option<VariableId>,
}

impl Lowering<'_> {
    pub fn function(instances: &mut Instances, unit: &Unit) -> Result<Function, OpError> {
        let mut lowering = Lowering {
            instances,
            unit,
            types: unit.infer(),
            builder: Builder::new(),
            locals: vec![],
            alarm: None,
        };
        lowering.locals =
            (0..unit.function.locals.len()).map(|local| lowering.variables_for(local)).collect();

        let signature = &unit.function.signature;
        let mut parameters = vec![];
        for (parameter, variables) in signature.parameters.iter().zip(&lowering.locals) {
            let [variable] = variables[..] else { return Err(unit.untyped()) };
            lowering.builder.function.variables[variable.0].form = parameter.form;
            parameters.push(Parameter { variable, by_reference: parameter.role == Role::Update });
        }
        let results = signature.results.iter().map(|&ty| unit.resolve(ty)).collect::<Result<_, _>>()?;
        let body = match unit.cuda {
            Some(text) => cuda_body(unit, text),
            None => Body::Statements(lowering.leave(unit.function.nodes.len().checked_sub(1))?.statements),
        };
        parameters.extend(lowering.alarm.map(|variable| Parameter { variable, by_reference: false }));
        let is_rowwise = !signature.rows.is_empty();
        Ok(Function { parameters, results, body, is_rowwise, ..lowering.builder.function })
    }

    fn variables_for(&mut self, local: LocalId) -> Vec<VariableId> {
        let written = &self.unit.function.locals[local];
        // The author's own C++ uses the names as they were written.
        let name = if self.unit.cuda.is_some() {
            written.clone()
        } else {
            format!("{}_{local}", identifier(written))
        };
        let dtypes = self.types.of_local(local);
        if let [dtype] = dtypes[..] {
            return vec![self.builder.local(name, dtype)];
        }
        dtypes
            .into_iter()
            .enumerate()
            .map(|(n, dtype)| self.builder.local(format!("{name}f{n}"), dtype))
            .collect()
    }

    pub fn node(&mut self, id: NodeId) -> Lowered {
        let mut fragment = match &self.unit.function.nodes[id] {
            Node::Literal(_) | Node::Constant(_) | Node::ConstGeneric(_) | Node::Limit(..) => {
                self.constant(id)
            }
            Node::Local(local) => Ok(Fragment::of_values(self.builder.read_all(&self.locals[*local]))),
            Node::Tuple(fields) => self.in_order(fields, &[]),
            Node::Field(tuple, position) => self.field(*tuple, *position),
            Node::Ascribe(value, _) => self.node(*value),
            Node::Cast(value, _) => self.cast(id, *value),
            Node::Intrinsic(intrinsic, operands) => self.intrinsic(id, *intrinsic, operands),
            Node::Unrounded(value, _) => self.unrounded(id, *value),
            Node::Call(callee, arguments) => self.call(id, callee, arguments),
            Node::Array { position, is_checked } => self.array(*position, *is_checked),
            Node::Lookup { table, indices } => self.lookup(id, *table, indices),
            Node::Size { table, axis } => self.size(*table, *axis),
            Node::Length(row) => self.measure(id, Primitive::Length, *row),
            Node::Positions(row) => self.measure(id, Primitive::Positions, *row),
            Node::Element { row, index } => self.primitive(id, Primitive::Element, &[*row, *index]),
            Node::Sweep { sweep, rows, identity, combine } => {
                let combine = self.instantiate(id, combine)?;
                if self.instances.module[combine].takes_alarm() {
                    return Err(OpError::misuse(self.unit.name, COMBINES_NUMBERS));
                }
                self.primitive(id, Primitive::Sweep(*sweep, combine), &[*rows, *identity])
            }
            Node::If { condition, then, otherwise } => self.branch(id, *condition, *then, *otherwise),
            Node::Block { statements, tail } => self.block(statements, *tail),
            Node::Let(pattern, value) => self.declare(pattern, *value),
            Node::Assign(pattern, value) => self.assign(pattern, *value),
            Node::For { counter, start, end, inclusive, reversed, body } => {
                self.repeat(counter, [*start, *end], *inclusive, *reversed, *body)
            }
            Node::Break => Ok(Fragment::of_statements(vec![Statement::Break])),
            Node::Continue => Ok(Fragment::of_statements(vec![Statement::Continue])),
            Node::Return(value) => self.leave(*value),
        }?;
        // A node that never finishes has a type but no value.
        for dtype in self.types.of_node(id).into_iter().skip(fragment.values.len()) {
            fragment.values.push(self.builder.function.push(dtype, Operation::Unreachable));
        }
        Ok(fragment)
    }

    pub fn dtype(&self, id: NodeId) -> Result<DType, OpError> {
        if let [dtype] = self.types.of_node(id)[..] { Ok(dtype) } else { Err(self.unit.untyped()) }
    }

    /// Evaluates nodes from left to right. Those at the positions `by_reference` must stay variables.
    pub fn in_order(&mut self, nodes: &[NodeId], by_reference: &[usize]) -> Lowered {
        let mut fragments = vec![];
        for &node in nodes {
            fragments.push(self.node(node)?);
        }
        let last_with_effects =
            fragments.iter().rposition(|fragment| !fragment.statements.is_empty()).unwrap_or(0);
        let mut joined = Fragment::default();
        for (position, mut fragment) in fragments.into_iter().enumerate() {
            if position < last_with_effects && !by_reference.contains(&position) {
                self.builder.pin(&mut fragment);
            }
            joined.statements.append(&mut fragment.statements);
            joined.values.append(&mut fragment.values);
        }
        Ok(joined)
    }

    fn field(&mut self, tuple: NodeId, position: usize) -> Lowered {
        let Fragment { statements, values } = self.node(tuple)?;
        let fields = self.types.of_fields(tuple);
        let before = fields.iter().take(position).map(Vec::len).sum();
        let length = fields.get(position).ok_or_else(|| self.unit.untyped())?.len();
        Ok(Fragment { statements, values: values.into_iter().skip(before).take(length).collect() })
    }

    fn cast(&mut self, id: NodeId, value: NodeId) -> Lowered {
        let from = self.dtype(value)?;
        let to = self.dtype(id)?;
        let fragment = self.node(value)?;
        let operand = *fragment.values.first().ok_or_else(|| self.unit.untyped())?;
        let operation =
            if from.compute() == to { Operation::Retype(operand) } else { Operation::Cast { to, operand } };
        Ok(self.builder.combine(fragment, to, |_| operation))
    }

    fn unrounded(&mut self, id: NodeId, value: NodeId) -> Lowered {
        let dtype = self.dtype(id)?;
        let to = dtype.compute();
        let mut fragment = self.node(value)?;
        if self.dtype(value)?.compute() != to {
            fragment =
                self.builder.combine(fragment, to, |values| Operation::Cast { to, operand: values[0] });
        }
        Ok(self.builder.combine(fragment, dtype, |values| Operation::Retype(values[0])))
    }

    fn primitive(&mut self, id: NodeId, primitive: Primitive, arguments: &[NodeId]) -> Lowered {
        let Fragment { mut statements, values: arguments } = self.in_order(arguments, &[])?;
        let results: Vec<VariableId> =
            self.types.of_node(id).into_iter().map(|dtype| self.builder.temporary(dtype)).collect();
        let values = self.builder.read_all(&results);
        statements.push(Statement::Row { primitive, arguments, results });
        Ok(Fragment { statements, values })
    }

    /// All the rows of a call are equally long, so this one counts only for its effects.
    fn measure(&mut self, id: NodeId, primitive: Primitive, row: NodeId) -> Lowered {
        let mut statements = self.node(row)?.statements;
        let mut measured = self.primitive(id, primitive, &[])?;
        statements.append(&mut measured.statements);
        Ok(Fragment { statements, values: measured.values })
    }

    fn intrinsic(&mut self, id: NodeId, intrinsic: Intrinsic, operands: &[NodeId]) -> Lowered {
        let [own] = self.types.generics_at(id)[..] else { return Err(self.unit.untyped()) };
        self.checked_arithmetic(id)?;
        let dtype = self.dtype(id)?;
        let operands = self.in_order(operands, &[])?;
        Ok(self.builder.combine(operands, dtype, |operands| Operation::Intrinsic {
            intrinsic,
            own,
            operands,
        }))
    }

    fn call(&mut self, id: NodeId, callee: &Callee, arguments: &[NodeId]) -> Lowered {
        let callee = self.instantiate(id, callee)?;
        let function = &self.instances.module[callee];
        let parameters = &function.parameters;
        let is_pure = parameters.iter().all(|parameter| !parameter.by_reference);
        let is_lent =
            |parameter: Parameter| parameter.by_reference || !function[parameter.variable].form.is_number();
        let lent: Vec<usize> = (0..parameters.len()).filter(|&n| is_lent(parameters[n])).collect();
        let takes_alarm = function.takes_alarm();
        let mut arguments = self.in_order(arguments, &lent)?;
        if takes_alarm {
            arguments.values.push(self.alarm());
        }
        Ok(self.apply(callee, arguments, is_pure))
    }

    fn instantiate(&mut self, id: NodeId, callee: &Callee) -> Result<FunctionId, OpError> {
        let consts =
            callee.consts.iter().map(|&node| self.const_argument(node)).collect::<Result<Vec<_>, _>>()?;
        let types = self.types.generics_at(id);
        self.instances.define(&Unit::of(self.unit.callees[callee.position], &types, &consts)?)
    }

    fn apply(&mut self, callee: FunctionId, mut arguments: Fragment, is_pure: bool) -> Fragment {
        let function = &self.instances.module[callee];
        // An expression passes a plain number to a narrow float as an f32, so that it is not rounded.
        for (argument, parameter) in arguments.values.iter_mut().zip(&function.parameters) {
            let expected = function[parameter.variable].dtype;
            if self.builder.function[*argument].dtype != expected {
                *argument = self.builder.function.push(expected, Operation::Retype(*argument));
            }
        }
        let results = match function.results[..] {
            [dtype] if is_pure && !function.is_rowwise => {
                return self
                    .builder
                    .combine(arguments, dtype, |arguments| Operation::Call { callee, arguments });
            }
            _ => Vec::from_iter(function.results.iter().map(|&dtype| self.builder.temporary(dtype))),
        };
        let values = self.builder.read_all(&results);
        let mut statements = arguments.statements;
        statements.push(Statement::Call { callee, arguments: arguments.values, results });
        Fragment { statements, values }
    }
}

fn cuda_body(unit: &Unit, text: &'static str) -> Body {
    let signature = &unit.function.signature;
    let types = signature.generics.iter().zip(unit.types).map(|((name, _), &dtype)| (name.clone(), dtype));
    let consts = signature.const_generics.iter().zip(unit.consts);
    let consts = consts.map(|((name, dtype), &value)| (name.clone(), *dtype, Exact::Integer(value)));
    Body::Cuda { text, types: types.collect(), consts: consts.collect() }
}
