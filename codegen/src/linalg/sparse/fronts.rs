//! The kernels that work on the fronts of one level of a tree.

use std::ops::Range;

use super::{Factors, PROBES, Threshold, Tree, Values};
use crate::dtype::DType;
use crate::kernel::Target;
use crate::linalg::kernel::{Kernel, Template, WARP_SIZE};
use crate::linalg::{Application, Batch, shared_limit, wide};

static FACTOR: Template =
    Template { entry: "sparse_factor", header: "sparse/factor", name: "FactorFronts", constants: &["w"] };
static REFLECT: Template =
    Template { entry: "sparse_reflect", header: "sparse/reflect", name: "ReflectFronts", constants: &["w"] };
static BACK: Template = Template {
    entry: "sparse_back",
    header: "sparse/substitute",
    name: "BackSubstitute",
    constants: &["w", ".s"],
};
static FORWARD: Template = Template {
    entry: "sparse_forward",
    header: "sparse/substitute",
    name: "ForwardSubstitute",
    constants: &["w"],
};

/// The right-hand sides that a block substitutes at once: enough for one and the probes.
const SIDES_A_BLOCK: usize = 1 + PROBES;

/// The columns of a front that one block takes.
pub const STRIP: usize = 16;

/// How many threads a front's rows are worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Height {
    Tall,
    Middling,
    Short,
}

impl Height {
    /// Of a front with at most this many rows. A strip mostly works on under half of them.
    pub fn of(rows: usize) -> Height {
        match rows {
            ..=96 => Height::Short,
            97..=768 => Height::Middling,
            _ => Height::Tall,
        }
    }

    fn substituting_warps(self) -> usize {
        if self == Height::Short { 1 } else { 8 }
    }
}

/// Fronts of one level that share a launch.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Group {
    pub height: Height,
    pub fronts: Range<usize>,
    /// Their strips' places among the tasks.
    pub tasks: Range<usize>,
}

/// The members of `FactorFronts` that are the same for every group.
#[allow(missing_docs)]
pub struct Factoring {
    pub values: Values,
    pub dead: Threshold,
    pub dead_if_chosen: Threshold,
    pub chosen: Batch,
    pub is_wanted: Batch,
    pub work: Batch,
    pub counts: Batch,
    pub places: Batch,
    pub progress: Batch,
    pub tasks: u64,
}

/// The threads and shared memory of a block.
struct Block {
    warps: usize,
    shared_bytes: usize,
}

impl Block {
    fn new(height: Height, dtype: DType, target: Target) -> Block {
        /// The most static shared memory of any of these kernels.
        const STATIC_BYTES: usize = 6 << 10;
        let is_complex = wide(dtype) == DType::C64;
        let with = |warps: usize| {
            // `Shared` of larfb.cuh and of panel.cuh, which take turns.
            let rows = if is_complex { 32 } else { 64 } * warps;
            let reflecting = (rows + STRIP + STRIP * warps) * STRIP * wide(dtype).size();
            let factoring = ((WARP_SIZE + 2) * warps + 2) * STRIP * dtype.size();
            Block { warps, shared_bytes: reflecting.max(factoring) }
        };
        let mut block = with(match height {
            Height::Short => 1,
            Height::Middling => 4,
            Height::Tall if is_complex => 8,
            Height::Tall => 16,
        });
        while block.shared_bytes + STATIC_BYTES > shared_limit(target) {
            block = with(block.warps / 2);
        }
        block
    }

    fn kernel(&self, template: &'static Template, dtype: DType, blocks: usize) -> Kernel {
        Kernel::new(template, dtype, &[self.warps])
            .blocks(blocks, self.warps * WARP_SIZE, self.shared_bytes)
            .registers(16 * wide(dtype).size())
    }
}

fn back(height: Height, dtype: DType, blocks: usize) -> Kernel {
    let warps = height.substituting_warps();
    // A batch has so many small fronts that the more blocks run at once the better.
    let registers = 10 * dtype.size().max(size_of::<f64>());
    Kernel::new(&BACK, dtype, &[warps, SIDES_A_BLOCK])
        .blocks(blocks, warps * WARP_SIZE, 0)
        .registers(registers)
}

fn forward(height: Height, dtype: DType, blocks: usize) -> Kernel {
    let warps = height.substituting_warps();
    Kernel::new(&FORWARD, dtype, &[warps]).blocks(blocks, warps * WARP_SIZE, 0)
}

pub(super) fn kernels(dtype: DType, target: Target) -> impl Iterator<Item = Kernel> {
    [Height::Short, Height::Middling, Height::Tall].into_iter().flat_map(move |height| {
        let block = Block::new(height, dtype, target);
        [
            block.kernel(&FACTOR, dtype, 1),
            block.kernel(&REFLECT, dtype, 1),
            back(height, dtype, 1),
            forward(height, dtype, 1),
        ]
    })
}

impl Kernel {
    fn fronts(self, group: &Group) -> Kernel {
        self.halves(group.fronts.start as u32, group.fronts.end as u32)
    }
}

/// `tickets` is the address of a zero that no other launch uses.
pub fn factor_fronts(
    tree: Tree,
    factors: &Factors,
    group: &Group,
    with: &Factoring,
    tickets: u64,
    target: Target,
) -> Kernel {
    let Batch { dtype, items, .. } = with.values.entries;
    let tasks = with.tasks + (group.tasks.start * size_of::<i32>()) as u64;
    Block::new(group.height, dtype, target)
        .kernel(&FACTOR, dtype, group.tasks.len() * items)
        .factors(tree, factors)
        .values(&with.values)
        .threshold(with.dead)
        .threshold(with.dead_if_chosen)
        .batches(&[with.chosen, with.is_wanted])
        .arrays(&[with.work, with.counts, with.places, with.progress])
        .words([tickets, tasks])
}

/// Multiplies the rows of `c` that these fronts have by their reflectors.
pub fn reflect_fronts(
    tree: Tree,
    factors: &Factors,
    group: &Group,
    [c, gathered]: [Batch; 2],
    application: Application,
    target: Target,
) -> Kernel {
    Block::new(group.height, c.dtype, target)
        .kernel(&REFLECT, c.dtype, group.fronts.len() * c.items * c.columns.div_ceil(STRIP))
        .factors(tree, factors)
        .fronts(group)
        .batches(&[c, gathered])
        .halves(application.adjoint, application.conjugate)
}

/// Solves for the pivots of these fronts with R. The columns of `x` past those of `b` solve for probes.
pub fn back_substitute(tree: Tree, factors: &Factors, group: &Group, [b, x]: [Batch; 2]) -> Kernel {
    back(group.height, x.dtype, group.fronts.len() * x.items * x.columns.div_ceil(SIDES_A_BLOCK))
        .factors(tree, factors)
        .fronts(group)
        .batches(&[b, x])
}

/// Solves for the pivots of these fronts with R's adjoint.
pub fn forward_substitute(
    tree: Tree,
    factors: &Factors,
    group: &Group,
    [b, x, carried]: [Batch; 3],
) -> Kernel {
    forward(group.height, x.dtype, group.fronts.len() * x.items * x.columns)
        .factors(tree, factors)
        .fronts(group)
        .batches(&[b, x, carried])
}
