//! The typed intermediate representation (IR) of an op.
//!
//! Lowering makes a [`Module`], [`passes`] rewrite it or find facts about it, and a printer turns it into text.
//! Every value is a scalar with a dtype: there are no tuples, no generics and no implicit conversions.
//! In a row op a variable may stand for every element of a row, and a [`graph`] tells which do.
//! A table is no value but a parameter or a constant, which is only looked into or passed on.
//! Expressions have no side effects, beyond reporting a bad index. Statements have, and nest as the source did.

pub mod derive;
mod display;
pub mod graph;
mod intrinsic;
pub mod passes;

pub use intrinsic::Intrinsic;
pub(crate) use intrinsic::Term;

use std::ops::Index;

use serde::{Deserialize, Serialize};

use crate::dtype::DType;
use crate::op::signature::Form;
use crate::value::Exact;

/// An op and all that it calls. Callees come before their callers, so the op itself is the last.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Module {
    pub functions: Vec<Function>,
    pub arrays: Vec<Array>,
}

/// A constant array.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Array {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// In row-major order.
    pub values: Vec<Exact>,
}

impl Array {
    /// The most elements of one. They are a part of the kernel's text.
    pub const MAX_LENGTH: usize = 1 << 16;

    pub(crate) fn is_same(&self, other: &Array) -> bool {
        let bits = |array: &Array| Vec::from_iter(array.values.iter().copied().map(graph::Constant));
        self.dtype == other.dtype && self.shape == other.shape && bits(self) == bits(other)
    }
}

/// A position in [`Module::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionId(pub usize);

/// A position in [`Function::variables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VariableId(pub usize);

/// A position in [`Function::expressions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExpressionId(pub usize);

/// An op for one choice of its type and const parameters.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Function {
    /// An identifier that no other function of the module has.
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub results: Vec<DType>,
    pub variables: Vec<Variable>,
    /// Each comes after its operands, so a pass over them is a loop however deep they nest.
    pub expressions: Vec<Expression>,
    pub body: Body,
    /// Whether it works on rows. Only then can it have a [`Statement::Row`], or call another such function.
    pub is_rowwise: bool,
    /// The one that its author gave. It is lowered only when a derivative is asked for.
    pub derivative: Option<OwnDerivative>,
}

/// A function that stands for another's derivative.
#[derive(Clone, Debug)]
pub struct OwnDerivative {
    /// It takes the other's arguments, and then a gradient for each of the `outputs` that has one.
    pub function: FunctionId,
    /// The other's parameters by reference, and then its results.
    pub outputs: Vec<Port>,
    /// The other's parameters. It gives the gradients of those that have one.
    pub inputs: Vec<Port>,
}

/// An input or an output of a function that has its own derivative.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Port {
    pub name: String,
    pub is_row: bool,
    pub has_gradient: bool,
}

/// A variable that the caller gives a value.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Parameter {
    pub variable: VariableId,
    /// Whether it is `&mut`, so that the caller sees what is assigned to it.
    pub by_reference: bool,
}

/// A parameter, a local or a temporary.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Variable {
    /// An identifier that no other variable of the function has.
    pub name: String,
    /// A table's is that of its elements, as they are stored.
    pub dtype: DType,
    /// Only a parameter can be anything but a number.
    pub form: Form,
    /// False only if it always keeps its first value.
    pub is_mutable: bool,
}

impl Variable {
    /// One that holds a number.
    pub fn number(name: String, dtype: DType, is_mutable: bool) -> Variable {
        Variable { name, dtype, form: Form::Element, is_mutable }
    }
}

/// What a function does.
#[derive(Clone, Debug)]
pub enum Body {
    /// Every path through them ends in a [`Statement::Return`].
    Statements(Vec<Statement>),
    /// The author's own C++, and the type and const parameters that it may name.
    #[allow(missing_docs)]
    Cuda { text: &'static str, types: Vec<(String, DType)>, consts: Vec<(String, DType, Exact)> },
}

/// A value. It is computed where a statement uses it, from what the variables hold then.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Expression {
    /// A narrow float is held in an `f32`, and only a [`Operation::Cast`] or a store rounds it.
    pub dtype: DType,
    pub operation: Operation,
}

/// How an expression gets its value.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Operation {
    /// Of the dtype's kind, and exact in the type that the dtype computes in.
    Constant(Exact),
    Variable(VariableId),
    /// The value of code that has already left by `return`, `break` or `continue`.
    Unreachable,
    /// The nearest value that `to` can store.
    Cast {
        to: DType,
        operand: ExpressionId,
    },
    /// The same value, under a dtype that computes in the same type. It never rounds.
    Retype(ExpressionId),
    /// `own` is the dtype whose method it is.
    Intrinsic {
        intrinsic: Intrinsic,
        own: DType,
        operands: Vec<ExpressionId>,
    },
    /// Of a function with one result and no parameter by reference.
    Call {
        callee: FunctionId,
        arguments: Vec<ExpressionId>,
    },
    /// One of [`Module::arrays`], as a table. It needs no `alarm` if no index into it can be bad.
    Array {
        array: usize,
        alarm: Option<ExpressionId>,
    },
    /// An element of a table. If an index is bad, it reports that and is zero.
    Lookup {
        table: ExpressionId,
        indices: Vec<ExpressionId>,
    },
    /// Of a table's axis.
    Size {
        table: ExpressionId,
        axis: usize,
    },
    /// Computes only the side that it takes.
    Select {
        condition: ExpressionId,
        then: ExpressionId,
        otherwise: ExpressionId,
    },
}

/// A step of a function. A variable lasts to the end of the list of statements that declares it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Statement {
    /// With no value, the variable starts as zero.
    Declare {
        variable: VariableId,
        value: Option<ExpressionId>,
    },
    Assign {
        variable: VariableId,
        value: ExpressionId,
    },
    /// Declares `results`. An argument by reference is an [`Operation::Variable`].
    Call {
        callee: FunctionId,
        arguments: Vec<ExpressionId>,
        results: Vec<VariableId>,
    },
    /// Declares `results`.
    Row {
        primitive: Primitive,
        arguments: Vec<ExpressionId>,
        results: Vec<VariableId>,
    },
    If {
        condition: ExpressionId,
        then: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
    /// Declares `counter`. The body changes neither that nor the range's bounds.
    For {
        counter: VariableId,
        range: Range,
        body: Vec<Statement>,
    },
    Break,
    Continue,
    /// A value for each of the function's results.
    Return(Vec<ExpressionId>),
}

/// What a row op can do that is not element by element.
#[derive(Clone, Copy, Debug)]
pub enum Primitive {
    /// How many elements the row has, as a `u64`.
    Length,
    /// Each element's position in the row, as a `u64`.
    Positions,
    /// It takes a row and an index.
    Element,
    /// It takes a state for each element, and then the identity. The function takes two states, and gives one.
    Sweep(Sweep, FunctionId),
}

/// How states are combined along a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Sweep {
    /// All into one, in any order.
    Fold,
    /// Those of each piece into one. A kernel cuts a row into pieces as it likes, and some may be empty.
    PartialFold,
    /// One state of each piece into one, in any order.
    Merge,
    /// Each with all those before it, in order.
    Scan {
        /// Whether an element's own state is left out.
        exclusive: bool,
        /// Whether it starts from the row's end.
        reversed: bool,
    },
}

impl Sweep {
    /// The method of a row that each is.
    pub const NAMES: [(&'static str, Sweep); 7] = [
        ("fold", Sweep::Fold),
        ("partial_fold", Sweep::PartialFold),
        ("merge", Sweep::Merge),
        ("scan", Sweep::Scan { exclusive: false, reversed: false }),
        ("scan_exclusive", Sweep::Scan { exclusive: true, reversed: false }),
        ("rscan", Sweep::Scan { exclusive: false, reversed: true }),
        ("rscan_exclusive", Sweep::Scan { exclusive: true, reversed: true }),
    ];

    /// Whether it gives a state for each element.
    pub fn is_scan(self) -> bool {
        matches!(self, Sweep::Scan { .. })
    }
}

/// The integers that a loop counts through.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Range {
    pub start: VariableId,
    pub end: VariableId,
    pub inclusive: bool,
    pub reversed: bool,
}

impl Module {
    /// The op itself.
    pub fn main(&self) -> Option<&Function> {
        self.functions.last()
    }
}

impl Function {
    /// One with no name, and nothing in it.
    pub fn empty() -> Function {
        Function {
            name: String::new(),
            parameters: vec![],
            results: vec![],
            variables: vec![],
            expressions: vec![],
            body: Body::Statements(vec![]),
            is_rowwise: false,
            derivative: None,
        }
    }

    /// Adds a variable, and names it by its position.
    pub fn add_variable(&mut self, dtype: DType, form: Form, is_mutable: bool) -> VariableId {
        let name = format!("w{}", self.variables.len());
        self.variables.push(Variable { name, dtype, form, is_mutable });
        VariableId(self.variables.len() - 1)
    }

    /// Adds an expression for what a variable holds.
    pub fn read(&mut self, variable: VariableId) -> ExpressionId {
        self.push(self[variable].dtype, Operation::Variable(variable))
    }

    /// The dtypes of its parameters by reference, and then of its results.
    pub fn outputs(&self) -> Vec<DType> {
        let updated = self.parameters.iter().filter(|parameter| parameter.by_reference);
        updated.map(|parameter| self[parameter.variable].dtype).chain(self.results.iter().copied()).collect()
    }

    /// The op's own name, without what makes it unique.
    pub fn op_name(&self) -> &str {
        self.name.rsplit_once("_op").map_or(&self.name, |(own, _)| own)
    }

    /// Adds an expression, whose operands must be there already.
    pub fn push(&mut self, dtype: DType, operation: Operation) -> ExpressionId {
        self.expressions.push(Expression { dtype, operation });
        ExpressionId(self.expressions.len() - 1)
    }

    /// Whether its last parameter is for reporting a bad index into a constant array.
    pub fn takes_alarm(&self) -> bool {
        self.parameters.last().is_some_and(|last| self[last.variable].form == Form::Alarm)
    }

    /// Every statement, each before those that it holds.
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        let mut pending: Vec<&Statement> = match &self.body {
            Body::Statements(statements) => statements.iter().rev().collect(),
            Body::Cuda { .. } => vec![],
        };
        std::iter::from_fn(move || {
            let statement = pending.pop()?;
            match statement {
                Statement::If { then, otherwise, .. } => pending.extend(then.iter().chain(otherwise).rev()),
                Statement::For { body, .. } => pending.extend(body.iter().rev()),
                _ => {}
            }
            Some(statement)
        })
    }
}

impl Function {
    /// Visits each mention of another function.
    pub fn for_each_callee(&mut self, visit: &mut impl FnMut(&mut FunctionId)) {
        for expression in &mut self.expressions {
            if let Operation::Call { callee, .. } = &mut expression.operation {
                visit(callee);
            }
        }
        let Body::Statements(statements) = &mut self.body else { return };
        let mut pending: Vec<&mut Statement> = statements.iter_mut().collect();
        while let Some(statement) = pending.pop() {
            match statement {
                Statement::Call { callee, .. } => visit(callee),
                Statement::Row { primitive: Primitive::Sweep(_, combine), .. } => visit(combine),
                Statement::If { then, otherwise, .. } => pending.extend(then.iter_mut().chain(otherwise)),
                Statement::For { body, .. } => pending.extend(body),
                _ => {}
            }
        }
    }
}

impl Operation {
    /// Visits its operands.
    pub fn for_each_operand(&mut self, visit: &mut impl FnMut(&mut ExpressionId)) {
        match self {
            Operation::Constant(_) | Operation::Variable(_) | Operation::Unreachable => {}
            Operation::Cast { operand, .. }
            | Operation::Retype(operand)
            | Operation::Size { table: operand, .. } => visit(operand),
            Operation::Array { alarm, .. } => alarm.iter_mut().for_each(visit),
            Operation::Lookup { table, indices } => std::iter::once(table).chain(indices).for_each(visit),
            Operation::Intrinsic { operands, .. } | Operation::Call { arguments: operands, .. } => {
                operands.iter_mut().for_each(visit)
            }
            Operation::Select { condition, then, otherwise } => {
                [condition, then, otherwise].into_iter().for_each(visit)
            }
        }
    }
}

impl Statement {
    /// Visits the expressions that it names, and those of the statements that it holds.
    pub fn for_each_operand(&mut self, visit: &mut impl FnMut(&mut ExpressionId)) {
        match self {
            Statement::Declare { value, .. } => value.iter_mut().for_each(visit),
            Statement::Assign { value, .. } => visit(value),
            Statement::Call { arguments: values, .. }
            | Statement::Row { arguments: values, .. }
            | Statement::Return(values) => values.iter_mut().for_each(visit),
            Statement::If { condition, then, otherwise } => {
                visit(condition);
                then.iter_mut().chain(otherwise).for_each(|inner| inner.for_each_operand(visit));
            }
            Statement::For { body, .. } => body.iter_mut().for_each(|inner| inner.for_each_operand(visit)),
            Statement::Break | Statement::Continue => {}
        }
    }
}

macro_rules! indexed_by {
    ($($owner:ident.$list:ident[$id:ident]: $element:ident;)*) => {$(
        impl Index<$id> for $owner {
            type Output = $element;

            fn index(&self, id: $id) -> &$element {
                &self.$list[id.0]
            }
        }
    )*};
}

indexed_by! {
    Module.functions[FunctionId]: Function;
    Function.variables[VariableId]: Variable;
    Function.expressions[ExpressionId]: Expression;
}
