//! Splices a user's op into the kernel, between the products and the softmax.

use std::hash::{Hash, Hasher};

use kernsmith::family::{Operand, Parameters, Place, Program, Role, Strided};
use kernsmith::{Arg, DType, Layout, Op, OpError, Result};

use super::NAME;

const SCORE: &str = "score";
const KEY: &str = "key";

/// A parameter that the kernel fills in.
pub struct Supplied {
    name: &'static str,
    /// In the terms of entry.cu.tera.
    expression: &'static str,
    letter: char,
}

static SUPPLIED: [Supplied; 5] = [
    Supplied { name: SCORE, expression: "score", letter: 's' },
    Supplied { name: "batch", expression: "query.batch", letter: 'b' },
    Supplied { name: "head", expression: "query.head", letter: 'h' },
    Supplied { name: "query", expression: "query.position", letter: 'q' },
    Supplied { name: KEY, expression: "key", letter: 'k' },
];

pub fn supplied(parameter: &str) -> Option<&'static Supplied> {
    SUPPLIED.iter().find(|supplied| supplied.name == parameter)
}

/// An op with an argument for each of its parameters. Those that the kernel fills in are only described.
pub struct Score {
    op: Op,
    args: Vec<Arg<'static>>,
}

impl Score {
    /// The parameters that the user gives an operand for.
    pub fn operand_names(op: &Op) -> impl Iterator<Item = &str> {
        op.parameters().filter(|name| supplied(name).is_none())
    }

    /// Refuses an op of another kind, or one that does not take this many operands.
    pub fn check(op: &Op, operands: usize) -> Result<(), OpError> {
        if !op.is_plain() || op.result_count() != 1 || !op.parameters().any(|name| name == SCORE) {
            let rule = "its op must be elementwise, with a parameter named `score` and one result";
            return Err(OpError::misuse(NAME, rule));
        }
        if Score::operand_names(op).count() != operands {
            let names = Vec::from_iter(Score::operand_names(op).map(|name| format!("`{name}`"))).join(", ");
            return Err(OpError::misuse(
                NAME,
                format!("its op takes the operands [{names}], and was given {operands}"),
            ));
        }
        Ok(())
    }

    pub fn new(op: &Op, operands: &[Arg]) -> Result<Score> {
        let scalar = Layout::contiguous([])?;
        let mut operands = operands.iter().map(stand_in);
        let argument = |(position, name): (usize, &str)| match name {
            SCORE => Some(Arg::described(DType::F32, scalar)),
            _ if supplied(name).is_some() => {
                Some(Arg::described(op.fixed_dtype(position).unwrap_or(DType::I32), scalar))
            }
            _ => operands.next(),
        };
        let mut args: Vec<Arg> = op.parameters().enumerate().filter_map(argument).collect();
        Ok(Score { op: op.adapt_numbers(&mut args)?, args })
    }

    /// For scores of this shape.
    pub fn splice(&self, shape: [usize; 4]) -> Result<Spliced<'_>> {
        let program = self.op.program(&Vec::from_iter(self.args.iter().map(Arg::dtype)))?;
        let mut args = self.args.iter();
        let mut sources = vec![];
        for (position, slot) in program.slots.iter().enumerate() {
            let arg = if slot.role == Role::Read { args.next() } else { None };
            let place = arg.map(|arg| arg.operand(&slot.name, slot.role).place);
            let operand = program.operand(position, place, u8::MAX, shape.len())?;
            let refusal = |rule: &str| OpError::bad_operand(self.op.name(), &slot.name, rule.to_owned());
            sources.push(match (slot.role, operand.place, supplied(&slot.name)) {
                (Role::Write, ..) if matches!(slot.dtype, DType::F32 | DType::F64) => continue,
                (Role::Write, ..) => {
                    return Err(
                        OpError::misuse(NAME, format!("its op must give f32, not {}", slot.dtype)).into()
                    );
                }
                (Role::Update, ..) => return Err(refusal("is written, which a score op cannot do").into()),
                (_, Place::Index { .. }, _) => {
                    return Err(refusal(
                        "is an `#[index]`; name it `batch`, `head`, `query` or `key` instead",
                    )
                    .into());
                }
                (_, Place::Memory { .. }, Some(supplied)) => Source::Supplied(supplied),
                (_, Place::Memory { .. }, None) => Source::Tensor(Strided::broadcast(NAME, &operand, shape)?),
                _ => Source::Whole(operand),
            });
        }
        Ok(Spliced { program, sources })
    }
}

fn stand_in(arg: &Arg) -> Arg<'static> {
    match arg.operand("", Role::Read).place {
        Place::Memory { address, .. } => arg.stand_in(address),
        _ => arg.stand_in(0),
    }
}

/// Where a parameter's value comes from.
enum Source<'a> {
    Supplied(&'static Supplied),
    /// An element for each score.
    Tensor(Strided<4>),
    /// A number, a table or an alarm, which is the same for all.
    Whole(Operand<'a>),
}

impl Source<'_> {
    /// If not, the compiler loads it once for a tile.
    fn varies_by_key(&self) -> bool {
        matches!(self, Source::Tensor(tensor) if tensor.strides[3] != 0)
    }
}

pub struct Spliced<'a> {
    pub program: &'a Program,
    /// For each slot but the result, which is the last.
    sources: Vec<Source<'a>>,
}

impl Spliced<'_> {
    const FUNCTION: &'static str = "adjust_score";

    /// C++ that defines the op.
    pub fn definition(&self) -> String {
        self.program.definition(Spliced::FUNCTION)
    }

    /// The kernel's further parameters, each after a comma.
    pub fn declarations(&self) -> String {
        let declare = |(n, source): (usize, &Source)| match (source, self.program.slots[n].storage()) {
            (Source::Supplied(_), _) => String::new(),
            (Source::Tensor(_), storage) => format!(", const Strided<const {storage}, 4> x{n}"),
            (Source::Whole(_), storage) => format!(", const {storage} x{n}"),
        };
        self.sources.iter().enumerate().map(declare).collect()
    }

    /// Statements that return the new score.
    pub fn body(&self) -> String {
        let storage = |n: usize| self.program.slots[n].storage();
        let argument = |(n, source): (usize, &Source)| match source {
            Source::Supplied(own) => format!("narrow<{}>({}), ", storage(n), own.expression),
            Source::Tensor(_) => {
                let key = if source.varies_by_key() { "key" } else { "0" };
                format!("x{n}(query.batch, query.head, query.index, {key}), ")
            }
            Source::Whole(_) => format!("x{n}, "),
        };
        let arguments: String = self.sources.iter().enumerate().map(argument).collect();
        let result = storage(self.sources.len());
        let guard = if self.must_not_see_hidden_keys() { "if (!is_seen) return 0;\n    " } else { "" };
        format!("{guard}{result} result;\n    {}({arguments}result);\n    return result;", Spliced::FUNCTION)
    }

    /// It might index by them, or count up to them. Any other op runs with no branch, and its result is dropped.
    fn must_not_see_hidden_keys(&self) -> bool {
        let takes_key = |source: &Source| {
            matches!(source, Source::Supplied(own) if own.name == KEY) || source.varies_by_key()
        };
        self.sources.iter().any(takes_key) || !self.program.takes_only_numbers()
    }

    pub fn put_parameters(&self, parameters: &mut Parameters) {
        for source in &self.sources {
            match source {
                Source::Supplied(_) => {}
                Source::Tensor(tensor) => parameters.push(tensor),
                Source::Whole(operand) => operand.put_data(0, parameters),
            }
        }
    }

    /// A letter for each source, which tells apart the kernels of one program.
    pub fn letters(&self) -> impl Iterator<Item = char> {
        self.sources.iter().map(|source| match source {
            Source::Supplied(supplied) => supplied.letter,
            Source::Tensor(_) if source.varies_by_key() => 'T',
            Source::Tensor(_) => 'R',
            Source::Whole(_) => 'W',
        })
    }
}

impl Hash for Spliced<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.program.hash(state);
        self.letters().for_each(|letter| letter.hash(state));
    }
}
