//! The kernels that work on the fronts of one level of a tree.

use std::ops::Range;

use super::members::Arrays;
use super::{Factors, PROBES, Threshold, Tree, Values};
use crate::dtype::DType;
use crate::kernel::{Address, Target, WARP_SIZE};
use crate::linalg::kernel::{LaunchConfig, LinalgKernel, kernels};
use crate::linalg::{Application, Batch, shared_limit, wide};
use crate::parameters;

kernels! {
    #[template(entry = "sparse_factor", header = "sparse/factor", constants = ["w"])]
    struct FactorFronts {
        tree: Tree,
        factors: Factors,
        values: Values,
        dead: Threshold,
        dead_if_chosen: Threshold,
        chosen: Batch,
        is_wanted: Batch,
        work: Arrays,
        counts: Arrays,
        places: Arrays,
        progress: Arrays,
        tickets: Address,
        tasks: Address,
    }

    #[template(entry = "sparse_reflect", header = "sparse/reflect", constants = ["w"])]
    struct ReflectFronts {
        tree: Tree,
        factors: Factors,
        fronts: Span,
        c: Batch,
        gathered: Batch,
        form: Application,
    }

    #[template(entry = "sparse_back", header = "sparse/substitute", constants = ["w", ".s"])]
    struct BackSubstitute {
        tree: Tree,
        factors: Factors,
        fronts: Span,
        b: Batch,
        x: Batch,
    }

    #[template(entry = "sparse_forward", header = "sparse/substitute", constants = ["w"])]
    struct ForwardSubstitute {
        tree: Tree,
        factors: Factors,
        fronts: Span,
        b: Batch,
        x: Batch,
        carried: Batch,
    }
}

parameters! {
    /// Of tree.cuh.
    struct Span { first: i32, end: i32 }
}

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

    fn config(&self, dtype: DType, blocks: usize) -> LaunchConfig {
        LaunchConfig::new(dtype, &[self.warps])
            .blocks(blocks, self.warps * WARP_SIZE, self.shared_bytes)
            .registers(16 * wide(dtype).size())
    }
}

fn back(height: Height, dtype: DType, blocks: usize) -> LaunchConfig {
    let warps = height.substituting_warps();
    // A batch has so many small fronts that the more blocks run at once the better.
    let registers = 10 * dtype.size().max(size_of::<f64>());
    LaunchConfig::new(dtype, &[warps, SIDES_A_BLOCK])
        .blocks(blocks, warps * WARP_SIZE, 0)
        .registers(registers)
}

fn forward(height: Height, dtype: DType, blocks: usize) -> LaunchConfig {
    let warps = height.substituting_warps();
    LaunchConfig::new(dtype, &[warps]).blocks(blocks, warps * WARP_SIZE, 0)
}

pub(super) fn kernels(dtype: DType, target: Target) -> impl Iterator<Item = LinalgKernel> {
    [Height::Short, Height::Middling, Height::Tall].into_iter().flat_map(move |height| {
        let block = Block::new(height, dtype, target);
        [
            block.config(dtype, 1).without_operands::<FactorFronts>(),
            block.config(dtype, 1).without_operands::<ReflectFronts>(),
            back(height, dtype, 1).without_operands::<BackSubstitute>(),
            forward(height, dtype, 1).without_operands::<ForwardSubstitute>(),
        ]
    })
}

impl Group {
    fn span(&self) -> Span {
        Span { first: self.fronts.start as i32, end: self.fronts.end as i32 }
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
) -> LinalgKernel {
    let Batch { dtype, items, .. } = with.values.entries;
    let tasks = with.tasks + (group.tasks.start * size_of::<i32>()) as u64;
    Block::new(group.height, dtype, target).config(dtype, group.tasks.len() * items).with(FactorFronts {
        tree,
        factors: *factors,
        values: with.values,
        dead: with.dead,
        dead_if_chosen: with.dead_if_chosen,
        chosen: with.chosen,
        is_wanted: with.is_wanted,
        work: with.work.into(),
        counts: with.counts.into(),
        places: with.places.into(),
        progress: with.progress.into(),
        tickets: Address(tickets),
        tasks: Address(tasks),
    })
}

/// Multiplies the rows of `c` that these fronts have by their reflectors.
pub fn reflect_fronts(
    tree: Tree,
    factors: &Factors,
    group: &Group,
    [c, gathered]: [Batch; 2],
    application: Application,
    target: Target,
) -> LinalgKernel {
    Block::new(group.height, c.dtype, target)
        .config(c.dtype, group.fronts.len() * c.items * c.columns.div_ceil(STRIP))
        .with(ReflectFronts { tree, factors: *factors, fronts: group.span(), c, gathered, form: application })
}

/// Solves for the pivots of these fronts with R. The columns of `x` past those of `b` solve for probes.
pub fn back_substitute(tree: Tree, factors: &Factors, group: &Group, [b, x]: [Batch; 2]) -> LinalgKernel {
    back(group.height, x.dtype, group.fronts.len() * x.items * x.columns.div_ceil(SIDES_A_BLOCK))
        .with(BackSubstitute { tree, factors: *factors, fronts: group.span(), b, x })
}

/// Solves for the pivots of these fronts with R's adjoint.
pub fn forward_substitute(
    tree: Tree,
    factors: &Factors,
    group: &Group,
    [b, x, carried]: [Batch; 3],
) -> LinalgKernel {
    forward(group.height, x.dtype, group.fronts.len() * x.items * x.columns).with(ForwardSubstitute {
        tree,
        factors: *factors,
        fronts: group.span(),
        b,
        x,
        carried,
    })
}
