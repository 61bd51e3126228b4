//! How two partial results become one.

use crate::{Op, Ordered, Scalar, op};

#[derive(Clone, Debug)]
pub(super) struct Combine {
    pub op: Op,
    /// It is cast to the accumulator's type, and casts saturate.
    pub identity: Scalar,
    /// Whether the identity is only a starting point, and no answer for an empty axis.
    pub needs_elements: bool,
    /// Whether `op` carries a position beside each value, and the position is the result.
    pub finds_position: bool,
}

impl Combine {
    pub fn new(op: Op, identity: impl Into<Scalar>) -> Combine {
        Combine { op, identity: identity.into(), needs_elements: false, finds_position: false }
    }

    pub fn extreme(op: Op, worst: f64) -> Combine {
        Combine { needs_elements: true, ..Combine::new(op, worst) }
    }

    pub fn position(op: Op, worst: f64) -> Combine {
        Combine { finds_position: true, ..Combine::extreme(op, worst) }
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
