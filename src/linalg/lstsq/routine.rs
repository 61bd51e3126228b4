//! The operands of least squares, and what their shapes must be.

use kernsmith_codegen::layout::Shape;
use kernsmith_codegen::linalg::ItemKind::{self, Matrix, Scalar, Vector};
use kernsmith_codegen::linalg::Operands;
#[cfg(feature = "solver")]
use kernsmith_codegen::linalg::lstsq::Balanced;
use kernsmith_codegen::linalg::lstsq::Outputs;
use kernsmith_codegen::op::signature::Role::{Read, Write};

use super::launches::Problem;
use crate::linalg::launches::Launches;
use crate::linalg::signature::NamedRoles;
use crate::{DType, Result};

const OUTPUTS: [&str; 4] = ["x", "residual", "rank", "status"];
#[cfg(feature = "solver")]
const BALANCED: [&str; 4] = ["balanced a", "a's exponents", "balanced b", "b's exponents"];

/// A call's options. Its operands are the inputs, any balanced problems, and then the outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::linalg) struct Lstsq {
    pub tolerance: Option<f64>,
    pub damping: Option<f64>,
    pub has_weights: bool,
    pub has_condition: bool,
    pub portion: Portion,
}

/// How much of the work a job does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::linalg) enum Portion {
    #[default]
    Whole,
    /// What comes before a library's QR.
    #[cfg(feature = "solver")]
    BeforeQr,
    #[cfg(feature = "solver")]
    AfterQr,
}

/// The shapes of the answers.
pub(in crate::linalg) struct Shapes {
    pub x: Shape,
    pub residual: Shape,
    /// Also of the conditions and the statuses.
    pub rank: Shape,
}

impl Lstsq {
    pub fn operands(self) -> NamedRoles {
        let mut named = NamedRoles::from_slice(&[("a", Read), ("b", Read)]);
        named.extend(self.has_weights.then_some(("weights", Read)));
        match self.portion {
            Portion::Whole => {}
            #[cfg(feature = "solver")]
            Portion::BeforeQr => {
                return named.into_iter().chain(BALANCED.map(|name| (name, Write))).collect();
            }
            #[cfg(feature = "solver")]
            Portion::AfterQr => named.extend(BALANCED.map(|name| (name, Read))),
        }
        named.extend(OUTPUTS.map(|name| (name, Write)));
        named.extend(self.has_condition.then_some(("condition", Write)));
        named
    }

    /// Needs only the inputs.
    pub fn shapes(self, call: &Operands) -> Result<Shapes> {
        let Problem { a, b, .. } = self.problem(call)?;
        let a_is_batch = call.shape(0).len() == 3;
        let b_is_batch = call.shape(1).len() == 3;
        let weights_are_batch = self.has_weights && call.shape(2).len() == 2;
        let items = (a_is_batch || b_is_batch || weights_are_batch).then_some(a.items);
        let nrhs = (form(call) == Matrix).then_some(b.columns);
        let shape = |sizes: &[Option<usize>]| sizes.iter().flatten().copied().collect();
        Ok(Shapes {
            x: shape(&[items, Some(a.columns), nrhs]),
            residual: shape(&[items, nrhs]),
            rank: shape(&[items]),
        })
    }

    pub fn describe(self, call: &Operands, launches: &mut Launches) -> Result<()> {
        let problem = self.problem(call)?;
        match self.portion {
            Portion::Whole => {
                let outputs = self.outputs(call)?;
                if problem.a.items == 0 { Ok(()) } else { launches.least_squares(problem, outputs) }
            }
            #[cfg(feature = "solver")]
            Portion::BeforeQr => launches.balance(problem, balanced(call, problem)?),
            #[cfg(feature = "solver")]
            Portion::AfterQr => {
                launches.solve_factored(problem, balanced(call, problem)?, self.outputs(call)?)
            }
        }
    }

    fn problem(self, call: &Operands) -> Result<Problem> {
        call.check_tolerance(self.tolerance)?;
        call.check_damping(self.damping)?;
        let dtype = call.dtype()?;
        let kinds = [(dtype, Matrix), (dtype, form(call)), (dtype.real_part(), Vector)];
        let ([a, b], weights) = match self.has_weights {
            true => call.typed_batches(kinds).map(|[a, b, weights]| ([a, b], Some(weights)))?,
            false => (call.typed_batches([kinds[0], kinds[1]])?, None),
        };
        call.require(1, b.rows == a.rows, || format!("have {} rows, as `a` has", a.rows))?;
        if let Some(weights) = weights {
            call.require(2, weights.rows == a.rows, || format!("have one for each of the {} rows", a.rows))?;
        }
        Ok(Problem { a, b, weights, damping: self.damping.unwrap_or(0.0), tolerance: self.tolerance })
    }

    fn outputs(self, call: &Operands) -> Result<Outputs> {
        let Shapes { x, residual, rank } = self.shapes(call)?;
        let outputs = operands_from(call, OUTPUTS[0]);
        let shapes = [&x, &residual, &rank, &rank].into_iter().chain(self.has_condition.then_some(&rank));
        for (position, shape) in shapes.enumerate() {
            outputs.require(position, outputs.shape(position) == &shape[..], || format!("be {shape:?}"))?;
        }
        let dtype = call.dtype()?;
        let [x, residual, rank, status] = outputs.typed_batches([
            (dtype, form(call)),
            (dtype.real_part(), if form(call) == Matrix { Vector } else { Scalar }),
            (DType::I32, Scalar),
            (DType::I32, Scalar),
        ])?;
        let condition = match self.has_condition {
            true => Some(operands_from(call, "condition").typed_batches([(dtype.real_part(), Scalar)])?[0]),
            false => None,
        };
        Ok(Outputs { x, residual, rank, status, condition })
    }
}

/// Whether a batch entry of `b` is a vector or a matrix.
pub(crate) fn form_of_b(a_is_batch: bool, b: &[usize]) -> ItemKind {
    if b.len() <= 1 || (b.len() == 2 && a_is_batch) { ItemKind::Vector } else { ItemKind::Matrix }
}

fn form(call: &Operands) -> ItemKind {
    form_of_b(call.shape(0).len() == 3, call.shape(1))
}

/// The operands from the one of this name on.
fn operands_from<'a>(call: &Operands<'a>, name: &str) -> Operands<'a> {
    let before = call.operands.iter().take_while(|operand| operand.name != name).count();
    Operands { call: call.call, operands: &call.operands[before..] }
}

#[cfg(feature = "solver")]
fn balanced(call: &Operands, problem: Problem) -> Result<Balanced> {
    let pair = |name, given: kernsmith_codegen::linalg::Batch, least_items| {
        let pair = operands_from(call, name);
        let [matrices, exponents] = pair.typed_batches([(given.dtype, Matrix), (DType::I32, Vector)])?;
        let fits = [least_items, given.items].contains(&matrices.items)
            && matrices.items > 0
            && [matrices.rows, matrices.columns, exponents.rows]
                == [problem.rows(), given.columns, given.columns];
        pair.require(0, fits, || "suit the problem".to_owned())?;
        Ok::<_, crate::Error>([matrices, exponents])
    };
    let [a, a_exponents] = pair(BALANCED[0], problem.a, 1)?;
    let [b, b_exponents] = pair(BALANCED[2], problem.b, problem.b.items)?;
    Ok(Balanced { a, b, a_exponents, b_exponents })
}
