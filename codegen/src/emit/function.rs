//! Prints a function's prototype and its statements.

use super::INDENT;
use crate::ir::{Body, ExpressionId, Function, FunctionId, Module, Range, Statement, Variable, VariableId};

pub(super) struct Printer<'a> {
    pub module: &'a Module,
    pub function: &'a Function,
}

impl Printer<'_> {
    pub fn definition(&self) -> String {
        let mut lines = vec![];
        match &self.function.body {
            Body::Statements(statements) => {
                lines.extend(statements.iter().flat_map(|statement| self.statement(statement)));
                lines.pop_if(|last| last == "return;");
            }
            Body::Cuda { text, types, consts } => {
                for (name, dtype) in types {
                    lines.push(format!("using {name} [[maybe_unused]] = {dtype};"));
                }
                for (name, dtype, value) in consts {
                    lines.push(format!(
                        "[[maybe_unused]] constexpr {dtype} {name} = {};",
                        value.to_cpp(*dtype)
                    ));
                }
                lines.push((*text).to_owned());
            }
        }
        let body: String = lines.iter().map(|line| format!("{INDENT}{line}\n")).collect();
        format!("{} {{\n{body}}}\n", self.prototype())
    }

    fn prototype(&self) -> String {
        let Function { name, parameters, results, .. } = self.function;
        let mut declarations = vec![];
        for parameter in parameters {
            let Variable { name, dtype, form, .. } = &self.function[parameter.variable];
            declarations.push(match parameter.by_reference {
                _ if !form.is_number() => format!("const {}& {name}", form.storage(*dtype)),
                true => format!("{dtype}& {name}"),
                false => format!("{dtype} {name}"),
            });
        }
        if let [only] = results[..] {
            return format!("{only} {name}({})", declarations.join(", "));
        }
        declarations.extend(results.iter().enumerate().map(|(n, dtype)| format!("{dtype}& result{n}")));
        format!("void {name}({})", declarations.join(", "))
    }

    /// Its lines.
    fn statement(&self, statement: &Statement) -> Vec<String> {
        match statement {
            Statement::Declare { variable, value } => {
                vec![self.declaration(*variable, value.map(|value| self.expression(value)))]
            }
            Statement::Assign { variable, value } => {
                vec![format!("{} = {};", self.function[*variable].name, self.expression(*value))]
            }
            Statement::Call { callee, arguments, results } => self.call(*callee, arguments, results),
            // Only a function on rows has these, and it is printed from its graph.
            Statement::Row { .. } => vec![],
            Statement::If { condition, then, otherwise } => {
                let mut lines = self.block(format!("if ({})", self.expression(*condition)), then);
                if !otherwise.is_empty() {
                    lines.pop();
                    lines.extend(self.block("} else".to_owned(), otherwise));
                }
                lines
            }
            Statement::For { counter, range, body } => self.block(self.loop_head(*counter, *range), body),
            Statement::Break => vec!["break;".to_owned()],
            Statement::Continue => vec!["continue;".to_owned()],
            Statement::Return(values) => self.leave(values),
        }
    }

    fn block(&self, head: String, statements: &[Statement]) -> Vec<String> {
        let mut lines = vec![format!("{head} {{")];
        for statement in statements {
            lines.extend(self.statement(statement).iter().map(|line| format!("{INDENT}{line}")));
        }
        lines.push("}".to_owned());
        lines
    }

    fn declaration(&self, variable: VariableId, value: Option<String>) -> String {
        let Variable { name, dtype, is_mutable, .. } = &self.function[variable];
        match value {
            None => format!("{dtype} {name}{{}};"),
            Some(value) if *is_mutable => format!("{dtype} {name} = {value};"),
            Some(value) => format!("const auto {name} = {value};"),
        }
    }

    fn call(&self, callee: FunctionId, arguments: &[ExpressionId], results: &[VariableId]) -> Vec<String> {
        let name = &self.module[callee].name;
        let mut arguments = self.expressions(arguments);
        if let [only] = *results {
            return vec![self.declaration(only, Some(format!("{name}({})", arguments.join(", "))))];
        }
        let mut lines: Vec<String> = results.iter().map(|&result| self.declaration(result, None)).collect();
        arguments.extend(results.iter().map(|&result| self.function[result].name.clone()));
        lines.push(format!("{name}({});", arguments.join(", ")));
        lines
    }

    fn loop_head(&self, counter: VariableId, range: Range) -> String {
        let Variable { name: n, dtype, .. } = &self.function[counter];
        let start = &self.function[range.start].name;
        let end = &self.function[range.end].name;
        let more = format!("{n}_more");
        // None of these steps past a bound, which might be the last value of its type.
        let control = match (range.inclusive, range.reversed) {
            (false, false) => format!("{n} = {start}; {n} < {end}; ++{n}"),
            (false, true) => format!("{n} = {end}; {n} > {start} && (--{n}, true);"),
            (true, false) => {
                format!("{n} = {start}, {more} = {n} <= {end}; {more}; {more} = {n} < {end}, {n} += {more}")
            }
            (true, true) => {
                format!("{n} = {end}, {more} = {n} >= {start}; {more}; {more} = {n} > {start}, {n} -= {more}")
            }
        };
        format!("for ({dtype} {control})")
    }

    fn leave(&self, values: &[ExpressionId]) -> Vec<String> {
        let values = self.expressions(values);
        if let [only] = &values[..] {
            return vec![format!("return {only};")];
        }
        let stores = values.iter().enumerate().map(|(n, value)| format!("result{n} = {value};"));
        stores.chain(["return;".to_owned()]).collect()
    }
}
