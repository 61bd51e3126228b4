//! A struct of the templates: its type, which decides a kernel, and its contents, which are parameters.

use std::fmt;
use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use super::{Code, Field, Format, Matrix, Scaling, weights};
use crate::dtype::DType;
use crate::kernel::{Packed, Parameter, Parameters, TypeLayout};
use crate::layout::Table;
use crate::op::signature::Form;

/// A template's argument. It displays as C++.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) enum Argument {
    Name(&'static str),
    Code(Code),
    Scaling(Scaling),
    Flag(bool),
    Count(usize),
    /// `Rows` of convert.cuh, and whether they are wide.
    Rows(Code, bool),
    /// `Floats`, `Weights` or `Blocks` of weights.cuh.
    Weights(Format),
    /// `ScaledRows` of expand.cuh, and whether they are wide.
    ScaledRows(Format, bool),
    /// The rest are the fields of strip.cuh.
    Field {
        dtype: DType,
        by_row: bool,
        across: Across,
    },
    Constant(DType, Form),
    Position,
    /// Along this axis of `[item, row, column]`.
    Coordinate(u8),
    Partner,
}

/// How a field changes along a row of the output.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub(super) enum Across {
    Not,
    InPairs,
    Strided,
}

impl Argument {
    /// The type of a field of an output with this many columns.
    pub fn field(field: &Field, by_row: bool, columns: usize) -> Argument {
        let across = match field.strides[2] {
            0 => Across::Not,
            1 if columns.is_multiple_of(2) && field.has_rows_at(2 * field.dtype.size()) => Across::InPairs,
            _ => Across::Strided,
        };
        Argument::Field { dtype: field.dtype, by_row, across }
    }

    /// The type of a matrix's codes.
    pub fn rows(matrix: &Matrix) -> Argument {
        Argument::Rows(matrix.format.code, Argument::has_wide_rows(matrix))
    }

    /// Whether they are made of whole, aligned runs.
    pub fn has_wide_rows(matrix: &Matrix) -> bool {
        const LONGEST_RUN: usize = 16;
        matrix.runs_along_rows()
            && matrix.shape[2].is_multiple_of(LONGEST_RUN)
            && matrix.values.has_rows_at((LONGEST_RUN * matrix.format.code.bits() / 8).min(16))
    }

    /// What a SKU's name says of it.
    fn label(self) -> Option<String> {
        let narrow = |wide| if wide { "" } else { "-narrow" };
        match self {
            Argument::Name(_) | Argument::Flag(_) | Argument::Code(_) | Argument::Partner => None,
            Argument::Scaling(Scaling::None) | Argument::Count(0) => None,
            Argument::Count(count) => Some(count.to_string()),
            Argument::Scaling(scaling) => Some(scaling.to_string()),
            Argument::Weights(format) => Some(format.to_string()),
            Argument::ScaledRows(format, wide) => Some(format!("{format}{}", narrow(wide))),
            Argument::Rows(code, wide) => Some(format!("{}{}", code.name(), narrow(wide))),
            Argument::Field { dtype, by_row, across } => {
                let axes = format!(
                    "{}{}",
                    if by_row { "m" } else { "" },
                    if across == Across::Not { "" } else { "n" }
                );
                Some(format!("{dtype}[{axes}]{}", narrow(across != Across::Strided)))
            }
            Argument::Constant(_, Form::Alarm) => None,
            Argument::Constant(dtype, Form::Table(_)) => Some(format!("{dtype}-table")),
            Argument::Constant(dtype, _) => Some(dtype.to_string()),
            Argument::Coordinate(axis) => Some(format!("index{axis}")),
            Argument::Position => Some("index".to_owned()),
        }
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Argument::Name(name) => f.write_str(name),
            Argument::Code(code) => f.write_str(code.name()),
            Argument::Scaling(scaling) => write!(f, "Scaling::{}", scaling.to_string().to_uppercase()),
            Argument::Weights(format) => f.write_str(&weights::operand_declaration(format)),
            Argument::ScaledRows(Format { code, scaling }, wide) => {
                write!(f, "ScaledRows<{}, {}>", Argument::Rows(code, wide), Argument::Scaling(scaling))
            }
            Argument::Flag(flag) => flag.fmt(f),
            Argument::Count(count) => count.fmt(f),
            Argument::Rows(code, wide) => write!(f, "Rows<{}, {wide}>", code.name()),
            Argument::Field { dtype, by_row, across } => {
                let across = ["NOT", "IN_PAIRS", "STRIDED"][across as usize];
                write!(f, "Field<{}, {by_row}, Across::{across}>", dtype.storage_name())
            }
            Argument::Constant(dtype, form) => write!(f, "Constant<{}>", form.storage(dtype)),
            Argument::Coordinate(axis) => write!(f, "Coordinate<{axis}>"),
            Argument::Position => f.write_str("Position"),
            Argument::Partner => f.write_str("Partner"),
        }
    }
}

/// It hashes as its type, and displays as a SKU's name shows it.
#[derive(Clone, Debug)]
pub(super) struct Instance {
    pub label: &'static str,
    template: &'static str,
    /// A template that takes this type, and adds no members to it.
    wrapper: Option<&'static str>,
    pub arguments: SmallVec<[Argument; 4]>,
    members: Packed<[u64; 12]>,
    layout: fn(&[Argument]) -> TypeLayout,
}

impl Instance {
    #[inline]
    pub fn new<P: Parameter>(label: &'static str, template: &'static str, members: P) -> Instance {
        let mut instance = Instance::variable(label, template, |_| P::type_layout());
        instance.push_member(&members);
        instance
    }

    /// A struct whose arguments decide what members it has. They are pushed one by one, as `layout` lists them.
    #[inline]
    pub fn variable(
        label: &'static str,
        template: &'static str,
        layout: fn(&[Argument]) -> TypeLayout,
    ) -> Instance {
        Instance {
            label,
            template,
            wrapper: None,
            arguments: SmallVec::new(),
            members: Packed::new(),
            layout,
        }
    }

    #[inline]
    pub fn push_member(&mut self, member: &impl Parameter) {
        self.members.push(member);
    }

    pub fn push_table(&mut self, table: &Table, dtype: DType) {
        table.write(dtype, &mut self.members);
    }

    pub fn within(self, wrapper: &'static str) -> Instance {
        Instance { wrapper: Some(wrapper), ..self }
    }

    /// Adds to the template's arguments.
    #[inline]
    pub fn of<const COUNT: usize>(mut self, arguments: [Argument; COUNT]) -> Instance {
        self.arguments.extend_from_slice(&arguments);
        self
    }

    /// Its C++ type.
    pub fn declaration(&self) -> String {
        let arguments: Vec<String> = self.arguments.iter().map(Argument::to_string).collect();
        let own = match arguments.is_empty() {
            true => self.template.to_owned(),
            false => format!("{}<{}>", self.template, arguments.join(", ")),
        };
        self.wrapper.into_iter().fold(own, |own, wrapper| format!("{wrapper}<{own}>"))
    }

    /// See [`Parameter::assertions`].
    pub fn assertions(&self, type_name: &str) -> String {
        (self.layout)(&self.arguments).assertions(type_name)
    }

    /// The size of its members. With none it still has a byte.
    pub fn bytes(&self) -> usize {
        self.members.size().max(1)
    }

    /// Adds it as the kernel's next parameter.
    pub fn put(&self, parameters: &mut Parameters) {
        self.members.put_into(parameters);
        if self.members.size() == 0 {
            parameters.put([0]);
        }
    }
}

impl Hash for Instance {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.label, self.template, self.wrapper, &self.arguments).hash(state);
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels: Vec<String> = self.arguments.iter().filter_map(|argument| argument.label()).collect();
        if labels.is_empty() {
            f.write_str(self.label)
        } else {
            write!(f, "{}({})", self.label, labels.join(","))
        }
    }
}
