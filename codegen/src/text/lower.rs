//! Turns an expression into an op's tree for given dtypes, with a cast wherever promotion asks for one.

use super::promote::{Typed, common, converts, first_holding};
use super::{Expression, Rule, Term};
use crate::dtype::{DType, Kind};
use crate::op::emit::Unit;
use crate::op::signature::{Parameter, Role, Type};
use crate::op::tree::{Function, Literal, Node, NodeId};
use crate::op::{Op, OpError, Program};
use crate::value::{Exact, integer_range};

pub(super) fn program(expression: &Expression, label: &str, dtypes: &[DType]) -> Result<Program, OpError> {
    let mut lowering = Lowering { expression, dtypes, function: Function::default(), constants: vec![] };
    let mut results = vec![];
    for term in &expression.results {
        let result = lowering.term(term)?;
        lowering.function.signature.results.push(Type::Known(result.typed.dtype));
        results.push(lowering.convert(result, result.typed.dtype)?);
    }
    let Lowering { mut function, constants, .. } = lowering;
    if results.len() > 1 {
        function.push(Node::Tuple(results));
    }
    if let Some((op, types)) = sole_call(expression, &function) {
        return Program::of(op.definition(), &types, &op.consts);
    }

    function.locals = expression.variables.clone();
    let parameter = |(name, &dtype): (&String, &DType)| Parameter {
        name: name.clone(),
        ty: Type::Known(dtype),
        role: Role::Read,
    };
    function.signature.parameters = expression.variables.iter().zip(dtypes).map(parameter).collect();
    let callees: Vec<_> = expression.callees.iter().map(Op::definition).collect();
    let is_as_listed = |op: &Op| op.definition().in_catalog() && op.stated_types().is_empty();
    let well_known = label == expression.compact && expression.callees.iter().all(is_as_listed);
    let unit = Unit {
        name: label,
        function: &function,
        types: &[],
        consts: &[],
        constants: &constants,
        callees,
        cuda: None,
    };
    Program::build(&unit, "", well_known)
}

/// The op, if the expression only hands it the variables in order. Then the two share their kernels.
fn sole_call<'a>(expression: &'a Expression, function: &Function) -> Option<(&'a Op, Vec<DType>)> {
    let Node::Call { callee, types, arguments, .. } = function.nodes.last()? else { return None };
    let is_variable = |(position, &node): (usize, &NodeId)| matches!(function.nodes[node], Node::Local(local) if local == position);
    arguments.iter().enumerate().all(is_variable).then_some(())?;
    let types = types.iter().map(|ty| ty.as_ref()?.resolve(&[])).collect::<Option<_>>()?;
    Some((&expression.callees[*callee], types))
}

#[derive(Clone, Copy)]
struct Lowered {
    form: Form,
    typed: Typed,
}

#[derive(Clone, Copy)]
enum Form {
    Node(NodeId),
    /// A plain number, which becomes a node once its dtype is settled.
    Number(Exact),
}

impl Lowered {
    /// The number, if it is an integer that `dtype` cannot hold.
    fn overflows(&self, dtype: DType) -> Option<i128> {
        let Form::Number(Exact::Integer(value)) = self.form else { return None };
        integer_range(dtype).filter(|range| dtype != DType::Bool && !range.contains(&value)).map(|_| value)
    }
}

struct Lowering<'a> {
    expression: &'a Expression,
    dtypes: &'a [DType],
    function: Function,
    constants: Vec<(DType, Exact)>,
}

impl Lowering<'_> {
    fn term(&mut self, term: &Term) -> Result<Lowered, OpError> {
        let strong = |node, dtype| Lowered { form: Form::Node(node), typed: Typed { dtype, weak: false } };
        Ok(match term {
            Term::Variable(position) => {
                strong(self.function.push(Node::Local(*position)), self.dtypes[*position])
            }
            Term::Bool(value) => {
                strong(self.constant(DType::Bool, Exact::Integer((*value).into())), DType::Bool)
            }
            Term::Number(number) => {
                let dtype = match number {
                    Exact::Integer(_) => DType::I64,
                    Exact::Float(_) => DType::F64,
                    Exact::Complex(..) => DType::C64,
                };
                Lowered { form: Form::Number(*number), typed: Typed { dtype, weak: true } }
            }
            Term::Cast(dtype, operand) => {
                let operand = self.term(operand)?;
                // Even to its own dtype: that is how an expression rounds on the way.
                let converted = self.convert(operand, *dtype)?;
                let unchanged = operand.typed.dtype == *dtype;
                strong(
                    if unchanged {
                        self.function.push(Node::Cast(converted, Type::Known(*dtype)))
                    } else {
                        converted
                    },
                    *dtype,
                )
            }
            Term::Call { callee, arguments, rule } => {
                let mut lowered = vec![];
                for argument in arguments {
                    lowered.push(self.term(argument)?);
                }
                self.call(*callee, *rule, &lowered)?
            }
        })
    }

    fn call(&mut self, mut callee: usize, rule: Rule, arguments: &[Lowered]) -> Result<Lowered, OpError> {
        let only_bools = arguments.iter().all(|argument| argument.typed.dtype == DType::Bool);
        match rule {
            Rule::OnBools(other) if only_bools => callee = other,
            Rule::NoBools if only_bools => {
                let name = self.expression.callees[callee].name();
                return Err(OpError::misuse(
                    name,
                    "it does not take bools alone; use `^` or `~`, or cast them",
                ));
            }
            _ => {}
        }
        let op = &self.expression.callees[callee];
        let signature = op.signature();
        let types = (0..signature.generics.len()).map(|generic| settle(op, generic, rule, arguments));
        let types = types.collect::<Result<Vec<DType>, OpError>>()?;
        let resolve = |ty: Type| {
            ty.resolve(&types).ok_or_else(|| OpError::misuse(op.name(), "its types are not settled"))
        };

        let mut nodes = vec![];
        for (parameter, &argument) in signature.parameters.iter().zip(arguments) {
            let expected = resolve(parameter.ty)?;
            if !converts(argument.typed, expected) {
                OpError::check_dtype(op.name(), &parameter.name, expected, argument.typed.dtype)?;
            }
            nodes.push(self.convert(argument, expected)?);
        }
        let consts = op
            .consts
            .iter()
            .map(|&value| self.function.push(Node::Literal(Literal::Integer(value))))
            .collect();
        let stated = types.iter().map(|&dtype| Some(Type::Known(dtype))).collect();
        let node = self.function.push(Node::Call { callee, types: stated, consts, arguments: nodes });
        let dtype = resolve(signature.results[0])?;
        // Arithmetic on plain numbers gives a plain number, as it does in Python.
        let weak = !arguments.is_empty()
            && arguments.iter().all(|argument| argument.typed.weak)
            && matches!(dtype, DType::I64 | DType::F64 | DType::C64);
        Ok(Lowered { form: Form::Node(node), typed: Typed { dtype, weak } })
    }

    fn convert(&mut self, term: Lowered, to: DType) -> Result<NodeId, OpError> {
        if let Some(value) = term.overflows(to) {
            return Err(OpError::OutOfRange { value, dtype: to });
        }
        let (node, from) = match term.form {
            Form::Node(node) => (node, term.typed.dtype),
            Form::Number(number) => {
                let from = match number {
                    _ if to.compute() == to && to != DType::Bool && converts(term.typed, to) => to,
                    Exact::Integer(n) if n < i64::MIN.into() || n > u64::MAX.into() => DType::F64,
                    Exact::Integer(n) if n > i64::MAX.into() => DType::U64,
                    _ => term.typed.dtype,
                };
                (self.constant(from, number), from)
            }
        };
        Ok(if from == to { node } else { self.function.push(Node::Cast(node, Type::Known(to))) })
    }

    fn constant(&mut self, dtype: DType, value: Exact) -> NodeId {
        self.constants.push((dtype, value));
        self.function.push(Node::Constant(self.constants.len() - 1))
    }
}

/// The dtype that one of an op's type parameters takes for these arguments.
fn settle(op: &Op, generic: usize, rule: Rule, arguments: &[Lowered]) -> Result<DType, OpError> {
    if let Some(&stated) = op.stated_types().get(generic) {
        return Ok(stated);
    }
    let signature = op.signature();
    let (name, bound) = &signature.generics[generic];
    let sharing = signature
        .parameters
        .iter()
        .zip(arguments)
        .filter(|(parameter, _)| parameter.ty == Type::Generic(generic));
    let sharing: Vec<&Lowered> = sharing.map(|(_, argument)| argument).collect();
    let mut found =
        common(&sharing.iter().map(|argument| argument.typed).collect::<Vec<_>>()).ok_or_else(|| {
            OpError::misuse(
                op.name(),
                format!("no argument settles `{name}`; to convert, call a dtype, as in `f32(x)`"),
            )
        })?;
    let overflows = |dtype| sharing.iter().any(|argument| argument.overflows(dtype).is_some());
    if rule == Rule::TrueDivide && found.kind() < Kind::Float {
        found = DType::F64;
    } else if signature.results == [Type::Known(DType::Bool)] && overflows(found) {
        // NumPy compares with a number out of range, where it refuses to compute with one.
        found = if found == DType::U64 || overflows(DType::I64) { DType::F64 } else { DType::I64 };
    }
    first_holding(&[found], *bound).ok_or_else(|| OpError::UnsupportedDType {
        op: op.name().to_owned(),
        found,
        supported: bound.iter().collect(),
    })
}
