//! A row op as a graph of steps, with no variables, branches or loops.
//!
//! Every thread of a row must reach each fold and scan, so control flow becomes selection. Equal steps are one,
//! which is how `x.mean()` and `x.var()` share a sum. The sweeps then cut the graph into [`Stage`]s.

mod builder;
mod function;
mod stages;
mod trace;

use std::hash::{Hash, Hasher};
use std::ops::{Index, Range};

pub(super) use builder::Builder;
pub use stages::{Exchange, Stage};
pub(super) use trace::Tracer;

use super::{FunctionId, Intrinsic, Module, Sweep};
use crate::dtype::DType;
use crate::value::Exact;

/// The most steps of a row op, with the row ops that it calls written out and its loops unrolled.
pub const MAX_STEPS: usize = 1 << 14;

/// A position in [`Graph::values`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub usize);

/// A position in [`Graph::steps`].
pub type StepId = usize;

/// A row op.
#[derive(Clone, Debug)]
pub struct Graph {
    /// It is widened, and has the elementwise functions that steps call.
    pub module: Module,
    /// Each comes after those that it takes values from.
    pub steps: Vec<Step>,
    #[allow(missing_docs)]
    pub values: Vec<Value>,
    /// Each slot that is written, with its value.
    pub outputs: Vec<(usize, ValueId)>,
    /// In order. The last has no exchange, and computes the rows that are written.
    pub stages: Vec<Stage>,
}

/// What a step gives.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    /// No narrow float.
    pub dtype: DType,
    #[allow(missing_docs)]
    pub step: StepId,
    /// Whether each element has its own. Otherwise the whole row has one.
    pub varies: bool,
    /// Whether it follows from a partial fold, with no merge since. Each piece of the row then has its own.
    pub is_partial: bool,
    /// The first stage that can know it.
    pub stage: usize,
}

/// An action on some values.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Step {
    pub action: Action,
    pub inputs: Vec<ValueId>,
    values: Range<usize>,
}

/// What a step does. Nothing but a guard keeps one from running, so all the others are total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    #[allow(missing_docs)]
    Constant(Constant, DType),
    /// What the slot at this position holds at the start.
    Operand(usize),
    /// False for the threads that only fill a warp, and have no row.
    IsReal,
    /// How many elements the row has.
    Length,
    /// Each element's position in the row.
    Position,
    /// To the nearest value that this dtype can store.
    Cast(DType),
    /// With the dtype whose method it is.
    Intrinsic(Intrinsic, DType),
    /// It takes a condition and two values.
    Select,
    /// Of an elementwise function, or for a derivative of a row op that has its own. It takes a guard and the arguments, and gives the last value of each parameter
    /// by reference, and then the results.
    Call(FunctionId),
    /// One of the module's arrays, as a table. It takes an alarm, if it needs one.
    Array(usize),
    /// It takes a guard, a table and the indices.
    Lookup,
    /// Of this axis of a table.
    Size(usize),
    /// It takes a state and its identity.
    Sweep(Sweep, Combiner),
    /// One element of the row in this slot, straight from memory. It takes a guard and a position.
    Fetch(usize),
    /// Only for a derivative, which has no use for the way that it is read. It takes a guard, a row and an index.
    Element,
    /// Reports a bad index. It takes a guard and the index, as an `i64`.
    Alarm,
}

/// How two states become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combiner {
    #[allow(missing_docs)]
    Function(FunctionId),
    /// The union of their bits, for when all states but one are zero.
    Union,
}

/// A number that is equal only to one of the same bits.
#[derive(Clone, Copy, Debug)]
pub struct Constant(pub Exact);

impl Constant {
    fn bits(self) -> (i128, u64, u64) {
        match self.0 {
            Exact::Integer(n) => (n, 0, 0),
            Exact::Float(x) => (0, x.to_bits(), 0),
            Exact::Complex(re, im) => (0, re.to_bits(), im.to_bits()),
        }
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Constant) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}

impl Step {
    /// The values that it gives.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = ValueId> + Clone + use<> {
        self.values.clone().map(ValueId)
    }
}

impl Graph {
    /// The action that gives a value.
    pub fn action(&self, value: ValueId) -> Action {
        self.steps[self[value].step].action
    }

    /// The value, if it is an integer or a bool that is known already.
    pub fn integer(&self, value: ValueId) -> Option<i128> {
        if let Action::Constant(Constant(Exact::Integer(n)), _) = self.action(value) { Some(n) } else { None }
    }

    /// The indices that it checks.
    pub fn indices(&self) -> impl Iterator<Item = ValueId> {
        self.steps.iter().filter(|step| step.action == Action::Alarm).map(|step| step.inputs[1])
    }

    /// All the exchanges, in order.
    pub fn exchanges(&self) -> impl Iterator<Item = &Exchange> {
        self.stages.iter().flat_map(|stage| &stage.exchanges)
    }

    /// How many of the exchanges are rounds: those that reach across the whole row.
    pub fn rounds(&self) -> usize {
        self.rounds_before(usize::MAX)
    }

    /// The same, among the exchanges before this one.
    pub fn rounds_before(&self, exchange: usize) -> usize {
        self.exchanges().take(exchange).filter(|earlier| earlier.sweep != Sweep::PartialFold).count()
    }
}

impl Index<ValueId> for Graph {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.values[id.0]
    }
}
