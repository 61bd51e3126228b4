//! Prints a function's head and its statements. Several results are returned as a struct of `r0` onwards.

use super::expression::Printer;
use super::spelling::{form_type, value_type, zero};
use crate::ir::{Body, ExpressionId, Function, FunctionId, Operation, Range, Statement, VariableId};

impl Printer<'_> {
    pub(super) fn definition(mut self) -> String {
        let Function { name, parameters, results, body, .. } = self.function;
        let name = self.scope.name_of(name);
        let mut declared = vec![];
        let mut copies = vec![];
        for parameter in parameters {
            let variable = &self.function[parameter.variable];
            let own = self.name(parameter.variable);
            let ty = form_type(variable.form, variable.dtype);
            if parameter.by_reference {
                declared.push(format!("{own}: ptr<function, {ty}>"));
            } else if variable.is_mutable {
                declared.push(format!("given_{own}: {ty}"));
                copies.push(format!("var {own} = given_{own};"));
            } else {
                declared.push(format!("{own}: {ty}"));
            }
        }
        let returned = match results[..] {
            [] => None,
            [only] => Some(value_type(only).to_owned()),
            _ => {
                let members =
                    results.iter().enumerate().map(|(n, &dtype)| format!("r{n}: {}", value_type(dtype)));
                self.line(format!("struct {name}_results {{ {} }}", members.collect::<Vec<_>>().join(", ")));
                Some(format!("{name}_results"))
            }
        };

        let statements = if let Body::Statements(statements) = body { &statements[..] } else { &[] };
        let arrow = returned.as_ref().map_or(String::new(), |ty| format!(" -> {ty}"));
        self.block(&format!("fn {name}({}){arrow}", declared.join(", ")), |printer| {
            copies.into_iter().for_each(|copy| printer.line(copy));
            printer.statements(statements);
            // WGSL cannot tell that no path gets here.
            if let Some(ty) = returned.filter(|_| !matches!(statements.last(), Some(Statement::Return(_)))) {
                printer.line(format!("return {ty}();"));
            }
        });
        self.lines.join("\n") + "\n"
    }

    fn statements(&mut self, statements: &[Statement]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Declare { variable, value: Some(value) } => {
                let value = self.expression(*value);
                self.declare(*variable, &value);
            }
            Statement::Declare { variable, value: None } => {
                self.line(format!(
                    "var {} = {};",
                    self.name(*variable),
                    zero(self.function[*variable].dtype)
                ));
            }
            Statement::Assign { variable, value } => {
                let value = self.expression(*value);
                self.line(format!("{} = {value};", self.place(*variable)));
            }
            Statement::Call { callee, arguments, results } => self.call(*callee, arguments, results),
            // Only a function on rows has these, and it is printed from its graph.
            Statement::Row { .. } => {}
            Statement::If { condition, then, otherwise } => {
                let condition = self.expression(*condition);
                self.block(&format!("if {condition}"), |printer| printer.statements(then));
                if !otherwise.is_empty() {
                    self.block("else", |printer| printer.statements(otherwise));
                }
            }
            Statement::For { counter, range, body } => self.count(*counter, *range, body),
            Statement::Break => self.line("break;".to_owned()),
            Statement::Continue => self.line("continue;".to_owned()),
            Statement::Return(values) => {
                let returned = match values[..] {
                    [] => String::new(),
                    [only] => format!(" {}", self.expression(only)),
                    _ => {
                        let name = self.scope.name_of(&self.function.name);
                        format!(" {name}_results({})", self.operands(values).join(", "))
                    }
                };
                self.line(format!("return{returned};"));
            }
        }
    }

    fn declare(&mut self, variable: VariableId, value: &str) {
        let keyword = if self.function[variable].is_mutable { "var" } else { "let" };
        self.line(format!("{keyword} {} = {value};", self.name(variable)));
    }

    fn call(&mut self, callee: FunctionId, arguments: &[ExpressionId], results: &[VariableId]) {
        let callee = &self.scope.module[callee];
        let arguments = arguments.iter().zip(&callee.parameters).map(|(&argument, parameter)| {
            match self.function[argument].operation {
                Operation::Variable(variable) if parameter.by_reference => {
                    format!("&{}", self.place(variable))
                }
                _ => self.operand(argument),
            }
        });
        let arguments = arguments.collect::<Vec<_>>().join(", ");
        let call = format!("{}({arguments})", self.scope.name_of(&callee.name));
        match *results {
            [] => self.line(format!("{call};")),
            [only] => self.declare(only, &call),
            _ => {
                let all = self.temporary("let", &call);
                results
                    .iter()
                    .enumerate()
                    .for_each(|(n, &result)| self.declare(result, &format!("{all}.r{n}")));
            }
        }
    }

    /// It ends by meeting its last value, as a bound may be the last of its type.
    fn count(&mut self, counter: VariableId, range: Range, body: &[Statement]) {
        let dtype = self.function[counter].dtype;
        let [start, end] = [range.start, range.end].map(|bound| self.place(bound));
        let (test, highest) = if range.inclusive {
            ("le", end.clone())
        } else {
            ("lt", format!("sub_{dtype}({end}, one_{dtype}())"))
        };
        let more = self.temporary("var", &format!("{test}_{dtype}({start}, {end})"));
        let (first, last, step) =
            if range.reversed { (highest, start, "sub") } else { (start, highest, "add") };
        let next = self.temporary("var", &first);
        self.block(&format!("while {more}"), |printer| {
            printer.line(format!("let {} = {next};", printer.name(counter)));
            printer.line(format!("{more} = ne_{dtype}({next}, {last});"));
            printer.line(format!("{next} = {step}_{dtype}({next}, one_{dtype}());"));
            printer.statements(body);
        });
    }
}
