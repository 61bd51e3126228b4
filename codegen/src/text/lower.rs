//! Turns an expression into an op's tree for given dtypes, with a cast wherever promotion asks for one.

use std::cmp::Ordering;

use super::generics::infer_generic;
use super::promote::{Typed, converts};
use super::{Expression, Rule, Term};
use crate::dtype::{DType, Kind};
use crate::op::signature::{Parameter, SlotSet, Type};
use crate::op::tree::{Callee, Function, Literal, Node, NodeId};
use crate::op::{Op, OpError, Program, Unit};
use crate::value::{Exact, integer_range};

/// What one kernel computes of an expression.
pub(super) struct Part<'a> {
    pub variables: &'a [String],
    pub dtypes: &'a [DType],
    /// The variables that are like plain numbers.
    pub weak: SlotSet,
    pub results: &'a [Term],
    pub rows: SlotSet,
    /// Whether the result is stored as it was computed, for another kernel to go on with.
    pub is_unrounded: bool,
}

/// The program, and the dtype that its last result has in the expression.
pub(super) fn program(
    expression: &Expression,
    label: &str,
    part: &Part,
) -> Result<(Program, DType), OpError> {
    let Part { variables, dtypes, weak, rows, .. } = *part;
    let function = Function { locals: variables.to_vec(), ..Function::default() };
    let mut lowering = Lowering { expression, dtypes, weak, function, constants: vec![] };
    let mut results = vec![];
    let mut dtype = DType::Bool;
    for term in part.results {
        let result = lowering.term(term)?;
        dtype = result.typed.dtype;
        let stored = if part.is_unrounded { dtype.compute() } else { dtype };
        lowering.function.signature.results.push(Type::Known(stored));
        results.push(lowering.convert(result, stored)?);
    }
    let Lowering { mut function, constants, .. } = lowering;
    if results.len() > 1 {
        function.push(Node::Tuple(results));
    }
    if let Some((op, types)) = sole_call(expression, &function).filter(|(op, _)| op.signature().rows == rows)
    {
        return Ok((op.definition().program(&types, &op.consts, SlotSet::default())?, dtype));
    }

    let parameter = |(name, &dtype): (&String, &DType)| Parameter::read(name.clone(), Type::Known(dtype));
    function.signature.rows = rows;
    function.signature.parameters = variables.iter().zip(dtypes).map(parameter).collect();
    let callees: Vec<_> = expression.callees.iter().map(Op::definition).collect();
    let is_as_listed = |op: &Op| op.definition().in_catalog() && op.stated_types().is_empty();
    let well_known = expression.is_elementwise()
        && weak.is_empty()
        && label == expression.compact
        && expression.callees.iter().all(is_as_listed);
    let unit = Unit {
        name: label,
        function: &function,
        types: &[],
        consts: &[],
        constants: &constants,
        arrays: &[],
        callees,
        cuda: None,
        backward: None,
    };
    Ok((unit.program("", well_known, SlotSet::default())?, dtype))
}

/// The op, if the expression only hands it the variables in order. Then the two share their kernels.
fn sole_call<'a>(expression: &'a Expression, function: &Function) -> Option<(&'a Op, Vec<DType>)> {
    let Node::Call(Callee { position, types, .. }, arguments) = function.nodes.last()? else { return None };
    for (position, &argument) in arguments.iter().enumerate() {
        if !matches!(function.nodes[argument], Node::Local(local) if local == position) {
            return None;
        }
    }
    let types = types.iter().map(|ty| ty.as_ref()?.resolve(&[])).collect::<Option<_>>()?;
    Some((&expression.callees[*position], types))
}

/// The catalog's ops that compare or pick among their arguments, or change a sign, and so never round.
#[rustfmt::skip]
const NEVER_ROUND: &[&str] = &[
    "equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "nextafter",
    "select", "minimum", "maximum", "fmin", "fmax", "clamp", "relu", "copy", "neg", "abs", "copysign",
];

#[derive(Clone, Copy)]
pub(super) struct Lowered {
    pub form: Form,
    pub typed: Typed,
    /// Whether it may have more digits or range than a narrow float that it is, or will become.
    is_computed: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Form {
    Node(NodeId),
    /// A plain number, which becomes a node once its dtype is settled.
    Number(Exact),
}

impl Lowered {
    /// A node that has a value of `dtype`.
    pub fn strong(node: NodeId, dtype: DType) -> Lowered {
        Lowered { form: Form::Node(node), typed: Typed { dtype, weak: false }, is_computed: false }
    }

    /// Its value, if it is a plain integer.
    pub fn integer(&self) -> Option<i128> {
        if let Form::Number(Exact::Integer(value)) = self.form { Some(value) } else { None }
    }

    /// Whether it is a plain number outside the range of the float `dtype`.
    pub fn escapes(&self, dtype: DType) -> bool {
        matches!(self.form, Form::Number(number) if number.escapes(dtype))
    }

    /// Its type where it meets `dtype`. An integer that the kernel works out might not fit, so it yields to no other.
    pub fn typed_beside(&self, dtype: DType) -> Typed {
        let might_wrap = matches!(self.form, Form::Node(_)) && dtype.kind() < Kind::Float;
        Typed { weak: self.typed.weak && !might_wrap, ..self.typed }
    }

    /// A plain integer past this `side` of the range of `dtype` becomes the end of that range.
    fn saturated(self, side: Ordering, dtype: DType) -> Lowered {
        let (Some(value), Some(range)) = (self.integer(), integer_range(dtype)) else { return self };
        let nearest = value.clamp(*range.start(), *range.end());
        if value.cmp(&nearest) == side {
            Lowered { form: Form::Number(Exact::Integer(nearest)), ..self }
        } else {
            self
        }
    }
}

pub(super) struct Lowering<'a> {
    expression: &'a Expression,
    dtypes: &'a [DType],
    weak: SlotSet,
    pub function: Function,
    constants: Vec<(DType, Exact)>,
}

impl Lowering<'_> {
    fn term(&mut self, term: &Term) -> Result<Lowered, OpError> {
        Ok(match term {
            Term::Variable(position) => {
                let typed = Typed { dtype: self.dtypes[*position], weak: self.weak.contains(*position) };
                Lowered {
                    form: Form::Node(self.function.push(Node::Local(*position))),
                    typed,
                    is_computed: false,
                }
            }
            Term::Bool(value) => Lowered::strong(self.boolean(*value), DType::Bool),
            Term::Number(number) => {
                let dtype = match number {
                    Exact::Integer(_) => DType::I64,
                    Exact::Float(_) => DType::F64,
                    Exact::Complex(..) => DType::C64,
                };
                Lowered {
                    form: Form::Number(*number),
                    typed: Typed { dtype, weak: true },
                    is_computed: false,
                }
            }
            Term::Cast(dtype, operand) => {
                let operand = self.term(operand)?;
                // Even to its own dtype: that is how an expression rounds on the way.
                let converted = self.convert(operand, *dtype)?;
                let unchanged = operand.typed.dtype == *dtype;
                Lowered::strong(
                    if unchanged {
                        self.function.push(Node::Cast(converted, Type::Known(*dtype)))
                    } else {
                        converted
                    },
                    *dtype,
                )
            }
            Term::Unrounded(dtype, operand) => {
                let operand = self.term(operand)?;
                let node = self.convert(operand, dtype.compute())?;
                let node = self.function.push(Node::Unrounded(node, Type::Known(*dtype)));
                Lowered { is_computed: true, ..Lowered::strong(node, *dtype) }
            }
            Term::Whole { .. } => {
                return Err(OpError::misuse(
                    &self.expression.label(),
                    "a sort, a take or `grad` has kernels of its own, and needs an array",
                ));
            }
            Term::Call { callee, arguments, rule, .. } => {
                let mut lowered = vec![];
                for argument in arguments {
                    lowered.push(self.term(argument)?);
                }
                self.call(*callee, *rule, &lowered)?
            }
        })
    }

    pub fn call(&mut self, mut callee: usize, rule: Rule, arguments: &[Lowered]) -> Result<Lowered, OpError> {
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
            Rule::Compare(holds) => {
                if let Some(answer) = self.compare_integers(callee, holds, arguments)? {
                    return Ok(Lowered::strong(answer, DType::Bool));
                }
            }
            _ => {}
        }
        let op = &self.expression.callees[callee];
        let signature = op.signature();
        let types = (0..signature.generics.len()).map(|generic| infer_generic(op, generic, rule, arguments));
        let types = types.collect::<Result<Vec<DType>, OpError>>()?;
        let resolve = |ty: Type| {
            ty.resolve(&types).ok_or_else(|| OpError::misuse(op.name(), "its types are not settled"))
        };

        let dtype = resolve(signature.results[0])?;

        // A plain number is rounded to a narrow float only to be like the stored values that it is held against, so
        // that `x == 0.1` finds an f16 0.1. Otherwise it stays in f32, as the step does.
        let never_rounds = op.definition().in_catalog() && NEVER_ROUND.contains(&op.name());
        let mut is_computed = !never_rounds || arguments.iter().any(|argument| argument.is_computed);
        for (parameter, argument) in signature.parameters.iter().zip(arguments) {
            is_computed |= argument.escapes(resolve(parameter.ty)?);
        }

        let mut nodes = vec![];
        for (position, parameter) in signature.parameters.iter().enumerate() {
            let expected = resolve(parameter.ty)?;
            let argument = match rule {
                Rule::Bounds(sides) => arguments[position].saturated(sides[position], expected),
                _ => arguments[position],
            };
            if !converts(argument.typed_beside(expected), expected) {
                OpError::check_dtype(op.name(), &parameter.name, expected, argument.typed.dtype)?;
            }
            let passed_as = if argument.typed.weak && is_computed { expected.compute() } else { expected };
            nodes.push(self.convert(argument, passed_as)?);
        }
        let consts = op
            .consts
            .iter()
            .map(|&value| self.function.push(Node::Literal(Literal::Integer(value))))
            .collect();
        let stated = types.iter().map(|&dtype| Some(Type::Known(dtype))).collect();
        let node = self.function.push(Node::Call(Callee { position: callee, types: stated, consts }, nodes));
        // Arithmetic on plain numbers gives a plain number, as it does in Python.
        let weak = !arguments.is_empty()
            && arguments.iter().all(|argument| argument.typed.weak)
            && matches!(dtype, DType::I64 | DType::F64 | DType::C64);
        let is_computed = weak || (is_computed && dtype.compute() != dtype);
        Ok(Lowered { form: Form::Node(node), typed: Typed { dtype, weak }, is_computed })
    }

    pub fn convert(&mut self, term: Lowered, to: DType) -> Result<NodeId, OpError> {
        if let Some(value) = term.integer() {
            OpError::check_range(value, to)?;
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

    pub fn boolean(&mut self, value: bool) -> NodeId {
        self.constant(DType::Bool, Exact::Integer(value.into()))
    }

    pub fn constant(&mut self, dtype: DType, value: Exact) -> NodeId {
        self.constants.push((dtype, value));
        self.function.push(Node::Constant(self.constants.len() - 1))
    }
}
