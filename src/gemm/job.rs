//! Gathering a call's operands.

use kernsmith_codegen::gemm::{Operands, Part, Side};

use super::Matrix;
use super::call::{Call, Mistake};
use super::task::Task;
use crate::family::{self, launch_device};
use crate::{Arg, Device, OpError, Result};

/// Few products have more operands.
const USUAL_OPERANDS: usize = 8;

/// A product or a conversion with all its operands, which has not run yet.
pub type Job<'a> = family::Job<'a, Call>;

/// A job with its operands checked and its kernels chosen.
///
/// On sm_90 a planned product has N and K as constants, so its kernel is not the one that [`Job::run`] takes.
///
/// It runs a job of the planned kind on the planned target. A product must have the planned formats, N, K, gating and
/// [portability](super::Matmul::portable), and gets the planned tiles whatever its M. If its output has a scalar or a tensor
/// scale, it must have a `d_scale` exactly if the planned one did. More rows may need more workspace, and another
/// epilogue or layout needs kernels that the plan does not list.
pub type Plan = family::Plan<Call>;

impl<'a> Job<'a> {
    pub(super) fn of(task: Task) -> Job<'a> {
        Job::new(Call::new(task), Vec::with_capacity(USUAL_OPERANDS))
    }

    pub(super) fn has(&self, part: Part) -> bool {
        self.family.has(part)
    }

    #[cfg(feature = "nccl")]
    pub(super) fn take(&mut self, part: Part) -> Option<Arg<'a>> {
        let position = self.family.parts.iter().position(|&known| known == part)?;
        self.family.parts.remove(position);
        Some(self.operands.remove(position))
    }

    pub(super) fn with(mut self, part: Part, arg: impl Into<Arg<'a>>) -> Self {
        if !part.repeats() && self.has(part) {
            self.family.mistake.get_or_insert(Mistake::Repeated(part));
        }
        self.family.parts.push(part);
        self.operands.push(arg.into());
        self
    }

    pub(super) fn with_matrix(mut self, side: Side, matrix: Matrix<'a>) -> Self {
        self.family.formats[side as usize] = matrix.format;
        if matrix.repeats_tensor_scale {
            self.family.mistake.get_or_insert(Mistake::Repeated(Part::TensorScale(side)));
        }
        let parts =
            [Part::Values(side), Part::Scales(side), Part::TensorScale(side), Part::ColumnOrder(side)];
        let args = [Some(matrix.values), matrix.scales, matrix.tensor_scale, matrix.column_order];
        for (part, arg) in parts.into_iter().zip(args) {
            self.family.parts.extend(arg.as_ref().map(|_| part));
            self.operands.extend(arg);
        }
        self
    }

    pub(super) fn device(&self) -> Result<&'a Device> {
        launch_device(self.family.task.name(), &self.operands)
    }

    pub(super) fn shape_of(&self, side: Side) -> &[usize] {
        self.shape_of_part(Part::Values(side))
    }

    pub(super) fn shape_of_part(&self, wanted: Part) -> &[usize] {
        let given = self.family.parts.iter().zip(&self.operands).find(|(part, _)| **part == wanted);
        given.and_then(|(_, arg)| arg.layout()).map_or(&[], |layout| layout.shape())
    }

    pub(super) fn with_operands<R>(&self, then: impl FnOnce(&Operands) -> Result<R, OpError>) -> Result<R> {
        self.family.with_operands(&self.operands, |operands| Ok(then(operands)?))
    }
}
