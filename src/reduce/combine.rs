//! How two partial results become one.

use arrayvec::ArrayVec;
use kernsmith_codegen::dtype::Kind;
use kernsmith_codegen::op::Program;
use kernsmith_codegen::op::signature::Projection;
use kernsmith_codegen::reduce::MAX_COMPONENTS;
use smallvec::SmallVec;

use super::{product, statistics};
use crate::{DType, Op, OpError, Ordered, Scalar, op};

/// The dtypes of a state's components.
pub(super) type State = ArrayVec<DType, MAX_COMPONENTS>;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Combine {
    /// What errors call it, if not by the name of `op`.
    name: Option<&'static str>,
    pub op: Op,
    /// One for each component, which is cast to that one's type. A float saturates, and an integer must fit.
    pub identity: SmallVec<[Scalar; 1]>,
    /// Whether the identity is only a starting point, and no answer for an empty axis.
    pub needs_elements: bool,
    /// Whether `op` carries a position beside each value, and the position is the result.
    pub finds_position: bool,
    pub promotion: Promotion,
    /// Makes a state of one element.
    pub lift: Option<Box<Op>>,
    /// Makes the results of the last state and a divisor, which is the number of elements less `ddof`.
    pub finish: Option<Box<Op>>,
    /// How many results there are.
    pub results: usize,
}

/// The dtype that elements are folded in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Promotion {
    None,
    /// The wider dtype of a total.
    Total,
    /// `f64` for bools and integers.
    Mean,
}

impl Promotion {
    pub fn apply(self, element: DType) -> DType {
        match self {
            Promotion::Total => Projection::Total.apply(element),
            Promotion::Mean if Kind::of(element) < Kind::Float => DType::F64,
            _ => element,
        }
    }
}

impl Combine {
    pub fn new(op: Op, identity: impl Into<Scalar>) -> Combine {
        Combine::tuple(op, [identity.into()])
    }

    /// Each component is a result.
    pub fn tuple(op: Op, identity: impl IntoIterator<Item = Scalar>) -> Combine {
        // One too many is sure to be refused.
        let identity: SmallVec<_> = identity.into_iter().take(MAX_COMPONENTS + 1).collect();
        Combine {
            name: None,
            op,
            results: identity.len(),
            identity,
            needs_elements: false,
            finds_position: false,
            promotion: Promotion::None,
            lift: None,
            finish: None,
        }
    }

    pub fn sum() -> Combine {
        Combine { promotion: Promotion::Total, ..Combine::new(crate::catalog::add::op(), 0) }
    }

    pub fn product() -> Combine {
        Combine {
            promotion: Promotion::Total,
            lift: Some(product::split::op().into()),
            finish: Some(product::prod::op().into()),
            results: 1,
            ..Combine::tuple(product::multiply::op(), [1.into(), 0.into()])
        }
    }

    pub fn extreme(op: Op, worst: f64) -> Combine {
        Combine { needs_elements: true, ..Combine::new(op, worst) }
    }

    pub fn position(op: Op, worst: f64) -> Combine {
        let both = Combine::tuple(op, [worst.into(), u64::MAX.into()]);
        Combine { needs_elements: true, finds_position: true, results: 1, ..both }
    }

    pub fn mean() -> Combine {
        Combine { promotion: Promotion::Mean, finish: Some(statistics::mean::op().into()), ..Combine::sum() }
    }

    /// `finish` has this many `results`.
    pub fn moments(finish: Op, results: usize) -> Combine {
        let merge = Combine::tuple(statistics::merge_moments::op(), [0.into(); 4]);
        Combine {
            promotion: Promotion::Mean,
            lift: Some(statistics::moments::op().into()),
            finish: Some(finish.into()),
            results,
            ..merge
        }
    }

    pub fn min_max() -> Combine {
        let both =
            Combine::tuple(statistics::min_max::op(), [f64::INFINITY.into(), f64::NEG_INFINITY.into()]);
        Combine { needs_elements: true, lift: Some(statistics::twice::op().into()), ..both }
    }

    pub fn named(self, name: &'static str) -> Combine {
        Combine { name: Some(name), ..self }
    }

    pub fn name(&self) -> &str {
        self.name.unwrap_or(self.op.name())
    }

    /// One of its ops for these dtypes, with errors that name the reduction.
    pub fn program<'p>(
        &self,
        op: &'p Op,
        arguments: &[DType],
        results: &[DType],
    ) -> Result<&'p Program, OpError> {
        op.program_giving(arguments, results).map_err(|mut error| {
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
pub(crate) fn argmin<T: Ordered>(a: T, i: u64, b: T, j: u64) -> (T, u64) {
    first_if(a < b, a, i, b, j)
}

#[op]
pub(crate) fn argmax<T: Ordered>(a: T, i: u64, b: T, j: u64) -> (T, u64) {
    first_if(a > b, a, i, b, j)
}
