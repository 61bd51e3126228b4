//! A struct of the templates: its type, which decides a kernel, and its contents, which are parameters.

use std::fmt;
use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use super::operands::Factor;
use super::{Code, Field, Matrix, Scaling};
use crate::dtype::DType;
use crate::kernel::{IndexCheck, Parameters};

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
    /// These four are the fields of strip.cuh.
    Field {
        dtype: DType,
        by_row: bool,
        across: Across,
    },
    Constant(DType),
    Position,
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
    /// What a SKU's name says of it.
    fn label(self) -> Option<String> {
        let narrow = |wide| if wide { "" } else { "-narrow" };
        match self {
            Argument::Name(_) | Argument::Flag(_) | Argument::Code(_) | Argument::Partner => None,
            Argument::Scaling(Scaling::None) | Argument::Count(0) => None,
            Argument::Count(count) => Some(count.to_string()),
            Argument::Scaling(scaling) => Some(scaling.name().to_owned()),
            Argument::Rows(code, wide) => Some(format!("{}{}", code.name(), narrow(wide))),
            Argument::Field { dtype, by_row, across } => {
                let axes = format!(
                    "{}{}",
                    if by_row { "m" } else { "" },
                    if across == Across::Not { "" } else { "n" }
                );
                Some(format!("{dtype}[{axes}]{}", narrow(across != Across::Strided)))
            }
            Argument::Constant(dtype) => Some(dtype.to_string()),
            Argument::Position => Some("index".to_owned()),
        }
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Argument::Name(name) => f.write_str(name),
            Argument::Code(code) => f.write_str(code.name()),
            Argument::Scaling(scaling) => write!(f, "Scaling::{}", scaling.name().to_uppercase()),
            Argument::Flag(flag) => flag.fmt(f),
            Argument::Count(count) => count.fmt(f),
            Argument::Rows(code, wide) => write!(f, "Rows<{}, {wide}>", code.name()),
            Argument::Field { dtype, by_row, across } => {
                let across = ["NOT", "IN_PAIRS", "STRIDED"][across as usize];
                write!(f, "Field<{}, {by_row}, Across::{across}>", dtype.storage_name())
            }
            Argument::Constant(dtype) => write!(f, "Constant<{}>", dtype.storage_name()),
            Argument::Position => f.write_str("Position"),
            Argument::Partner => f.write_str("Partner"),
        }
    }
}

/// Its members are added in their order, and each fills whole words. It hashes as its type, and displays as a
/// SKU's name shows it.
#[derive(Clone, Debug)]
pub(super) struct Instance {
    pub label: &'static str,
    template: &'static str,
    /// A template that takes this type, and adds no members to it.
    wrapper: Option<&'static str>,
    pub arguments: SmallVec<[Argument; 4]>,
    words: SmallVec<[u64; 12]>,
    pub index_check: Option<&'static IndexCheck>,
}

impl Instance {
    pub fn new(label: &'static str, template: &'static str) -> Instance {
        Instance {
            label,
            template,
            wrapper: None,
            arguments: SmallVec::new(),
            words: SmallVec::new(),
            index_check: None,
        }
    }

    pub fn within(self, wrapper: &'static str) -> Instance {
        Instance { wrapper: Some(wrapper), ..self }
    }

    /// Says that its last member is an `Alarm`.
    pub fn checking(self, check: &'static IndexCheck) -> Instance {
        Instance { index_check: Some(check), ..self }
    }

    pub fn argument(mut self, argument: Argument) -> Instance {
        self.arguments.push(argument);
        self
    }

    pub fn words(mut self, words: impl IntoIterator<Item = u64>) -> Instance {
        self.words.extend(words);
        self
    }

    pub fn halves(self, first: u32, second: u32) -> Instance {
        let ([a, b, c, d], [e, f, g, h]) = (first.to_ne_bytes(), second.to_ne_bytes());
        self.words([u64::from_ne_bytes([a, b, c, d, e, f, g, h])])
    }

    pub fn padded_to(mut self, bytes: usize) -> Instance {
        self.words.resize(self.words.len().next_multiple_of(bytes / size_of::<u64>()), 0);
        self
    }

    /// One if there is none.
    pub fn factor(self, factor: Option<Factor>) -> Instance {
        let Factor { address, item_stride, value, .. } = factor.unwrap_or(Factor::ONE);
        self.words([address]).halves(item_stride, value.to_bits())
    }

    pub fn scales(self, matrix: &Matrix) -> Instance {
        let [lines, blocks] = matrix.format.scaling.plain_shape(matrix.shape[1], matrix.shape[2]);
        self.words([matrix.scales.0, matrix.scales.1 as u64]).halves(lines as u32, blocks as u32)
    }

    /// A field of an output with this many columns, as both an argument and a member.
    pub fn field(self, field: &Field, by_row: bool, columns: usize) -> Instance {
        let across = match field.strides[2] {
            0 => Across::Not,
            1 if columns.is_multiple_of(2) && field.has_rows_at(2 * field.dtype.size()) => Across::InPairs,
            _ => Across::Strided,
        };
        self.argument(Argument::Field { dtype: field.dtype, by_row, across })
            .words([field.address])
            .words(field.strides.map(|stride| stride as u64))
    }

    /// A matrix's codes, as both an argument and a member.
    pub fn rows(self, matrix: &Matrix) -> Instance {
        const LONGEST_RUN: usize = 16;
        let ([_, rows, columns], code) = (matrix.shape, matrix.format.code);
        let wide = matrix.runs_along_rows()
            && columns.is_multiple_of(LONGEST_RUN)
            && matrix.values.has_rows_at((LONGEST_RUN * code.bits() / 8).min(16));
        self.argument(Argument::Rows(code, wide))
            .words([matrix.values.address])
            .words(matrix.values.byte_strides().map(|stride| stride as u64))
            .halves(rows as u32, columns as u32)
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

    /// The size of its members. With none it still has a byte.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.words[..]).max(1)
    }

    /// Adds its members to the current parameter.
    pub fn put(&self, parameters: &mut Parameters) {
        self.words.iter().for_each(|word| parameters.put(word.to_ne_bytes()));
        self.index_check.into_iter().for_each(|check| parameters.put_alarm(*check));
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
