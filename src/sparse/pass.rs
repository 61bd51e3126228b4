//! The passes over the tree, as launches.

use kernsmith_codegen::linalg::sparse::{self, Criteria, Factoring, Group, Values, Verdicts};
use kernsmith_codegen::linalg::{Application, Batch};
use kernsmith_codegen::wgsl::linalg::sparse::Level;

use super::arena::{Arena, Items};
use super::kernels::Kernels;
use super::rule::{EXCHANGE_GAIN, Rule};
use super::symbolic::{Placed, Symbolic};
use crate::family::{Args, Recorder, record_and_run};
use crate::{Arg, DType, Result, Target};

/// What the launches for some items need.
pub(super) struct Pass {
    pub kernels: Kernels,
    factors: sparse::Factors,
    /// From the leaves up.
    groups: Vec<Group>,
    /// The same for WebGPU.
    levels: Vec<Level>,
    fronts: usize,
    target: Target,
}

/// The vectors that a pass works on, for the columns of M at their scales.
#[derive(Clone, Copy)]
pub(super) struct Vectors {
    /// With an element for each row of M.
    pub long: Batch,
    /// With one for each column, and followed by any probes. They lie row by row.
    pub short: Batch,
    gathered: Batch,
    carried: Batch,
}

/// How many vectors a pass has, and what it does with them.
#[derive(Clone, Copy)]
pub(super) struct Sides {
    pub count: usize,
    pub probes: usize,
    /// Whether it solves with M's adjoint.
    pub is_adjoint: bool,
}

impl Vectors {
    pub fn new(arena: &mut Arena, symbolic: &Symbolic, dtype: DType, sides: Sides) -> Vectors {
        let [rows, columns] = symbolic.shape;
        let carried = if sides.is_adjoint { symbolic.tree.tables.columns.len() } else { 0 };
        Vectors {
            long: arena.matrix(dtype, rows, sides.count),
            short: arena.matrix(dtype, sides.count + sides.probes, columns).transposed(),
            gathered: gathered_in(arena, symbolic, dtype, sides.count),
            carried: arena.matrix(dtype, carried, sides.count),
        }
    }

    pub fn probes(&self) -> Batch {
        self.short.submatrix(.., self.long.columns..)
    }
}

/// Vectors, and verdicts that are not yet the items' own.
#[derive(Clone, Copy)]
pub(super) struct Workspace {
    pub vectors: Vectors,
    pub verdicts: Verdicts,
}

impl Workspace {
    pub fn new(arena: &mut Arena, symbolic: &Symbolic, dtype: DType, sides: Sides) -> Workspace {
        Workspace {
            vectors: Vectors::new(arena, symbolic, dtype, sides),
            verdicts: verdicts_in(arena, dtype),
        }
    }
}

pub(super) fn verdicts_in(arena: &mut Arena, dtype: DType) -> Verdicts {
    Verdicts {
        rank: arena.vector(DType::I32, 1),
        status: arena.vector(DType::I32, 1),
        condition: arena.vector(dtype.real_part(), 1),
    }
}

/// Room for the rows of any one level's fronts.
pub(super) fn gathered_in(arena: &mut Arena, symbolic: &Symbolic, dtype: DType, sides: usize) -> Batch {
    let fronts = &symbolic.tree.tables.fronts;
    let rows = |group: &Group| {
        fronts[group.fronts.end - 1].sources.range().end - fronts[group.fronts.start].sources.range().start
    };
    let levels = symbolic.tree.schedule.levels.iter();
    arena.matrix(dtype, levels.map(|level| level.iter().map(rows).sum()).max().unwrap_or(0), sides)
}

impl Pass {
    pub fn new(
        symbolic: &Symbolic,
        tables: Placed,
        values: &Values,
        factors: &sparse::Factors,
        items: Items,
        target: Target,
    ) -> Pass {
        Pass {
            kernels: Kernels { tables, values: values.map(|array| items.of(array)) },
            factors: factors.map(|array| items.of(array)),
            groups: symbolic.tree.schedule.groups(items.count()),
            levels: if target == Target::WEBGPU {
                symbolic.tree.schedule.for_shaders(&symbolic.tree.tables)
            } else {
                vec![]
            },
            fronts: symbolic.tree.tables.fronts.len(),
            target,
        }
    }

    pub fn factor(&self, recorder: &mut Recorder, with: &Factoring) -> Result<()> {
        if let Some(shaders) = self.kernels.shaders(recorder) {
            return shaders.factor(recorder, &self.factors, &self.levels, with);
        }
        self.groups.iter().enumerate().try_for_each(|(launch, group)| {
            let tickets = with.progress.submatrix(self.fronts + launch.., ..).address;
            recorder.launch(&sparse::factor_fronts(
                self.kernels.tables.tree,
                &self.factors,
                group,
                with,
                tickets,
                self.target,
            ))
        })
    }

    /// Multiplies `c` by a form of Q, whose reflectors go from the leaves up.
    pub fn reflect(
        &self,
        recorder: &mut Recorder,
        operands: [Batch; 2],
        application: Application,
    ) -> Result<()> {
        if let Some(shaders) = self.kernels.shaders(recorder) {
            return shaders.reflect(recorder, &self.factors, &self.levels, operands, application.adjoint);
        }
        let launch = |group| {
            let tree = self.kernels.tables.tree;
            recorder.launch(&sparse::reflect_fronts(
                tree,
                &self.factors,
                group,
                operands,
                application,
                self.target,
            ))
        };
        match application.adjoint {
            true => self.groups.iter().try_for_each(launch),
            false => self.groups.iter().rev().try_for_each(launch),
        }
    }

    /// Does [`Pass::reflect`] to the long vectors.
    pub fn reflect_long(
        &self,
        recorder: &mut Recorder,
        vectors: &Vectors,
        application: Application,
    ) -> Result<()> {
        self.reflect(recorder, [vectors.long, vectors.gathered], application)
    }

    /// Makes each short vector the least-squares solution for a long one, by the live columns.
    pub fn solve(&self, recorder: &mut Recorder, vectors: &Vectors) -> Result<()> {
        self.reflect_long(recorder, vectors, Application::ADJOINT)?;
        let operands = [vectors.long, vectors.short];
        if let Some(shaders) = self.kernels.shaders(recorder) {
            return shaders.back_substitute(recorder, &self.factors, &self.levels, operands);
        }
        self.groups.iter().rev().try_for_each(|group| {
            recorder.launch(&sparse::back_substitute(
                self.kernels.tables.tree,
                &self.factors,
                group,
                operands,
            ))
        })
    }

    /// The adjoint of [`Pass::solve`]: each long vector, which starts as zeros, becomes the shortest whose products
    /// with the live columns are a short one.
    pub fn solve_adjoint(&self, recorder: &mut Recorder, vectors: &Vectors) -> Result<()> {
        let operands = [vectors.short, vectors.long, vectors.carried];
        match self.kernels.shaders(recorder) {
            Some(shaders) => shaders.forward_substitute(recorder, &self.factors, &self.levels, operands)?,
            None => self.groups.iter().try_for_each(|group| {
                recorder.launch(&sparse::forward_substitute(
                    self.kernels.tables.tree,
                    &self.factors,
                    group,
                    operands,
                ))
            })?,
        }
        self.reflect_long(recorder, vectors, Application::PLAIN)
    }

    /// Fills `verdicts` by a closer test than [`Pass::assess`] makes, for which the vectors are scratch.
    pub fn confirm(
        &self,
        recorder: &mut Recorder,
        vectors: &Vectors,
        verdicts: &Verdicts,
        rule: &Rule,
    ) -> Result<()> {
        let pivot_rows = self.factors.pivot_rows;
        self.kernels.sum_dead(recorder, [pivot_rows, vectors.long], rule.dead)?;
        self.solve(recorder, vectors)?;
        self.assess(recorder, vectors, verdicts, rule.confirming())?;
        let multiples = vectors.short.submatrix(.., ..vectors.long.columns);
        let operands = [pivot_rows, vectors.long, multiples, verdicts.status];
        // The sketch that let the model's choice stand may have erred the other way.
        self.kernels.confirm(recorder, operands, rule.dead, 2.0 * EXCHANGE_GAIN)
    }

    /// Fills `verdicts` from the probes' solutions.
    pub fn assess(
        &self,
        recorder: &mut Recorder,
        vectors: &Vectors,
        verdicts: &Verdicts,
        criteria: Criteria,
    ) -> Result<()> {
        let operands = [self.factors.pivot_rows, vectors.probes()];
        self.kernels.assess(recorder, operands, verdicts, criteria)
    }
}

/// Loads every kernel, and then launches them.
///
/// # Safety
/// The launches must be free of undefined behaviour, and touch only `args` and the tables.
pub(super) unsafe fn launch_all(
    symbolic: &Symbolic,
    args: Vec<Arg>,
    describe: impl Fn(&mut Recorder) -> Result<()>,
) -> Result<()> {
    let mut args = args;
    args.push((&symbolic.uploaded()?.tensor).into());
    // SAFETY: the caller vouches for the kernels.
    unsafe {
        record_and_run(&symbolic.device, Args::without_workspace(&mut args), |_, recorder| describe(recorder))
    }
}
