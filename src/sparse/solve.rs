//! One call that solves: its arrays, its launches, and the items that go by the host.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytemuck::bytes_of;
use kernsmith_codegen::layout::Shape;
use kernsmith_codegen::linalg::Batch;
use kernsmith_codegen::linalg::sparse::{PROBES, Verdicts};
use kernsmith_runtime::memory::{check_room, uninitialized};

use super::arena::{Arena, Arrays, Items};
use super::factors::Factors;
use super::item::{Goal, Solver, read_columns, to_bytes};
use super::solving::{Answers, Scratch, Solving};
use crate::linalg::{Solution, Status};
use crate::{Arg, DType, Result, Tensor};

/// Right-hand sides that have been checked against the factors.
pub(super) struct Problem<'a> {
    pub factors: &'a Factors,
    pub b: Batch,
    /// A's columns.
    pub unknowns: usize,
    /// The sizes of the answers' axes of items and of sides, if they have those.
    pub item_axis: Option<usize>,
    pub side_axis: Option<usize>,
}

/// Whether a solve has the verdicts to read, or makes them on its way.
pub(super) enum Verdict<'a> {
    Known(&'a Arrays<Verdicts>),
    ToBeMade(&'a mut Arrays<Verdicts>),
}

impl Problem<'_> {
    /// `b` must be the operand that was checked. Each item that has one of the `solvers` is solved again by that.
    pub fn solve(
        &self,
        b: &mut Arg,
        verdict: Verdict,
        solvers: &BTreeMap<usize, Arc<Solver>>,
        goal: Goal,
    ) -> Result<Solution> {
        let probes = if matches!(verdict, Verdict::ToBeMade(_)) { PROBES } else { 0 };
        let mut arrays = self.allocate_scratch(probes)?;
        let scratch = *arrays;
        // SAFETY: the launches below write every element, or it is dropped.
        let (mut solution, answers) = unsafe { self.allocate_answers()? };
        let (known, verdict_arg) = match verdict {
            Verdict::Known(verdicts) => (**verdicts, Arg::from(&verdicts.memory)),
            Verdict::ToBeMade(verdicts) => (**verdicts, Arg::from(&mut verdicts.memory)),
        };
        let items = Items::All(self.b.items);
        let known = known.map(|array| items.of(array));

        let solving = Solving { b: self.b, scratch, known, criteria: self.factors.rule.criteria, answers };

        let mut args = written(&mut arrays, &mut solution);
        args.extend([b.reborrow(), verdict_arg]);
        // SAFETY: b has the rows that the factors name, and the other arrays are as the passes need them.
        unsafe {
            self.factors.run(items, args, |pass, recorder| {
                solving.solve(pass, recorder)?;
                // The passes have used b up, and the host needs it.
                if solvers.is_empty() {
                    solving.measure(pass, recorder)
                } else {
                    solving.scale(pass, recorder)
                }
            })?;
        }
        if solvers.is_empty() {
            return Ok(solution);
        }

        for item in 0..self.b.items {
            let index = if self.factors.items() == 1 { 0 } else { item };
            if let Some(solver) = solvers.get(&index) {
                self.solve_on_host(item, solver, goal, &arrays, &mut solution)?;
            }
        }
        let mut args = written(&mut arrays, &mut solution);
        args.push(b.reborrow());
        // SAFETY: as above.
        unsafe { self.factors.run(items, args, |pass, recorder| solving.measure(pass, recorder))? };
        Ok(solution)
    }

    fn solve_on_host(
        &self,
        item: usize,
        solver: &Solver,
        goal: Goal,
        arrays: &Arrays<Scratch>,
        solution: &mut Solution,
    ) -> Result<()> {
        let b = read_columns(arrays, Items::One(item).of(arrays.given))?;
        let side_scales = read_columns(arrays, Items::One(item).of(arrays.side_scales))?.concat();
        let (x, status) = solver.solve(b, goal)?;

        let factors: Vec<f64> = side_scales.iter().map(|scale| solver.overall_scale() / scale.re).collect();
        let row = |row: usize| x.iter().zip(&factors).map(move |(x, factor)| x[row] * factor);
        let bytes = to_bytes(self.b.dtype, (0..self.unknowns).flat_map(row));
        solution.x.write_bytes(item * bytes.len(), &bytes)?;
        if goal == Goal::Shortest {
            let condition = solver.assess(goal)?.condition;
            solution.condition.write_bytes(item * condition.len(), &condition)?;
        }
        if status != Status::Ok {
            solution.status.write_bytes(item * size_of::<i32>(), bytes_of(&status.code()))?;
        }
        Ok(())
    }

    fn allocate_scratch(&self, probes: usize) -> Result<Arrays<Scratch>> {
        let symbolic = &*self.factors.symbolic;
        let Batch { dtype, items, columns: count, .. } = self.b;
        let lay_out = |arena: &mut Arena| Scratch::new(arena, symbolic, self.b, probes);
        let answers = Arena::bytes(items, |arena| arena.matrix(dtype, self.unknowns, count));
        check_room(&symbolic.device, Arena::bytes(items, lay_out).saturating_add(answers))?;
        match symbolic.is_adjoint {
            true => Arrays::zeroed(&symbolic.device, items, lay_out),
            // SAFETY: each launch reads only what it or an earlier one wrote.
            false => unsafe { Arrays::new(&symbolic.device, items, lay_out) },
        }
    }

    /// # Safety
    /// Every element must be written before any is read.
    unsafe fn allocate_answers(&self) -> Result<(Solution, Answers)> {
        let Batch { dtype, items, columns: sides, .. } = self.b;
        // A row-major matrix for each item, which has only the axes that are given.
        let allocate = |dtype: DType, row_axis: Option<usize>, side_axis: Option<usize>, columns: usize| {
            let shape: Shape = [self.item_axis, row_axis, side_axis].into_iter().flatten().collect();
            // SAFETY: the caller vouches for it.
            let tensor: Tensor = unsafe { uninitialized(&self.factors.symbolic.device, dtype, &shape)? };
            let rows = row_axis.unwrap_or(1);
            let strides = [(rows * columns) as i64, columns as i64, 1];
            let batch =
                Batch { dtype, address: tensor.view().buffer_address(), items, rows, columns, strides };
            Ok::<_, crate::Error>((tensor, batch))
        };
        let x = allocate(dtype, Some(self.unknowns), self.side_axis, sides)?;
        let residual = allocate(dtype.real_part(), None, self.side_axis, sides)?;
        let rank = allocate(DType::I32, None, None, 1)?;
        let status = allocate(DType::I32, None, None, 1)?;
        let condition = allocate(dtype.real_part(), None, None, 1)?;

        let verdicts = Verdicts { rank: rank.1, status: status.1, condition: condition.1 };
        let answers = Answers { x: x.1, residual: residual.1.transposed(), verdicts };
        let solution = Solution {
            x: x.0,
            residual: residual.0,
            rank: rank.0.typed()?,
            status: status.0.typed()?,
            condition: condition.0,
        };
        Ok((solution, answers))
    }
}

fn written<'a>(scratch: &'a mut Arrays<Scratch>, solution: &'a mut Solution) -> Vec<Arg<'a>> {
    let Solution { x, residual, rank, status, condition } = solution;
    vec![
        (&mut scratch.memory).into(),
        x.into(),
        residual.into(),
        rank.into(),
        status.into(),
        condition.into(),
    ]
}
