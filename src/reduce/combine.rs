//! How two partial results become one.

use arrayvec::ArrayVec;
use kernsmith_codegen::op::Program;

use crate::{DType, Op, OpError, Ordered, Scalar, op};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Combine {
    /// What errors call it, if not by the name of `op`.
    name: Option<&'static str>,
    pub op: Op,
    /// It is cast to the accumulator's type. A float saturates, and an integer must fit.
    pub identity: Scalar,
    /// Whether the identity is only a starting point, and no answer for an empty axis.
    pub needs_elements: bool,
    /// Whether `op` carries a position beside each value, and the position is the result.
    pub finds_position: bool,
    /// Whether the result has the wider dtype of a total.
    pub widens: bool,
}

impl Combine {
    pub fn new(op: Op, identity: impl Into<Scalar>) -> Combine {
        Combine {
            name: None,
            op,
            identity: identity.into(),
            needs_elements: false,
            finds_position: false,
            widens: false,
        }
    }

    pub fn total(op: Op, identity: i32) -> Combine {
        Combine { widens: true, ..Combine::new(op, identity) }
    }

    pub fn extreme(op: Op, worst: f64) -> Combine {
        Combine { needs_elements: true, ..Combine::new(op, worst) }
    }

    pub fn position(op: Op, worst: f64) -> Combine {
        Combine { finds_position: true, ..Combine::extreme(op, worst) }
    }

    pub fn named(self, name: &'static str) -> Combine {
        Combine { name: Some(name), ..self }
    }

    pub fn name(&self) -> &str {
        self.name.unwrap_or(self.op.name())
    }

    /// The program that combines two of `state`.
    pub fn program(&self, state: &[DType]) -> Result<&Program, OpError> {
        let pair: ArrayVec<DType, 4> = state.iter().chain(state).copied().collect();
        self.op.0.program(&pair, state).map_err(|mut error| {
            if let OpError::UnsupportedDType { op, .. } | OpError::MismatchedDType { op, .. } = &mut error {
                self.name().clone_into(op);
            }
            if let (OpError::MismatchedDType { operand, .. }, Some(_)) = (&mut error, self.name) {
                "input".clone_into(operand);
            }
            error
        })
    }
}

/// NaN beats any number, and the earlier position breaks a tie.
#[op]
fn first_if<T: Ordered>(a_is_better: bool, a: T, i: u64, b: T, j: u64) -> (T, u64) {
    let tied = a == b || (a.is_nan() && b.is_nan());
    let first = if tied { i < j } else { a_is_better || a.is_nan() };
    (if first { a } else { b }, if first { i } else { j })
}

#[op]
pub(super) fn argmin<T: Ordered>(a: T, i: u64, b: T, j: u64) -> (T, u64) {
    first_if(a < b, a, i, b, j)
}

#[op]
pub(super) fn argmax<T: Ordered>(a: T, i: u64, b: T, j: u64) -> (T, u64) {
    first_if(a > b, a, i, b, j)
}
