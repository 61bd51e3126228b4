//! The IR as text for people, close to Rust.

use std::fmt;

use super::{
    Array, Body, Expression, ExpressionId, Function, Module, Operation, Primitive, Range, Statement,
    VariableId,
};
use crate::dtype::{DType, names};
use crate::op::signature::Form;
use crate::value::Exact;

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, Array { dtype, shape, values }) in self.arrays.iter().enumerate() {
            writeln!(
                f,
                "const array{number}: {dtype}{shape:?} = [{}]",
                list(values, |&value| number_of(value, *dtype))
            )?;
        }
        self.functions.iter().try_for_each(|function| Listing { module: self, function }.fmt(f))
    }
}

struct Listing<'a> {
    module: &'a Module,
    function: &'a Function,
}

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Function { name, parameters, results, body, .. } = self.function;
        let parameters = list(parameters, |parameter| {
            let variable = &self.function[parameter.variable];
            let reference = if parameter.by_reference { "&mut " } else { "" };
            match variable.form {
                Form::Element => format!("{}: {reference}{}", variable.name, variable.dtype),
                form => format!("{}: {form:?}<{}>", variable.name, variable.dtype),
            }
        });
        writeln!(f, "fn {name}({parameters}) -> ({}) {{", names(results.iter().copied(), ", "))?;
        match body {
            Body::Statements(statements) => self.statements(f, statements, "    ")?,
            Body::Cuda { text, .. } => writeln!(f, "    cuda!({text:?})")?,
        }
        writeln!(f, "}}")
    }
}

impl Listing<'_> {
    fn statements(&self, f: &mut fmt::Formatter<'_>, statements: &[Statement], indent: &str) -> fmt::Result {
        let deeper = format!("{indent}    ");
        for statement in statements {
            f.write_str(indent)?;
            match statement {
                Statement::Declare { variable, value: None } => {
                    writeln!(f, "let {}", self.declared(*variable))?
                }
                Statement::Declare { variable, value: Some(value) } => {
                    writeln!(f, "let {} = {}", self.declared(*variable), self.expression(*value))?
                }
                Statement::Assign { variable, value } => {
                    writeln!(f, "{} = {}", self.function[*variable].name, self.expression(*value))?
                }
                Statement::Call { callee, arguments, results } => {
                    let results = list(results, |&result| self.declared(result));
                    writeln!(
                        f,
                        "let ({results}) = {}({})",
                        self.module[*callee].name,
                        self.expressions(arguments)
                    )?
                }
                Statement::Row { primitive, arguments, results } => {
                    let results = list(results, |&result| self.declared(result));
                    let primitive = match *primitive {
                        Primitive::Sweep(sweep, combine) => {
                            format!("{sweep:?}<{}>", self.module[combine].name)
                        }
                        plain => format!("{plain:?}"),
                    };
                    writeln!(f, "let ({results}) = {primitive}({})", self.expressions(arguments))?
                }
                Statement::If { condition, then, otherwise } => {
                    writeln!(f, "if {} {{", self.expression(*condition))?;
                    self.statements(f, then, &deeper)?;
                    if !otherwise.is_empty() {
                        writeln!(f, "{indent}}} else {{")?;
                        self.statements(f, otherwise, &deeper)?;
                    }
                    writeln!(f, "{indent}}}")?
                }
                Statement::For { counter, range, body } => {
                    writeln!(f, "for {} in {} {{", self.declared(*counter), self.range(*range))?;
                    self.statements(f, body, &deeper)?;
                    writeln!(f, "{indent}}}")?
                }
                Statement::Break => writeln!(f, "break")?,
                Statement::Continue => writeln!(f, "continue")?,
                Statement::Return(values) => writeln!(f, "return ({})", self.expressions(values))?,
            }
        }
        Ok(())
    }

    fn declared(&self, variable: VariableId) -> String {
        let variable = &self.function[variable];
        format!("{}: {}", variable.name, variable.dtype)
    }

    fn range(&self, Range { start, end, inclusive, reversed }: Range) -> String {
        let dots = if inclusive { "..=" } else { ".." };
        let range = format!("{}{dots}{}", self.function[start].name, self.function[end].name);
        if reversed { format!("({range}).rev()") } else { range }
    }

    fn expressions(&self, ids: &[ExpressionId]) -> String {
        list(ids, |&id| self.expression(id))
    }

    fn expression(&self, id: ExpressionId) -> String {
        let Expression { dtype, operation } = &self.function[id];
        match operation {
            Operation::Constant(value) => number_of(*value, *dtype),
            Operation::Array { array, .. } => format!("array{array}"),
            Operation::Lookup { table, indices } => {
                format!("{}[{}]", self.expression(*table), self.expressions(indices))
            }
            Operation::Size { table, axis } => format!("size({}, {axis})", self.expression(*table)),
            Operation::Variable(variable) => self.function[*variable].name.clone(),
            Operation::Unreachable => format!("unreachable<{dtype}>"),
            Operation::Cast { to, operand } => format!("cast<{to}>({})", self.expression(*operand)),
            Operation::Retype(operand) => format!("retype<{dtype}>({})", self.expression(*operand)),
            Operation::Intrinsic { intrinsic, own, operands } => {
                format!("{own}::{}({})", intrinsic.name(), self.expressions(operands))
            }
            Operation::Call { callee, arguments } => {
                format!("{}({})", self.module[*callee].name, self.expressions(arguments))
            }
            Operation::Select { condition, then, otherwise } => {
                format!("select({})", self.expressions(&[*condition, *then, *otherwise]))
            }
        }
    }
}

fn number_of(value: Exact, dtype: DType) -> String {
    match value {
        Exact::Integer(n) => format!("{n}_{dtype}"),
        Exact::Float(x) => format!("{x:?}_{dtype}"),
        Exact::Complex(re, im) => format!("{dtype}({re:?}, {im:?})"),
    }
}

fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(", ")
}
