//! Ops from text, with Python's operators and NumPy's promotion.
//!
//! Only names from the catalog, numbered variables and parsed numbers pass from here to C++.

mod compare;
mod fold;
mod generics;
mod keywords;
mod lex;
mod lower;
mod names;
mod parse;
mod promote;
mod schedule;
mod shapes;
mod whole;

use std::cmp::Ordering;
use std::convert::Infallible;

pub use schedule::schedule;

use self::keywords::Keywords;
use self::whole::{Routine, Whole};
use crate::dtype::{DType, DTypes};
use crate::memo::Memo;
use crate::op::signature::{Parameter, Signature, SlotSet, Type};
use crate::op::{Definition, Op, OpError, Program, Specialize};
use crate::value::Exact;

const MAX_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 128;
/// Up to here NVRTC takes about a millisecond for each, and beyond it more and more.
const MAX_OPERATIONS: usize = 4096;

/// A longer expression is cut short in its SKU's name.
const MAX_LABEL_CHARS: usize = 80;
const ELLIPSIS: &str = "...";

/// A parsed expression. Its types wait for its operands.
struct Expression {
    /// The text without needless spaces.
    compact: String,
    /// In order of first appearance.
    variables: Vec<String>,
    callees: Vec<Op>,
    results: Vec<Term>,
    /// One for each call of a row op.
    keywords: Vec<Keywords>,
    /// One for each call of a routine.
    wholes: Vec<Whole>,
    /// The variables that are like plain numbers. They are `i64`s, `f64`s or `c64`s.
    weak: SlotSet,
    /// The same expression for each such set that has been asked for.
    variants: Memo<Op>,
    /// With either kind of call the kernels depend on shapes. Each has the dtype of its result, before that is stored.
    steps: Memo<(Program, DType)>,
}

#[derive(Clone)]
enum Term {
    Variable(usize),
    Number(Exact),
    Bool(bool),
    Cast(DType, Box<Term>),
    /// A narrow float that was kept in `f32` between two kernels.
    Unrounded(DType, Box<Term>),
    /// If the callee is a row op, `along` is the position of its keywords.
    Call {
        callee: usize,
        arguments: Vec<Term>,
        rule: Rule,
        along: Option<usize>,
    },
    /// `call` is its position among the calls of routines.
    Whole {
        call: usize,
        arguments: Vec<Term>,
    },
}

/// Where NumPy departs from plain promotion.
#[derive(Clone, Copy)]
enum Rule {
    Plain,
    /// `/` takes integers to f64, and so do `mean` and its kin, and a power that is written as negative.
    TrueDivide,
    /// On bools alone, this other callee stands in: `or` for `+`, `and` for `*`.
    OnBools(usize),
    /// Bools alone are refused: `-`.
    NoBools,
    /// A comparison, with the orders that make it true. On integers it is exact, whatever their dtypes.
    Compare(fn(Ordering) -> bool),
    /// For each argument, the side of a dtype's range past which a number bounds nothing, as in `minimum(u8, 300)`.
    Bounds(&'static [Ordering]),
}

/// Parses an expression. Operators come from `catalog`, and functions from `own` or else `catalog`.
pub fn parse(text: &str, catalog: &[Op], own: &[Op]) -> Result<Op, OpError> {
    if text.len() > MAX_BYTES {
        return Err(OpError::TooLong { bytes: text.len(), limit: MAX_BYTES });
    }
    Ok(parse::expression(text, catalog, own)?.into_op())
}

impl Expression {
    fn into_op(self) -> Op {
        Op::owning(Definition::text(self.label(), self.signature(), self))
    }

    fn is_elementwise(&self) -> bool {
        self.keywords.is_empty() && self.wholes.is_empty()
    }

    fn label(&self) -> String {
        if self.compact.chars().count() <= MAX_LABEL_CHARS {
            return self.compact.clone();
        }
        self.compact.chars().take(MAX_LABEL_CHARS - ELLIPSIS.len()).chain(ELLIPSIS.chars()).collect()
    }

    fn signature(&self) -> Signature {
        let parameter =
            |(position, name): (usize, &String)| Parameter::read(name.clone(), Type::Generic(position));
        Signature {
            generics: self.variables.iter().map(|name| (name.clone(), DTypes::all())).collect(),
            const_generics: vec![],
            parameters: self.variables.iter().enumerate().map(parameter).collect(),
            results: vec![Type::Generic(usize::MAX); self.results.len()],
            rows: self.variables.iter().map(|_| !self.is_elementwise()).collect(),
            gradients: SlotSet::default(),
        }
    }
}

impl Specialize for Expression {
    fn is_body_of(&self, other: &Definition) -> bool {
        other.expression().is_some_and(|other: &Expression| {
            self.compact == other.compact && self.callees == other.callees && self.weak == other.weak
        })
    }

    fn with_weak(&self, arguments: SlotSet) -> Op {
        let weak = (0..self.variables.len()).map(|variable| arguments.contains(variable)).collect();
        let variant = || Expression {
            compact: self.compact.clone(),
            variables: self.variables.clone(),
            callees: self.callees.clone(),
            results: self.results.clone(),
            keywords: self.keywords.clone(),
            wholes: self.wholes.clone(),
            weak,
            variants: Memo::new(),
            steps: Memo::new(),
        };
        let Ok(op) = self.variants.get_or_try(&weak, || Ok::<_, Infallible>(variant().into_op()));
        op.clone()
    }

    fn specialize(&self, name: &str, arguments: &[DType]) -> Result<Program, OpError> {
        let whole = lower::Part {
            variables: &self.variables,
            dtypes: arguments,
            weak: self.weak,
            results: &self.results,
            rows: SlotSet::default(),
            is_unrounded: false,
        };
        Ok(lower::program(self, name, &whole)?.0)
    }
}
