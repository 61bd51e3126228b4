//! The launches of a job that factors and solves, with all its arrays in the workspace.

use std::fmt;
use std::sync::Arc;

use kernsmith_codegen::layout::Shape;
use kernsmith_codegen::linalg::sparse::{Given, PROBES, Verdicts};
use kernsmith_codegen::linalg::{ItemKind, Operands, wide};

use super::arena::{Arena, Items};
use super::given::{Columns, Settings};
use super::pass::{Pass, Sides, Vectors, verdicts_in};
use super::rule::Rule;
use super::solving::{Answers, Scratch, Solving};
use super::storage::{factors_in, progress_in, scratch_in, values_in};
use super::symbolic::{Placed, Symbolic};
use crate::family::{Family, Operand, Place, Recorder, Role, check_operands};
use crate::{Arg, DType, Precision, Result};

const NAME: &str = "lstsq";
const OUTPUTS: [&str; 5] = ["x", "residual", "rank", "status", "condition"];

/// The family of sparse least squares. Its operands are the values, any weights, b, the outputs, and the tables.
#[derive(Clone)]
pub struct Call {
    pub(super) symbolic: Arc<Symbolic>,
    /// Of A, without any damping.
    pub(super) shape: [usize; 2],
    pub(super) entries: usize,
    pub(super) settings: Settings,
    pub(super) has_weights: bool,
    pub(super) has_condition: bool,
}

// SAFETY: each operand's dtype and shape is checked against the pattern. The tables were made from checked indices and
// allow for any pivots to be dead, and `LeastSquares::to` gives a job no others.
unsafe impl Family for Call {
    fn name(&self) -> &str {
        NAME
    }

    fn record(&self, args: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        let uploaded = self.symbolic.uploaded()?;
        let inputs = &["values", "weights"][..1 + usize::from(self.has_weights)];
        let outputs = &OUTPUTS[..OUTPUTS.len() - usize::from(!self.has_condition)];
        let mut roles: Vec<_> = inputs.iter().chain(&["b"]).map(|&name| (name, Role::Read)).collect();
        roles.extend(outputs.iter().map(|&name| (name, Role::Write)));
        roles.push(("the analysis", Role::Read));
        let operands = check_operands(NAME, args, &roles)?;

        let (inputs, rest) = operands.split_at(inputs.len());
        let (outputs, tables) = rest[1..].split_at(outputs.len());
        let (given, batching) =
            self.settings.check(&Operands { call: NAME, operands: inputs }, self.shape[0], self.entries)?;
        let b = batching.check(NAME, rest[0], self.shape[0])?;
        let answers = self.answers(&b, outputs, recorder)?;

        let address = if let Place::Memory { address, .. } = tables[0].place { address } else { 0 };
        let tables = self.symbolic.placed(address, uploaded.placed.pattern.fullest_row);
        self.launch(tables, &given, &b, answers, recorder)?;
        // As in dense QR, 32-bit reflectors may be applied on f64 tensor cores.
        let math = if recorder.is_for_webgpu() { batching.dtype } else { wide(batching.dtype) };
        Ok(Precision::of(math).accumulating_in(batching.dtype))
    }
}

impl Call {
    /// Checks the outputs. A condition that nobody has asked for goes to the workspace.
    fn answers(&self, b: &Columns, outputs: &[Operand], recorder: &mut Recorder) -> Result<Answers> {
        let call = Operands { call: NAME, operands: outputs };
        let Columns { batch: b, item_axis, side_axis } = *b;
        let axes = [[item_axis, Some(self.shape[1]), side_axis], [item_axis, None, side_axis]];
        for position in 0..outputs.len() {
            let shape: Shape =
                axes.get(position).unwrap_or(&[item_axis, None, None]).iter().flatten().copied().collect();
            call.require(position, call.shape(position) == &shape[..], || format!("be {shape:?}"))?;
        }

        let real = b.dtype.real_part();
        let (x_form, residual_form) = if side_axis.is_some() {
            (ItemKind::Matrix, ItemKind::Vector)
        } else {
            (ItemKind::Vector, ItemKind::Scalar)
        };
        let code = (DType::I32, ItemKind::Scalar);
        let [x, residual, rank, status] =
            call.typed_batches([(b.dtype, x_form), (real, residual_form), code, code])?;
        let condition = match outputs.get(OUTPUTS.len() - 1) {
            Some(&condition) => {
                Operands { call: NAME, operands: &[condition] }.typed_batches([(real, ItemKind::Scalar)])?[0]
            }
            None => Arena::in_workspace(recorder, b.items, |arena| arena.vector(real, 1)),
        };
        Ok(Answers { x, residual, verdicts: Verdicts { rank, status, condition } })
    }

    fn launch(
        &self,
        tables: Placed,
        given: &Given,
        b: &Columns,
        answers: Answers,
        recorder: &mut Recorder,
    ) -> Result<()> {
        let symbolic = &*self.symbolic;
        let b = b.batch;
        let dtype = b.dtype;
        let items = given.values.items;
        let target = recorder.limits().target;
        let rule = Rule::new(symbolic, dtype, self.settings.tolerance);

        let (values, progress) = Arena::zeroed_in_workspace(recorder, items, |arena| {
            (
                values_in(arena, symbolic, dtype, given.weights.rows, given.damping),
                progress_in(arena, symbolic),
            )
        })?;
        let factors = Arena::in_workspace(recorder, items, |arena| factors_in(arena, symbolic, dtype));
        let scratch = Arena::in_workspace(recorder, items, |arena| scratch_in(arena, symbolic, dtype));
        let verdicts = Arena::in_workspace(recorder, items, |arena| verdicts_in(arena, dtype));
        let pass = Pass::new(symbolic, tables, &values, &factors, Items::All(items), target);
        pass.kernels.gather_values(recorder, given)?;
        pass.factor(recorder, &scratch.factoring(&pass, &rule, progress))?;

        // The probes cost least if they go through R beside b.
        let probes_beside_b = if !symbolic.is_adjoint && b.items == items { PROBES } else { 0 };
        if probes_beside_b == 0 {
            let sides = Sides { count: 0, probes: PROBES, is_adjoint: false };
            let vectors = Arena::zeroed_in_workspace(recorder, items, |arena| {
                Vectors::new(arena, symbolic, dtype, sides)
            })?;
            pass.solve(recorder, &vectors)?;
            pass.assess(recorder, &vectors, &verdicts, rule.criteria)?;
        }

        let lay_out = |arena: &mut Arena| Scratch::new(arena, symbolic, b, probes_beside_b);
        let scratch = match symbolic.is_adjoint {
            true => Arena::zeroed_in_workspace(recorder, b.items, lay_out)?,
            false => Arena::in_workspace(recorder, b.items, lay_out),
        };
        let sides = Items::All(b.items);
        let pass = Pass::new(symbolic, tables, &values, &factors, sides, target);
        let known = verdicts.map(|array| sides.of(array));
        let solving = Solving { b, scratch, known, criteria: rule.criteria, answers };
        solving.solve(&pass, recorder)?;
        solving.measure(&pass, recorder)
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Call) -> bool {
        Arc::ptr_eq(&self.symbolic, &other.symbolic)
            && self.settings == other.settings
            && self.has_weights == other.has_weights
            && self.has_condition == other.has_condition
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("shape", &self.shape)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
