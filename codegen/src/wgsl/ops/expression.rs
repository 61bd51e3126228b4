//! Prints expressions. WGSL has no conditional operator and limits nesting, so some need statements before them.

use super::Scope;
use super::spelling::{cast, literal, swizzle, value_type, words_of, zero};
use crate::dtype::{DType, Kind};
use crate::ir::{Expression, ExpressionId, Function, Intrinsic, Operation, Term, VariableId};
use crate::layout::Layout;
use crate::op::signature::MAX_TABLE_RANK;

/// An operand with more characters gets a name.
const LONGEST_OPERAND: usize = 48;

/// Gathers the lines of a function's body.
pub struct Printer<'a> {
    pub(super) scope: Scope<'a>,
    pub(super) function: &'a Function,
    pub(super) lines: Vec<String>,
    depth: usize,
    temporaries: usize,
}

impl<'a> Printer<'a> {
    pub fn new(scope: Scope<'a>, function: &'a Function) -> Printer<'a> {
        Printer { scope, function, lines: vec![], depth: 0, temporaries: 0 }
    }

    pub(super) fn line(&mut self, line: String) {
        self.lines.push(format!("{}{line}", "    ".repeat(self.depth)));
    }

    /// Prints `head`, and a block that `fill` prints the inside of.
    pub(super) fn block(&mut self, head: &str, fill: impl FnOnce(&mut Self)) {
        self.line(format!("{head} {{"));
        self.depth += 1;
        fill(self);
        self.depth -= 1;
        self.line("}".to_owned());
    }

    /// Declares a new name, by `let` or by `var`.
    pub(super) fn temporary(&mut self, keyword: &str, value: &str) -> String {
        let name = format!("t{}", self.temporaries);
        self.temporaries += 1;
        self.line(format!("{keyword} {name} = {value};"));
        name
    }

    /// The prefix keeps it from being a keyword or a name of the prelude.
    pub(super) fn name(&self, variable: VariableId) -> String {
        format!("v_{}", self.function[variable].name)
    }

    pub(super) fn place(&self, variable: VariableId) -> String {
        let is_pointer =
            self.function.parameters.iter().any(|own| own.variable == variable && own.by_reference);
        format!("{}{}", if is_pointer { "*" } else { "" }, self.name(variable))
    }

    pub(super) fn expression(&mut self, id: ExpressionId) -> String {
        let Expression { dtype, operation } = &self.function[id];
        match operation {
            Operation::Constant(value) => literal(*value, *dtype),
            Operation::Variable(variable) => self.place(*variable),
            Operation::Unreachable => zero(*dtype),
            Operation::Retype(operand) => self.expression(*operand),
            Operation::Cast { to, operand } => {
                let (mut x, from) = self.typed(*operand);
                if from.kind() == Kind::Complex {
                    x = self.temporary("let", &x);
                }
                Self::cast(&x, from, *to)
            }
            Operation::Intrinsic { intrinsic, own, operands } => {
                Self::intrinsic(*intrinsic, *own, &self.all_typed(operands))
            }
            Operation::Call { callee, arguments } => {
                let name = self.scope.name_of(&self.scope.module[*callee].name);
                format!("{name}({})", self.operands(arguments).join(", "))
            }
            Operation::Array { array, alarm } => {
                let alarm = alarm.map(|alarm| self.operand(alarm));
                Self::array(self.scope, *array, alarm.as_deref())
            }
            Operation::Lookup { table, indices } => {
                Self::lookup(&self.operand(*table), &self.all_typed(indices), *dtype)
            }
            Operation::Size { table, axis } => Self::size(&self.operand(*table), *axis, *dtype),
            Operation::Select { condition, then, otherwise } => {
                self.choose(*condition, [*then, *otherwise], *dtype)
            }
        }
    }

    pub(super) fn operand(&mut self, id: ExpressionId) -> String {
        let text = self.expression(id);
        if text.len() > LONGEST_OPERAND { self.temporary("let", &text) } else { text }
    }

    pub(super) fn operands(&mut self, ids: &[ExpressionId]) -> Vec<String> {
        ids.iter().map(|&id| self.operand(id)).collect()
    }

    fn typed(&mut self, id: ExpressionId) -> (String, DType) {
        (self.operand(id), self.function[id].dtype.compute())
    }

    fn all_typed(&mut self, ids: &[ExpressionId]) -> Vec<(String, DType)> {
        ids.iter().map(|&id| self.typed(id)).collect()
    }

    fn choose(&mut self, condition: ExpressionId, sides: [ExpressionId; 2], dtype: DType) -> String {
        let condition = self.operand(condition);
        if sides.iter().all(|&side| self.is_total(side)) {
            let [then, otherwise] = sides.map(|side| self.operand(side));
            return Self::select(&condition, &then, &otherwise, dtype);
        }
        let chosen = self.temporary("var", &format!("{}()", value_type(dtype)));
        for (head, side) in [format!("if {condition}"), "else".to_owned()].iter().zip(sides) {
            self.block(head, |printer| {
                let value = printer.expression(side);
                printer.line(format!("{chosen} = {value};"));
            });
        }
        chosen
    }

    /// Whether it can be computed in vain: it neither loops nor reports an index.
    fn is_total(&self, id: ExpressionId) -> bool {
        let mut operation = self.function[id].operation.clone();
        let mut is_total = !matches!(operation, Operation::Call { .. } | Operation::Lookup { .. });
        operation.for_each_operand(&mut |operand| is_total = is_total && self.is_total(*operand));
        is_total
    }
}

/// The operations, on operands that have been printed. A row op's graph has the same.
impl Printer<'_> {
    pub fn cast(x: &str, from: DType, to: DType) -> String {
        cast(x, from, to)
    }

    pub fn intrinsic(intrinsic: Intrinsic, own: DType, operands: &[(String, DType)]) -> String {
        let argument = |((text, dtype), term): (&(String, DType), &Term)| match term {
            Term::AnyInteger => format!("count_{dtype}({text})"),
            _ => text.clone(),
        };
        let arguments: Vec<String> = operands.iter().zip(intrinsic.operands()).map(argument).collect();
        let own = if intrinsic.needs_storage_type() { own } else { own.compute() };
        format!("{}_{own}({})", intrinsic.name(), arguments.join(", "))
    }

    pub fn select(condition: &str, then: &str, otherwise: &str, dtype: DType) -> String {
        let suffix = if dtype.kind() == Kind::Complex { format!("_{dtype}") } else { String::new() };
        format!("select{suffix}({otherwise}, {then}, {condition})")
    }

    pub fn array(scope: Scope, number: usize, alarm: Option<&str>) -> String {
        let array = &scope.module.arrays[number];
        let strides = Layout::contiguous(&array.shape).map_or(vec![], |layout| layout.strides().to_vec());
        let strides = strides.iter().map(|&stride| stride as usize * words_of(array.dtype)).collect();
        let [shape, strides] = [array.shape.clone(), strides].map(|mut list: Vec<usize>| {
            list.resize(MAX_TABLE_RANK, 0);
            list.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")
        });
        let source = scope.first_array + number;
        format!("Table({source}u, 0u, vec4u({shape}), vec4u({strides}), {}, false)", alarm.unwrap_or("0u"))
    }

    pub fn lookup(table: &str, indices: &[(String, DType)], dtype: DType) -> String {
        let index = |table, (index, dtype): &(String, DType)| {
            format!("index_table({table}, to_long_{dtype}({index}))")
        };
        let entry = indices.iter().fold(table.to_owned(), index);
        format!("decode_{}(table_entry({entry}).{})", dtype.compute(), swizzle(dtype))
    }

    pub fn size(table: &str, axis: usize, dtype: DType) -> String {
        format!("from_long_{dtype}(vec2u({table}.shape[{axis}], 0u))")
    }
}
