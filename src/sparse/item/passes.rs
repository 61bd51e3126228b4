//! Takes the host's vectors through the factors on the device. These know only the rows that are in fronts.

use kernsmith_codegen::linalg::Application;
use kernsmith_codegen::linalg::sparse::Criteria;
use kernsmith_runtime::memory::check_host_room;

use super::Item;
use super::vector::{Vector, divide, largest, read_columns, times_each, write_columns};
use crate::family::Recorder;
use crate::sparse::arena::{Arrays, Items};
use crate::sparse::pass::{Pass, Sides, Workspace};
use crate::{Complex64, Result};

/// How many copies of a pass's vectors the host may hold.
const COPIES: usize = 4;

#[derive(Clone, Copy)]
enum Step {
    Solve,
    SolveAdjoint,
    Reflect(Application),
}

/// The bytes of an item's rank and of its condition number.
pub(in crate::sparse) struct Verdict {
    pub rank: Vec<u8>,
    pub condition: Vec<u8>,
}

impl Item {
    pub fn pivot_rows(&self) -> Result<Vec<i32>> {
        self.factors.pivot_rows(self.index)
    }

    pub fn stored_r(&self) -> Result<Vector> {
        let arrays = self.factors.arrays();
        Ok(read_columns(&arrays, Items::One(self.index).of(arrays.r))?.swap_remove(0))
    }

    /// Some `rows` of Q^H times each of some `columns`.
    pub fn reflected_columns(&self, columns: &[usize], rows: &[usize]) -> Result<Vec<Vector>> {
        self.map_columns(columns, |dense| {
            let reflected = self.reflect(dense, Application::ADJOINT)?;
            Ok(reflected.iter().map(|column| rows.iter().map(|&row| column[row]).collect()).collect())
        })
    }

    pub(super) fn live(&self) -> Result<Vec<bool>> {
        self.factors.live(self.index)
    }

    pub(super) fn refactor(&self, is_live: &[bool]) -> Result<()> {
        self.factors.refactor(Items::One(self.index), is_live, &[true])
    }

    pub(super) fn reflect(&self, vectors: Vec<Vector>, application: Application) -> Result<Vec<Vector>> {
        self.take_through(vectors, Step::Reflect(application))
    }

    /// The least-squares solutions by the live columns.
    pub(super) fn solve(&self, b: Vec<Vector>) -> Result<Vec<Vector>> {
        Ok(self.take_through(b, Step::Solve)?.into_iter().map(|x| times_each(x, &self.scales)).collect())
    }

    /// The adjoint of [`Item::solve`].
    pub(super) fn solve_adjoint(&self, y: Vec<Vector>) -> Result<Vec<Vector>> {
        self.take_through(y.into_iter().map(|y| times_each(y, &self.scales)).collect(), Step::SolveAdjoint)
    }

    /// R's solutions for `count` probes, for the columns as the factors scale them.
    pub(super) fn probe(&self, count: usize) -> Result<Vec<Vector>> {
        let mut arrays = self.allocate(Sides { count: 0, probes: count, is_adjoint: false })?;
        let vectors = arrays.vectors;
        self.run(&mut arrays, |pass, recorder| pass.solve(recorder, &vectors))?;
        read_columns(&arrays, vectors.short)
    }

    /// The rank and the condition number, as the device finds them from these solutions for random right-hand sides.
    pub(super) fn assess(&self, solutions: Vec<Vector>, revived: usize) -> Result<Verdict> {
        let probes: Vec<Vector> = solutions.into_iter().map(|x| self.over_scales(x)).collect();
        let mut arrays = self.allocate(Sides { count: 0, probes: probes.len(), is_adjoint: false })?;
        let Workspace { vectors, verdicts } = *arrays;
        write_columns(&mut arrays, vectors.short, &probes)?;
        let criteria = Criteria { revived, ..self.rule().criteria };
        self.run(&mut arrays, |pass, recorder| pass.assess(recorder, &vectors, &verdicts, criteria))?;
        Ok(Verdict { rank: arrays.read(verdicts.rank)?, condition: arrays.read(verdicts.condition)? })
    }

    /// Divides each element by its column's scale in the factors.
    pub(super) fn over_scales(&self, mut x: Vector) -> Vector {
        x.iter_mut().zip(&self.scales).for_each(|(x, scale)| *x = x.unscale(*scale));
        x
    }

    fn take_through(&self, mut given: Vec<Vector>, step: Step) -> Result<Vec<Vector>> {
        if given.is_empty() {
            return Ok(given);
        }
        let is_adjoint = matches!(step, Step::SolveAdjoint);
        let mut arrays = self.allocate(Sides { count: given.len(), probes: 0, is_adjoint })?;
        let vectors = arrays.vectors;
        let [from, to] = match step {
            Step::Solve => [vectors.long, vectors.short],
            Step::SolveAdjoint => [vectors.short, vectors.long],
            Step::Reflect(_) => [vectors.long, vectors.long],
        };
        // The device's dtype may have less range than the host's.
        let sizes: Vec<f64> = given.iter().map(|vector| largest(vector).max(f64::MIN_POSITIVE)).collect();
        given.iter_mut().zip(&sizes).for_each(|(vector, &size)| divide(vector, size));
        write_columns(&mut arrays, from, &given)?;

        self.run(&mut arrays, |pass, recorder| match step {
            Step::Solve => pass.solve(recorder, &vectors),
            Step::SolveAdjoint => pass.solve_adjoint(recorder, &vectors),
            Step::Reflect(application) => pass.reflect_long(recorder, &vectors, application),
        })?;
        let mut found = read_columns(&arrays, to)?;
        found.iter_mut().zip(sizes).for_each(|(vector, size)| vector.iter_mut().for_each(|x| *x *= size));
        Ok(found)
    }

    fn allocate(&self, sides: Sides) -> Result<Arrays<Workspace>> {
        let symbolic = self.symbolic();
        let [rows, columns] = symbolic.shape;
        let elements = rows * sides.count + columns * (sides.count + sides.probes);
        check_host_room(COPIES * elements * size_of::<Complex64>())?;
        Arrays::zeroed(&symbolic.device, 1, |arena| {
            Workspace::new(arena, symbolic, self.factors.dtype(), sides)
        })
    }

    fn run(
        &self,
        arrays: &mut Arrays<Workspace>,
        describe: impl Fn(&Pass, &mut Recorder) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: every caller describes passes over this workspace, which was laid out for them.
        unsafe { self.factors.run(Items::One(self.index), vec![(&mut arrays.memory).into()], describe) }
    }
}
