//! The launches that take right-hand sides to their solutions.

use kernsmith_codegen::linalg::Batch;
use kernsmith_codegen::linalg::sparse::{Criteria, Verdicts};

use super::arena::Arena;
use super::pass::{Pass, Sides, Vectors};
use super::symbolic::Symbolic;
use crate::Result;
use crate::family::Recorder;

/// What a solve works in. If the factored matrix is A's adjoint, it must start as zeros.
#[derive(Clone, Copy)]
pub(super) struct Scratch {
    vectors: Vectors,
    pub side_scales: Batch,
    /// Those of `vectors` that hold b, and those that get x.
    pub given: Batch,
    found: Batch,
    is_adjoint: bool,
}

/// Where a solution lies.
pub(super) struct Answers {
    pub x: Batch,
    pub residual: Batch,
    pub verdicts: Verdicts,
}

impl Scratch {
    /// With any `probes`, the solve also checks the rank.
    pub fn new(arena: &mut Arena, symbolic: &Symbolic, b: Batch, probes: usize) -> Scratch {
        let is_adjoint = symbolic.is_adjoint;
        let vectors = Vectors::new(arena, symbolic, b.dtype, Sides { count: b.columns, probes, is_adjoint });
        let (given, found) =
            if is_adjoint { (vectors.short, vectors.long) } else { (vectors.long, vectors.short) };
        Scratch {
            vectors,
            side_scales: arena.vector(b.dtype.real_part(), b.columns),
            given,
            found,
            is_adjoint,
        }
    }
}

pub(super) struct Solving {
    pub b: Batch,
    pub scratch: Scratch,
    /// The verdicts to hand on. The probes fill them first, if there are any.
    pub known: Verdicts,
    pub criteria: Criteria,
    pub answers: Answers,
}

impl Solving {
    /// Writes b to the scratch, weighted and scaled.
    pub fn scale(&self, pass: &Pass, recorder: &mut Recorder) -> Result<()> {
        let operands = [self.b, self.scratch.given, self.scratch.side_scales];
        pass.kernels.scale_sides(recorder, operands)
    }

    /// Writes x and the verdicts.
    pub fn solve(&self, pass: &Pass, recorder: &mut Recorder) -> Result<()> {
        let Scratch { vectors, side_scales, found, is_adjoint, .. } = &self.scratch;
        self.scale(pass, recorder)?;
        match is_adjoint {
            true => pass.solve_adjoint(recorder, vectors)?,
            false => pass.solve(recorder, vectors)?,
        }
        if vectors.probes().columns > 0 {
            pass.assess(recorder, vectors, &self.known, self.criteria)?;
        }
        let operands = [*found, self.answers.x, *side_scales];
        let verdicts = [&self.known, &self.answers.verdicts];
        pass.kernels.unscale_solutions(recorder, operands, verdicts)
    }

    /// Writes the residuals of x.
    pub fn measure(&self, pass: &Pass, recorder: &mut Recorder) -> Result<()> {
        let Answers { x, residual, verdicts } = self.answers;
        let operands = [self.b, x, self.scratch.given];
        pass.kernels.residual(recorder, operands, residual, verdicts.status)
    }
}
