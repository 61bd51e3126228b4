//! The passes over the tree that use the factors: what they need, and their launches.

use kernsmith_codegen::linalg::sparse::{self, Factors, Group};
use kernsmith_codegen::linalg::{Application, Batch, intake};

use super::analysis::{Addresses, Symbolic};
use super::arrays::Need;
use super::factor::KEPT;
use crate::sequence::Sequence;
use crate::{DType, Result, Target};

pub(super) struct Pass<'a> {
    pub symbolic: &'a Symbolic,
    pub target: Target,
    pub tables: Addresses,
    /// With as many items as the right-hand sides have.
    pub kept: [Batch; KEPT],
}

impl Pass<'_> {
    fn factors(&self) -> Factors {
        let [arrays @ .., _, _, _] = self.kept;
        self.tables.factors(arrays)
    }

    fn groups(&self) -> Vec<Group> {
        self.symbolic.schedule.groups(self.kept[0].items)
    }

    /// Room for the rows of any one launch's fronts.
    pub fn gathered(&self, sides: usize) -> Need {
        let fronts = &self.symbolic.tables.fronts;
        let rows = |group: &Group| {
            fronts[group.fronts.end - 1].sources.range().end
                - fronts[group.fronts.start].sources.range().start
        };
        Need::matrix(self.kept[0].dtype, self.groups().iter().map(rows).max().unwrap_or(0), sides)
    }

    /// The scratch arrays and the answers of [`Pass::solve`]. x lies transposed, so that it is row-major.
    pub fn needs(&self, sides: usize) -> ([Need; 4], [Need; 4]) {
        let (Symbolic { is_adjoint, tables, .. }, dtype) = (self.symbolic, self.kept[0].dtype);
        let [m, n] = self.symbolic.given_shape();
        let scratch = [
            Need::matrix(dtype, m, sides),
            self.gathered(sides),
            Need::matrix(dtype, if *is_adjoint { tables.columns.len() } else { 0 }, sides),
            Need::vector(DType::F64, 1).zeroed(),
        ];
        let (x, count) = (Need::matrix(dtype, sides, n).zeroed(), Need::vector(DType::I32, 1));
        (scratch, [x, Need::vector(dtype.real_part(), sides), count, count.zeroed()])
    }

    /// Multiplies `c` by a form of Q, whose reflectors go from the leaves up.
    pub fn reflect(
        &self,
        sequence: &mut Sequence,
        operands: [Batch; 2],
        application: Application,
    ) -> Result<()> {
        let mut groups = self.groups();
        if !application.adjoint {
            groups.reverse();
        }
        groups.iter().try_for_each(|group| {
            sequence.launch(&sparse::reflect_fronts(
                &self.factors(),
                group,
                operands,
                application,
                self.target,
            ))
        })
    }

    pub fn solve(
        &self,
        sequence: &mut Sequence,
        b: Batch,
        scratch: [Batch; 4],
        answers: [Batch; 4],
    ) -> Result<()> {
        let ([y, gathered, carried, sizes], [x, residual, rank, status]) = (scratch, answers);
        let (x, factors, groups) = (x.transposed(), self.factors(), self.groups());
        if self.symbolic.is_adjoint {
            let mut substitute =
                |group| sequence.launch(&sparse::substitute(&factors, group, [b, x], Some(carried)));
            groups.iter().try_for_each(&mut substitute)?;
            self.reflect(sequence, [x, gathered], Application::PLAIN)?;
        } else {
            sequence.launch(&intake([b, y, sizes], None, 1.0))?;
            self.reflect(sequence, [y, gathered], Application::ADJOINT)?;
            let mut substitute = |group| sequence.launch(&sparse::substitute(&factors, group, [y, x], None));
            groups.iter().rev().try_for_each(&mut substitute)?;
        }
        let [.., values, longest, found_rank] = self.kept;
        let counts = [status, rank, found_rank, longest];
        sequence.launch(&sparse::residual([values, b, x, y, residual], counts, self.tables.terms))
    }
}
