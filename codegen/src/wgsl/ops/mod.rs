//! Prints the IR as WGSL. Every operation is a call of the prelude's function for its dtype, such as `add_f32`.

mod expression;
mod function;
mod spelling;

use std::fmt::Write;

pub(super) use self::expression::Printer;
pub(super) use self::spelling::{code_type, literal, swizzle, value_type, words_of, zero};
use crate::ir::{Array, Body, Module, passes};
use crate::layout::MAX_OPERANDS;
use crate::op::signature::Role;
use crate::op::{OpError, Program};

const WORDS_OF_A_LINE: usize = 8;

/// The definitions of a shader's ops.
#[derive(Default)]
pub(super) struct Ops {
    text: String,
    /// For each constant array so far, the words of an element.
    arrays: Vec<usize>,
}

/// What the functions and the arrays of one op are called.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub module: &'a Module,
    prefix: &'a str,
    /// The `source` of a table that is its first array. Those of operands come before.
    first_array: usize,
}

impl Scope<'_> {
    pub fn name_of(&self, function: &str) -> String {
        format!("{}__{function}", self.prefix)
    }
}

impl Ops {
    /// The text of one op, as the function `op`.
    pub fn of(program: Option<&Program>) -> Result<String, OpError> {
        let mut ops = Ops::default();
        program.into_iter().try_for_each(|program| ops.define("op", program))?;
        Ok(ops.finish())
    }

    /// Defines the function `name`. It takes the slots that the op reads, and gives those that it writes as `r0` onwards.
    pub fn define(&mut self, name: &str, program: &Program) -> Result<(), OpError> {
        let module = passes::widen(program.ir.clone());
        let scope = self.add(name, program, &module)?;
        let main = scope.name_of(module.main().map_or("", |main| &main.name));

        let mut parameters = vec![];
        let mut arguments = vec![];
        let mut copies = String::new();
        let mut members = vec![];
        let mut results = vec![];
        let mut returned = 0..;
        for (n, slot) in program.slots.iter().enumerate() {
            let ty = spelling::form_type(slot.form, slot.dtype);
            parameters.extend((slot.role != Role::Write).then(|| format!("x{n}: {ty}")));
            members.extend(slot.role.writes().then(|| format!("r{}: {ty}", results.len())));
            match slot.role {
                Role::Read | Role::Index => arguments.push(format!("x{n}")),
                Role::Update => {
                    _ = writeln!(copies, "    var updated{n} = x{n};");
                    arguments.push(format!("&updated{n}"));
                    results.push(format!("updated{n}"));
                }
                Role::Write if program.results().count() == 1 => results.push("returned".to_owned()),
                Role::Write => results.extend(returned.next().map(|n| format!("returned.r{n}"))),
            }
        }
        let [parameters, arguments, members, results] =
            [parameters, arguments, members, results].map(|list| list.join(", "));
        let binding = if program.results().count() > 0 { "let returned = " } else { "" };
        _ = writeln!(
            self.text,
            "struct {name}_results {{ {members} }}\nfn {name}({parameters}) -> {name}_results {{\n\
             {copies}    {binding}{main}({arguments});\n    return {name}_results({results});\n}}"
        );
        Ok(())
    }

    /// Defines the arrays and the elementwise functions of a program's widened module.
    pub fn add<'m>(
        &mut self,
        prefix: &'m str,
        program: &Program,
        module: &'m Module,
    ) -> Result<Scope<'m>, OpError> {
        if module.functions.iter().any(|function| matches!(function.body, Body::Cuda { .. })) {
            let name = &program.name;
            return Err(OpError::unsupported(format!("{name} has a `cuda!` body, which WebGPU cannot run")));
        }
        let scope = Scope { module, prefix, first_array: MAX_OPERANDS + self.arrays.len() };
        module.arrays.iter().for_each(|array| self.add_array(array));
        for function in module.functions.iter().filter(|function| !function.is_rowwise) {
            self.text += &Printer::new(scope, function).definition();
        }
        Ok(scope)
    }

    fn add_array(&mut self, Array { dtype, values, .. }: &Array) {
        let words = values.iter().flat_map(|&value| spelling::code(value, dtype.compute()));
        // WGSL has no empty array.
        let words: Vec<String> = words.chain([0]).map(|word| format!("{word:#x}u")).collect();
        _ = writeln!(self.text, "var<private> elements{} = array(", MAX_OPERANDS + self.arrays.len());
        for line in words.chunks(WORDS_OF_A_LINE) {
            _ = writeln!(self.text, "    {},", line.join(", "));
        }
        self.text += ");\n";
        self.arrays.push(words_of(*dtype));
    }

    /// All the text, with the `table_code` that the prelude calls.
    pub fn finish(mut self) -> String {
        self.text += "fn table_code(source: u32, at: u32) -> vec4u {\n";
        for (source, &words) in (MAX_OPERANDS..).zip(&self.arrays) {
            let word =
                |n: usize| if n < words { format!("elements{source}[at + {n}u]") } else { "0u".to_owned() };
            let code = [0, 1, 2, 3].map(word).join(", ");
            _ = writeln!(self.text, "    if source == {source}u {{ return vec4u({code}); }}");
        }
        self.text + "    return operand_code(source, at);\n}\n"
    }
}
