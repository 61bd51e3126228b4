//! An op's body. Nodes name each other by position, so the tree serialises flat however deep it is.

use serde::{Deserialize, Serialize};

use super::signature::{Signature, Type};
use crate::dtype::DType;
use crate::ir::{Intrinsic, Sweep};
use crate::value::{Exact, Limit};

/// A position in [`Function::nodes`].
pub type NodeId = usize;
/// A position in [`Function::locals`].
pub type LocalId = usize;

/// A signature and a body.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Function {
    pub signature: Signature,
    /// The name of each variable. The parameters come first.
    pub locals: Vec<String>,
    /// A node comes after its children, so the last is the body.
    pub nodes: Vec<Node>,
}

impl Function {
    /// Adds a node.
    pub fn push(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }
}

/// A literal, whose dtype comes from its surroundings.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Literal {
    Integer(i128),
    /// Bits in both precisions, each rounded once from the digits.
    Float {
        single: u32,
        double: u64,
    },
}

impl Literal {
    /// A float that is known as an `f64`.
    pub fn float(x: f64) -> Literal {
        Literal::Float { single: (x as f32).to_bits(), double: x.to_bits() }
    }

    pub(crate) fn value(self, dtype: DType) -> Exact {
        match self {
            Literal::Integer(n) => Exact::Integer(n),
            Literal::Float { double, .. } if dtype.real_part() == DType::F64 => {
                Exact::Float(f64::from_bits(double))
            }
            Literal::Float { single, .. } => Exact::Float(f32::from_bits(single).into()),
        }
    }
}

/// The left side of a `let` or an assignment.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Pattern {
    Ignore,
    Local(LocalId),
    Tuple(Vec<Pattern>),
}

/// Another op, and whatever generic arguments were written for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Callee {
    /// Among the ops that this one calls.
    pub position: usize,
    pub types: Vec<Option<Type>>,
    pub consts: Vec<NodeId>,
}

/// An expression or a statement. `match`, `&&` and `||` arrive as `If`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Node {
    Literal(Literal),
    /// A Rust constant, by its position among those that the op names.
    Constant(usize),
    ConstGeneric(usize),
    Limit(Limit, Type),
    Local(LocalId),
    Tuple(Vec<NodeId>),
    Field(NodeId, usize),
    /// States a value's type, as a literal's suffix or a `let`'s annotation does.
    Ascribe(NodeId, Type),
    Cast(NodeId, Type),
    /// A cast that keeps all the digits that the type is computed with.
    Unrounded(NodeId, Type),
    /// An operator or a method.
    Intrinsic(Intrinsic, Vec<NodeId>),
    Call(Callee, Vec<NodeId>),
    /// A constant array as a table, by its position among those that the op names.
    Array {
        position: usize,
        /// Whether an index into it may be bad.
        is_checked: bool,
    },
    /// `table[i][j]`, with an index for each axis.
    Lookup {
        table: NodeId,
        indices: Vec<NodeId>,
    },
    /// The size of a table's axis.
    Size {
        table: NodeId,
        axis: usize,
    },
    /// `row.len()`
    Length(NodeId),
    /// `row.positions()`
    Positions(NodeId),
    /// `row[index]`
    Element {
        row: NodeId,
        index: NodeId,
    },
    /// A fold or a scan of a row, or of a tuple of them.
    Sweep {
        sweep: Sweep,
        rows: NodeId,
        identity: NodeId,
        combine: Callee,
    },
    If {
        condition: NodeId,
        then: NodeId,
        otherwise: Option<NodeId>,
    },
    Block {
        statements: Vec<NodeId>,
        tail: Option<NodeId>,
    },
    Let(Pattern, Option<NodeId>),
    Assign(Pattern, NodeId),
    For {
        counter: Pattern,
        start: NodeId,
        end: NodeId,
        inclusive: bool,
        reversed: bool,
        body: NodeId,
    },
    Break,
    Continue,
    Return(Option<NodeId>),
}
